#include "clients/ctl/json.h"

#include <google/protobuf/util/time_util.h>

#include <nlohmann/json.hpp>

#include "clients/ctl/decision_text.h"

namespace cardroom::ctl {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;
using Json = nlohmann::ordered_json;

Json FromMessage(const pb::Message& message);

// `index` is negative for a field that is not repeated. The API has no unsigned fields.
Json FromValue(const pb::Message& of, const Field& field, int index = -1) {
  using R = pb::Reflection;
  const R& read = *of.GetReflection();
  const auto get = [&](auto single, auto repeated) {
    return index < 0 ? (read.*single)(of, &field) : (read.*repeated)(of, &field, index);
  };
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
      return get(&R::GetInt32, &R::GetRepeatedInt32);
    case Field::CPPTYPE_INT64:
      return get(&R::GetInt64, &R::GetRepeatedInt64);
    case Field::CPPTYPE_FLOAT:
      return get(&R::GetFloat, &R::GetRepeatedFloat);
    case Field::CPPTYPE_DOUBLE:
      return get(&R::GetDouble, &R::GetRepeatedDouble);
    case Field::CPPTYPE_BOOL:
      return get(&R::GetBool, &R::GetRepeatedBool);
    case Field::CPPTYPE_STRING:
      return get(&R::GetString, &R::GetRepeatedString);
    case Field::CPPTYPE_ENUM:
      return EnumWord(*field.enum_type(), get(&R::GetEnumValue, &R::GetRepeatedEnumValue));
    case Field::CPPTYPE_MESSAGE:
      if (index >= 0) return FromMessage(read.GetRepeatedMessage(of, &field, index));
      return read.HasField(of, &field) ? FromMessage(read.GetMessage(of, &field)) : Json();
    default:
      return nullptr;
  }
}

Json FromField(const pb::Message& of, const Field& field) {
  if (!field.is_repeated()) return FromValue(of, field);
  Json json = field.is_map() ? Json::object() : Json::array();
  for (int i = 0; i < of.GetReflection()->FieldSize(of, &field); ++i) {
    Json item = FromValue(of, field, i);
    if (field.is_map()) {
      json[item["key"].get<std::string>()] = std::move(item["value"]);
    } else {
      json.push_back(std::move(item));
    }
  }
  return json;
}

Json FromMessage(const pb::Message& message) {
  using Time = pb::util::TimeUtil;
  const pb::Descriptor* const type = message.GetDescriptor();
  if (type == v1::PodRef::descriptor()) return dynamic_cast<const v1::PodRef&>(message).name();
  if (type == pb::Timestamp::descriptor()) return Time::ToString(dynamic_cast<const pb::Timestamp&>(message));
  if (type == pb::Duration::descriptor()) return Time::ToString(dynamic_cast<const pb::Duration&>(message));
  Json::object_t members;
  members.reserve(static_cast<size_t>(type->field_count()));  // Growing would copy them.
  for (int i = 0; i < type->field_count(); ++i)
    members.emplace_back(type->field(i)->json_name(), FromField(message, *type->field(i)));
  return members;
}

Json FromDecision(const v1::PlanBacklogResponse& entry, const v1::PodRef& pod) {
  const v1::Decision& decision = entry.decision();
  const v1::Placement& placement = PlacementOf(decision, pod);
  Json json = {{"pod", pod.name()}};
  const auto add = [&](const pb::Message& of, std::initializer_list<const char*> names) {
    for (const char* name : names)
      json[name] = FromField(of, *of.GetDescriptor()->FindFieldByCamelcaseName(name));
  };
  add(decision, {"outcome"});
  add(placement, {"node"});
  json["cards"] = Json::array_t(placement.card_ids().begin(), placement.card_ids().end());
  Json& victims = json["victims"] = Json::array();
  for (const v1::Victim& victim : decision.victims()) victims.push_back(victim.pod().name());
  add(decision, {"provenOptimal", "reason"});
  json["cost"] = FromMessage(decision.cost());
  add(entry, {"priority"});
  add(placement, {"dialect", "shares", "wholeGpuCount", "awaitedPods"});
  add(decision, {"gang", "lowerBound", "needsApproval", "retryTime"});
  return json;
}

void Print(std::ostream& out, const Json& json, int indent) {
  out << json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) << '\n';
}

}  // namespace

void PrintJson(std::ostream& out, const pb::Message& message) { Print(out, FromMessage(message), 2); }

void PrintJsonLine(std::ostream& out, const pb::Message& message) { Print(out, FromMessage(message), -1); }

void PrintPlanJson(std::ostream& out, std::span<const v1::PlanBacklogResponse> backlog) {
  Json plan = {{"decisions", Json::array()}};
  for (const v1::PlanBacklogResponse& entry : backlog) {
    for (const v1::PodRef& pod : entry.pods()) plan["decisions"].push_back(FromDecision(entry, pod));
  }
  Print(out, plan, 2);
}

}  // namespace cardroom::ctl
