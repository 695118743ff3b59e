#include "adapters/kubeapi/protobuf.h"

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"

namespace cardroom::kubeapi {
namespace {

// These bytes are followed by a message whose field kEnvelopedObject has the object.
constexpr std::string_view kEnvelopeMagic("k8s\0", 4);
constexpr int kEnvelopedObject = 2;

enum WireType : uint8_t { kVarint = 0, kEightBytes = 1, kDelimited = 2, kFourBytes = 5 };

// Returns the fields that take the place of one with this content.
using FieldEdit = absl::FunctionRef<absl::StatusOr<std::string>(std::string_view)>;

absl::Status NoProtobuf() { return absl::DataLossError("the API server's reply is no protobuf object"); }

void AppendVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

std::optional<uint64_t> TakeVarint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= static_cast<uint64_t>(byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

// Takes what follows a field's tag, up to its content, and returns the size of that.
std::optional<uint64_t> TakeContentSize(uint64_t type, std::string_view& bytes) {
  if (type == kDelimited) return TakeVarint(bytes);
  if (type == kEightBytes) return 8;
  if (type == kFourBytes) return 4;
  if (type == kVarint && TakeVarint(bytes)) return 0;
  return std::nullopt;
}

absl::StatusOr<std::string> EditFields(std::string_view message, int number, FieldEdit edit) {
  const uint64_t wanted = static_cast<uint64_t>(number) << 3 | kDelimited;
  std::string edited;
  while (!message.empty()) {
    const std::string_view field = message;
    const std::optional<uint64_t> tag = TakeVarint(message);
    const std::optional<uint64_t> size = tag ? TakeContentSize(*tag & 7, message) : std::nullopt;
    if (!size || *size > message.size()) return NoProtobuf();
    const std::string_view content = message.substr(0, *size);
    message.remove_prefix(*size);
    if (tag == wanted) {
      CARDROOM_ASSIGN(replacement, edit(content));
      edited += replacement;
    } else {
      edited += field.substr(0, field.size() - message.size());
    }
  }
  return edited;
}

// `edit` returns the object that takes the place of the given one.
absl::StatusOr<std::string> EditEnveloped(std::string_view encoded, FieldEdit edit) {
  if (!encoded.starts_with(kEnvelopeMagic)) return NoProtobuf();
  int objects = 0;
  const auto replace = [&](std::string_view object) -> absl::StatusOr<std::string> {
    ++objects;
    CARDROOM_ASSIGN(edited, edit(object));
    return ProtoField(kEnvelopedObject, edited);
  };
  CARDROOM_ASSIGN(envelope, EditFields(encoded.substr(kEnvelopeMagic.size()), kEnvelopedObject, replace));
  if (objects != 1) return NoProtobuf();
  return std::string(kEnvelopeMagic) + envelope;
}

}  // namespace

std::string ProtoField(int number, std::string_view content) {
  std::string field;
  AppendVarint(static_cast<uint64_t>(number) << 3 | kDelimited, field);
  AppendVarint(content.size(), field);
  field += content;
  return field;
}

absl::StatusOr<std::string> WithProtoFields(std::string_view encoded, std::string_view fields) {
  return EditEnveloped(encoded, [&](std::string_view object) { return std::string(object).append(fields); });
}

absl::StatusOr<std::string> WithoutProtoField(std::string_view encoded, int outer, int inner) {
  const auto thin = [&](std::string_view message) -> absl::StatusOr<std::string> {
    CARDROOM_ASSIGN(rest, EditFields(message, inner, [](std::string_view) { return std::string(); }));
    return ProtoField(outer, rest);
  };
  return EditEnveloped(encoded, [&](std::string_view object) { return EditFields(object, outer, thin); });
}

}  // namespace cardroom::kubeapi
