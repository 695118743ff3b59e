#include "clients/ctl/json.h"

#include <google/protobuf/reflection.h>
#include <google/protobuf/util/time_util.h>
#include <rapidjson/prettywriter.h>
#include <rapidjson/stringbuffer.h>

#include "clients/ctl/decision_text.h"

namespace cardroom::ctl {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;

constexpr size_t kFlushBytes = size_t{64} << 10;

template <typename Writer>
class Printer {
 public:
  explicit Printer(std::ostream& out) : out_(out) {}
  ~Printer() { out_ << buffer_.GetString() << '\n'; }

  Writer& json() { return json_; }

  void String(const std::string& text) {
    json_.String(text.data(), static_cast<rapidjson::SizeType>(text.size()));
  }

  template <typename Items, typename Write>
  void Array(const Items& items, Write write) {
    json_.StartArray();
    for (const auto& item : items) write(item);
    json_.EndArray();
  }

  void Message(const pb::Message& message) {
    if (const auto* pod = pb::DynamicCastToGenerated<v1::PodRef>(&message)) return String(pod->name());
    if (const auto* time = pb::DynamicCastToGenerated<pb::Timestamp>(&message)) {
      return String(pb::util::TimeUtil::ToString(*time));
    }
    if (const auto* duration = pb::DynamicCastToGenerated<pb::Duration>(&message)) {
      return String(pb::util::TimeUtil::ToString(*duration));
    }
    json_.StartObject();
    for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
      Member(message, *message.GetDescriptor()->field(i));
    }
    json_.EndObject();
    if (buffer_.GetSize() < kFlushBytes) return;
    out_ << buffer_.GetString();
    buffer_.Clear();
  }

  // The key and the value of a field, by its number.
  void Member(const pb::Message& message, int number) {
    Member(message, *message.GetDescriptor()->FindFieldByNumber(number));
  }

 private:
  void Member(const pb::Message& message, const Field& field) {
    String(field.json_name());
    if (field.is_map()) return Map(message, field);
    if (!field.is_repeated()) return Value(message, field, -1);
    json_.StartArray();
    for (int i = 0; i < message.GetReflection()->FieldSize(message, &field); ++i) Value(message, field, i);
    json_.EndArray();
  }

  void Map(const pb::Message& message, const Field& field) {
    json_.StartObject();
    for (const pb::Message& entry :
         message.GetReflection()->GetRepeatedFieldRef<pb::Message>(message, &field)) {
      Value(entry, *entry.GetDescriptor()->map_key(), -1);
      Value(entry, *entry.GetDescriptor()->map_value(), -1);
    }
    json_.EndObject();
  }

  // `index` is negative for a field that is not repeated. The API has no unsigned fields.
  void Value(const pb::Message& of, const Field& field, int index) {
    using R = pb::Reflection;
    const R& read = *of.GetReflection();
    const auto get = [&](auto single, auto repeated) {
      return index < 0 ? (read.*single)(of, &field) : (read.*repeated)(of, &field, index);
    };
    switch (field.cpp_type()) {
      case Field::CPPTYPE_INT32:
        json_.Int(get(&R::GetInt32, &R::GetRepeatedInt32));
        return;
      case Field::CPPTYPE_INT64:
        json_.Int64(get(&R::GetInt64, &R::GetRepeatedInt64));
        return;
      case Field::CPPTYPE_FLOAT:
        json_.Double(get(&R::GetFloat, &R::GetRepeatedFloat));
        return;
      case Field::CPPTYPE_DOUBLE:
        json_.Double(get(&R::GetDouble, &R::GetRepeatedDouble));
        return;
      case Field::CPPTYPE_BOOL:
        json_.Bool(get(&R::GetBool, &R::GetRepeatedBool));
        return;
      case Field::CPPTYPE_STRING:
        return String(get(&R::GetString, &R::GetRepeatedString));
      case Field::CPPTYPE_ENUM:
        return String(EnumWord(*field.enum_type(), get(&R::GetEnumValue, &R::GetRepeatedEnumValue)));
      case Field::CPPTYPE_MESSAGE:
        if (index >= 0) return Message(read.GetRepeatedMessage(of, &field, index));
        if (read.HasField(of, &field)) return Message(read.GetMessage(of, &field));
        break;
      default:
        break;
    }
    json_.Null();
  }

  std::ostream& out_;
  rapidjson::StringBuffer buffer_;
  Writer json_{buffer_};
};

using Utf8 = rapidjson::UTF8<>;
using Ascii = rapidjson::ASCII<>;
using Compact = rapidjson::Writer<rapidjson::StringBuffer, Utf8, Ascii>;

struct Indented : rapidjson::PrettyWriter<rapidjson::StringBuffer, Utf8, Ascii> {
  explicit Indented(rapidjson::StringBuffer& buffer) : PrettyWriter(buffer) { SetIndent(' ', 2); }
};

void WriteDecision(Printer<Indented>& printer, const v1::PlanBacklogResponse& entry, const v1::PodRef& pod) {
  using Decision = v1::Decision;
  using Placement = v1::Placement;
  const Decision& decision = entry.decision();
  const Placement& placement = PlacementOf(decision, pod);
  printer.json().StartObject();
  printer.String("pod");
  printer.String(pod.name());
  printer.Member(decision, Decision::kOutcomeFieldNumber);
  printer.Member(placement, Placement::kNodeFieldNumber);
  printer.String("cards");
  printer.Array(placement.card_ids(), [&](const std::string& card) { printer.String(card); });
  printer.String("victims");
  printer.Array(decision.victims(), [&](const v1::Victim& victim) { printer.String(victim.pod().name()); });
  printer.Member(decision, Decision::kProvenOptimalFieldNumber);
  printer.Member(decision, Decision::kReasonFieldNumber);
  printer.String("cost");
  printer.Message(decision.cost());
  printer.Member(entry, v1::PlanBacklogResponse::kPriorityFieldNumber);
  for (const int field : {Placement::kDialectFieldNumber, Placement::kSharesFieldNumber,
                          Placement::kWholeGpuCountFieldNumber, Placement::kAwaitedPodsFieldNumber}) {
    printer.Member(placement, field);
  }
  for (const int field : {Decision::kGangFieldNumber, Decision::kLowerBoundFieldNumber,
                          Decision::kNeedsApprovalFieldNumber, Decision::kRetryTimeFieldNumber}) {
    printer.Member(decision, field);
  }
  printer.json().EndObject();
}

}  // namespace

void PrintJson(std::ostream& out, const pb::Message& message) { Printer<Indented>(out).Message(message); }

void PrintJsonLine(std::ostream& out, const pb::Message& message) { Printer<Compact>(out).Message(message); }

void PrintPlanJson(std::ostream& out, std::span<const v1::PlanBacklogResponse> backlog) {
  Printer<Indented> printer(out);
  printer.json().StartObject();
  printer.String("decisions");
  printer.Array(backlog, [&](const v1::PlanBacklogResponse& entry) {
    for (const v1::PodRef& pod : entry.pods()) WriteDecision(printer, entry, pod);
  });
  printer.json().EndObject();
}

}  // namespace cardroom::ctl
