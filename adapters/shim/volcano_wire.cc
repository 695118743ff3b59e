#include "adapters/shim/volcano_wire.h"

#include <simdjson.h>
#include <spdlog/fmt/fmt.h>

#include "adapters/documents/printable.h"
#include "adapters/shim/json_memory.h"
#include "adapters/shim/server_link.h"

namespace cardroom::shim {
namespace {

namespace ondemand = simdjson::ondemand;
using simdjson::error_code;
using simdjson::SUCCESS;
using Key = ondemand::raw_json_string;

// After an error the parser must not be touched again, so none is ever passed over.

// Calls `error_code visit(field&)` for each field that is not null.
template <typename Visit>
error_code EachField(ondemand::object& object, Visit visit) {
  size_t count = 0;
  for (auto entry : object) {
    if (++count > kMaxListed) return simdjson::CAPACITY;
    ondemand::field field;
    if (const error_code error = std::move(entry).get(field)) return error;
    bool null = false;
    if (const error_code error = field.value().is_null().get(null)) return error;
    if (null) continue;
    if (const error_code error = visit(field)) return error;
  }
  return SUCCESS;
}

template <typename Visit>
error_code EachFieldOf(ondemand::value value, Visit visit) {
  ondemand::object object;
  const error_code error = value.get(object);
  return error != SUCCESS ? error : EachField(object, visit);
}

// Calls `error_code visit(value)` for each item that is not null.
template <typename Visit>
error_code EachItem(ondemand::value list, Visit visit) {
  ondemand::array items;
  if (const error_code error = list.get(items)) return error;
  size_t count = 0;
  for (auto entry : items) {
    if (++count > kMaxListed) return simdjson::CAPACITY;
    if (entry.error()) return entry.error();
    ondemand::value item = entry.value_unsafe();
    bool null = false;
    if (const error_code error = item.is_null().get(null)) return error;
    if (null) continue;
    if (const error_code error = visit(item)) return error;
  }
  return SUCCESS;
}

error_code ReadResources(ondemand::value resources, std::vector<std::string_view>& names) {
  const auto read_scalar = [&](ondemand::field& field) {
    std::string_view name;
    double amount = 0;
    if (const error_code error = field.unescaped_key().get(name)) return error;
    if (const error_code error = field.value().get(amount)) return error;
    if (amount != 0 && IsExtendedResource(name)) names.push_back(name);
    return SUCCESS;
  };
  return EachFieldOf(resources, [&](ondemand::field& field) {
    return field.key() == "ScalarResources" ? EachFieldOf(field.value(), read_scalar) : SUCCESS;
  });
}

error_code ReadTaskField(ondemand::field& field, VolcanoTask& task) {
  const Key key = field.key();
  ondemand::value& value = field.value();
  if (key == "UID") return value.get(task.uid);
  if (key == "Namespace") return value.get(task.ns);
  if (key == "NodeName") return value.get(task.node);
  if (key == "Resreq") return ReadResources(value, task.extended_resources);
  if (key == "Pod") {
    ondemand::object pod;
    const error_code error = value.get(pod);
    return error != SUCCESS ? error : pod.raw_json().get(task.pod_json);
  }
  if (key != "Status") return SUCCESS;
  int64_t status = 0;
  const error_code error = value.get(status);
  task.status = static_cast<TaskStatus>(status);
  return error;
}

error_code ReadTask(ondemand::value value, VolcanoTask& task) {
  ondemand::object object;
  if (const error_code error = value.get(object)) return error;
  if (const error_code error =
          EachField(object, [&](ondemand::field& field) { return ReadTaskField(field, task); })) {
    return error;
  }
  if (const error_code error = object.reset().error()) return error;
  return object.raw_json().get(task.json);
}

// The name comes first, so the node's pods are never looked at.
error_code ReadNodeName(ondemand::value node, std::vector<std::string_view>& names) {
  if (names.size() >= kMaxListed) return simdjson::CAPACITY;
  return node["Name"].get(names.emplace_back());
}

// Leaves in `place` what it was reading.
error_code ReadCallField(ondemand::field& field, VolcanoCall& call, std::string_view& place) {
  const Key key = field.key();
  ondemand::value& value = field.value();
  if (key == "task" || key == "evictor") {
    place = key == "task" ? "task" : "evictor";
    return ReadTask(value, call.task);
  }
  if (key == "node") {
    place = "node.Name";
    return ReadNodeName(value, call.nodes);
  }
  if (key == "nodes") {
    place = "nodes[].Name";
    return EachItem(value, [&](ondemand::value node) { return ReadNodeName(node, call.nodes); });
  }
  if (key != "evictees") return SUCCESS;
  place = "evictees[]";
  return EachItem(value, [&](ondemand::value task) {
    return call.evictees.size() < kMaxListed ? ReadTask(task, call.evictees.emplace_back())
                                             : simdjson::CAPACITY;
  });
}

absl::StatusOr<VolcanoCall> Read(std::string_view body, ondemand::parser& parser) {
  VolcanoCall call;
  std::string_view place = "the body";
  ondemand::document document;
  ondemand::object root;
  error_code error = parser.iterate(body.data(), body.size(), body.size() + http::kBodyPadding).get(document);
  if (error == SUCCESS) error = document.get(root);
  if (error == SUCCESS) {
    error = EachField(root, [&](ondemand::field& field) { return ReadCallField(field, call, place); });
  }
  if (error == simdjson::CAPACITY) {
    return absl::InvalidArgumentError(std::string(place) + " has more than " + std::to_string(kMaxListed) +
                                      " entries");
  }
  if (error != SUCCESS) {
    return absl::InvalidArgumentError(std::string(place) +
                                      " is unreadable: " + simdjson::error_message(error));
  }
  if (call.task.uid.empty()) return absl::InvalidArgumentError("the call has no task with a UID");
  return call;
}

}  // namespace

void ReadVolcanoCall(std::string_view body, absl::FunctionRef<void(const absl::StatusOr<VolcanoCall>&)> use) {
  const BorrowedParser<ondemand::parser> parser(body.size());
  use(Read(body, *parser));
}

std::string WriteRefusal(PredicateCode code, std::string_view reason) {
  std::string json = R"({"status":)";
  // Without a text, the node would pass.
  documents::AppendJsonString(reason.empty() ? "refused" : reason, json);
  return json + R"(,"code":)" + std::to_string(static_cast<int>(code)) + "}";
}

std::string WriteScores(std::span<const std::string_view> nodes, std::span<const float> scores) {
  std::string json = R"({"nodeScore":{)";
  for (size_t i = 0; i < std::min(nodes.size(), scores.size()); ++i) {
    documents::AppendJsonString(nodes[i], json += i > 0 ? "," : "");
    json.append(1, ':').append(fmt::to_string(double{scores[i]}));
  }
  return std::move(json) + "}}";
}

std::string WriteVictims(std::span<const VolcanoTask* const> victims) {
  std::string json = R"({"status":1,"victims":[)";
  for (size_t i = 0; i < victims.size(); ++i) json.append(i > 0 ? "," : "").append(victims[i]->json);
  return std::move(json) + "]}";
}

std::string WriteError(std::string_view message) {
  return R"({"errorMessage":)" + documents::JsonString(message.empty() ? "refused" : message) + "}";
}

}  // namespace cardroom::shim
