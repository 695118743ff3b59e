#include "server/rpc/request_memory.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>

#include "server/rpc/inputs.h"

namespace cardroom::server {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

constexpr size_t kBytesPerCall = size_t{32} << 10;
constexpr size_t kBytesPerField = 192;
constexpr size_t kBytesPerMessage = 512;
// A text is parsed, copied for the engine or the response, and sent back.
constexpr size_t kCopiesOfText = 3;
// A pod or node that is read from a request, and each of its labels, cards or other entries.
constexpr size_t kBytesPerObject = size_t{8} << 10;
constexpr size_t kBytesPerEntry = 64;
// While one object is parsed, for each byte of its JSON.
constexpr size_t kParserBytesPerByte = 14;
// A request up to this size, as a scheduler's are, is not worth the time of counting.
constexpr size_t kUncountedBytes = size_t{32} << 10;
constexpr size_t kUncountedPerByte = 100;

class Estimate {
 public:
  explicit Estimate(CodedInputStream& wire) : wire_(wire) {}

  size_t total() const { return bytes_ + kParserBytesPerByte * std::min(longest_json_, kMaxObjectBytes); }

  // False if the message is malformed.
  bool AddMessage(const Descriptor& type) {
    const FieldDescriptor* field = nullptr;
    while (const uint32_t tag = wire_.ReadTag()) {
      const int number = WireFormatLite::GetTagFieldNumber(tag);
      if (field == nullptr || field->number() != number) field = type.FindFieldByNumber(number);
      bytes_ += kBytesPerField;
      const WireFormatLite::WireType form = WireFormatLite::GetTagWireType(tag);
      // No message of proto3 has a group, and the fields in one would go uncounted.
      if (form == WireFormatLite::WIRETYPE_START_GROUP) return false;
      const bool read = form == WireFormatLite::WIRETYPE_LENGTH_DELIMITED
                            ? AddDelimited(field)
                            : WireFormatLite::SkipField(&wire_, tag);
      if (!read) return false;
    }
    return wire_.ConsumedEntireMessage();
  }

 private:
  // `field` is null if it is unknown. No request holds its own type, so the depth is bounded.
  bool AddDelimited(const FieldDescriptor* field) {
    int length = 0;
    if (!wire_.ReadVarintSizeAsInt(&length)) return false;
    if (const Descriptor* type = field != nullptr ? field->message_type() : nullptr) {
      bytes_ +=
          type == v1::PodSketch::descriptor() ? kBytesPerObject + kBytesPerEntry * length : kBytesPerMessage;
      const CodedInputStream::Limit outer = wire_.PushLimit(length);
      const bool read = AddMessage(*type);
      wire_.PopLimit(outer);
      return read;
    }
    if (field != nullptr && field->name().ends_with("json")) return AddJson(length);
    bytes_ += kCopiesOfText * length;
    return wire_.Skip(length);
  }

  bool AddJson(int length) {
    bytes_ += kBytesPerObject + 2 * static_cast<size_t>(length);
    longest_json_ = std::max<size_t>(longest_json_, length);
    while (length > 0) {
      const void* data = nullptr;
      int size = 0;
      if (!wire_.GetDirectBufferPointer(&data, &size)) return false;
      size = std::min(size, length);
      const char* text = static_cast<const char*>(data);
      bytes_ += kBytesPerEntry * std::count(text, text + size, ',');
      wire_.Skip(size);
      length -= size;
    }
    return true;
  }

  CodedInputStream& wire_;
  size_t bytes_ = kBytesPerCall;
  size_t longest_json_ = 0;
};

}  // namespace

std::optional<size_t> MemoryToServe(const Descriptor& type, size_t wire_bytes,
                                    google::protobuf::io::ZeroCopyInputStream& wire) {
  if (wire_bytes <= kUncountedBytes) return kBytesPerCall + kUncountedPerByte * wire_bytes;
  CodedInputStream coded(&wire);
  Estimate estimate(coded);
  if (!estimate.AddMessage(type)) return std::nullopt;
  return estimate.total();
}

}  // namespace cardroom::server
