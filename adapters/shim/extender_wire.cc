#include "adapters/shim/extender_wire.h"

#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "adapters/shim/server_link.h"

namespace cardroom::shim {
namespace {

namespace dom = simdjson::dom;
using documents::AppendJsonString;
using Value = std::optional<dom::element>;

Value Find(dom::object object, std::string_view key) {
  Value found;
  for (const auto& [name, value] : object) {
    if (absl::EqualsIgnoreCase({name.data(), name.size()}, {key.data(), key.size()})) found = value;
  }
  return found && found->is_null() ? std::nullopt : found;
}

// Reads fields and keeps the first error. What is absent or wrong reads as empty.
class Reader {
 public:
  template <typename Result>
  absl::StatusOr<Result> Finish(Result result) const {
    if (!status_.ok()) return status_;
    return result;
  }

  void Fail(std::string_view path, std::string_view expected) {
    status_.Update(absl::InvalidArgumentError(std::string(path) + ": expected " + std::string(expected)));
  }

  Value Field(Value object, std::string_view path, std::string_view key) {
    const std::optional<dom::object> fields = As<dom::object>(object, path, "an object");
    return fields ? Find(*fields, key) : std::nullopt;
  }

  template <typename Visit>
  void Items(Value array, std::string_view path, Visit visit) {
    const std::optional<dom::array> items = As<dom::array>(array, path, "an array");
    if (!items || !CheckCount(path, items->size())) return;
    for (const dom::element item : *items) visit(item);
  }

  template <typename Visit>
  void Entries(Value object, std::string_view path, Visit visit) {
    const std::optional<dom::object> entries = As<dom::object>(object, path, "an object");
    if (!entries || !CheckCount(path, entries->size())) return;
    for (const auto& [key, value] : *entries) visit(key, value);
  }

  // Required, and not empty.
  std::string_view Name(Value value, std::string_view path) {
    const std::string_view name = As<std::string_view>(value, path, "a string").value_or("");
    if (name.empty()) Fail(path, "a string that is not empty");
    return name;
  }

  template <typename T>
  std::optional<T> As(Value value, std::string_view path, std::string_view expected) {
    if (!value || value->is_null()) return std::nullopt;
    T result;
    if (value->get(result) == simdjson::SUCCESS) return result;
    Fail(path, expected);
    return std::nullopt;
  }

 private:
  bool CheckCount(std::string_view path, size_t count) {
    if (count > kMaxListed) Fail(path, "at most " + std::to_string(kMaxListed) + " entries");
    return count <= kMaxListed;
  }

  absl::Status status_;
};

bool IsZero(dom::element amount) {
  const std::string text = simdjson::minify(amount);
  return text == "0" || text == "\"0\"";
}

PodArg ReadPod(Reader& reader, Value json) {
  if (!json) reader.Fail("Pod", "a pod");
  PodArg pod{json.value_or(dom::element())};
  const Value spec = reader.Field(json, "Pod", "spec");
  for (const std::string list : {"initContainers", "containers"}) {
    const std::string path = "Pod.spec." + list;
    reader.Items(reader.Field(spec, "Pod.spec", list), path, [&](dom::element container) {
      const Value resources = reader.Field(container, path + "[]", "resources");
      for (const char* side : {"limits", "requests"}) {
        const Value amounts = reader.Field(resources, path + "[].resources", side);
        reader.Entries(amounts, path + "[].resources." + side,
                       [&](std::string_view name, dom::element amount) {
                         if (IsExtendedResource(name) && !IsZero(amount))
                           pod.extended_resources.push_back(name);
                       });
      }
    });
  }
  const auto claims = reader.As<dom::array>(reader.Field(spec, "Pod.spec", "resourceClaims"),
                                            "Pod.spec.resourceClaims", "an array");
  if (claims && claims->size() > 0) pod.extended_resources.push_back(kAnyClaim);
  return pod;
}

NodeVictims ReadVictims(Reader& reader, std::string_view node, dom::element victims, bool whole_pods) {
  const std::string path =
      (whole_pods ? "NodeNameToVictims[" : "NodeNameToMetaVictims[") + documents::Quoted(node) + "]";
  const std::string pod_path = path + ".Pods[]";
  const std::string uid_path = pod_path + (whole_pods ? ".metadata.uid" : ".UID");
  NodeVictims result{node};
  reader.Items(reader.Field(victims, path, "Pods"), path + ".Pods", [&](dom::element pod) {
    const Value holder = whole_pods ? reader.Field(pod, pod_path, "metadata") : pod;
    result.uids.push_back(reader.Name(reader.Field(holder, pod_path, "UID"), uid_path));
  });
  const Value violations = reader.Field(victims, path, "NumPDBViolations");
  result.budget_violations =
      reader.As<int64_t>(violations, path + ".NumPDBViolations", "a whole number").value_or(0);
  return result;
}

bool InRange(const NodeArgs& args, int32_t position) {
  return position >= 0 && static_cast<size_t>(position) < args.names.size();
}

// Replies name thousands of nodes, so they are written as text. Each entry ends in a comma, and this drops
// the last one.
void Close(std::string& json, std::string_view closing) {
  if (json.ends_with(',')) json.pop_back();
  json += closing;
}

void WritePassed(std::string& json, const NodeArgs& args, std::span<const int32_t> passed) {
  json += args.whole ? R"("Nodes":{"items":[)" : R"("NodeNames":[)";
  for (const int32_t position : passed) {
    if (!InRange(args, position)) continue;
    if (args.whole) {
      json += simdjson::minify(args.objects[position]);
    } else {
      AppendJsonString(args.names[position], json);
    }
    json += ',';
  }
  Close(json, args.whole ? "]}," : "],");
}

void WriteRefused(std::string& json, const NodeArgs& args, std::span<const Refusal> refused,
                  bool resolvable) {
  json += resolvable ? R"("FailedNodes":{)" : R"("FailedAndUnresolvableNodes":{)";
  for (const Refusal& refusal : refused) {
    if (refusal.resolvable != resolvable) continue;
    std::string reason = ":";
    AppendJsonString(refusal.reason, reason);
    reason += ',';
    for (const int32_t position : refusal.positions) {
      if (!InRange(args, position)) continue;
      AppendJsonString(args.names[position], json);
      json += reason;
    }
  }
  Close(json, "},");
}

void WriteEnd(std::string& json, std::string_view error) {
  if (!error.empty()) json += R"("Error":)" + documents::JsonString(error);
  Close(json, "}");
}

}  // namespace

absl::StatusOr<PodArg> ReadPodArg(dom::element pod) {
  Reader reader;
  PodArg read = ReadPod(reader, pod);
  return reader.Finish(std::move(read));
}

absl::StatusOr<NodeArgs> ReadNodeArgs(dom::object body) {
  Reader reader;
  NodeArgs args{ReadPod(reader, Find(body, "Pod"))};
  if (const Value names = Find(body, "NodeNames")) {
    args.offer = *names;
    reader.Items(names, "NodeNames",
                 [&](dom::element name) { args.names.push_back(reader.Name(name, "NodeNames[]")); });
  } else if (const Value nodes = Find(body, "Nodes")) {
    args.offer = *nodes;
    args.whole = true;
    reader.Items(reader.Field(nodes, "Nodes", "items"), "Nodes.items", [&](dom::element node) {
      const Value metadata = reader.Field(node, "Nodes.items[]", "metadata");
      const Value name = reader.Field(metadata, "Nodes.items[].metadata", "name");
      args.names.push_back(reader.Name(name, "Nodes.items[].metadata.name"));
      args.objects.push_back(node);
    });
  } else {
    reader.Fail("NodeNames or Nodes", "the nodes to choose from");
  }
  return reader.Finish(std::move(args));
}

absl::StatusOr<PreemptArgs> ReadPreemptArgs(dom::object body) {
  Reader reader;
  PreemptArgs args{ReadPod(reader, Find(body, "Pod"))};
  const bool whole_pods = !Find(body, "NodeNameToMetaVictims");
  const char* key = whole_pods ? "NodeNameToVictims" : "NodeNameToMetaVictims";
  reader.Entries(Find(body, key), key, [&](std::string_view node, dom::element victims) {
    args.nodes.push_back(ReadVictims(reader, node, victims, whole_pods));
  });
  return reader.Finish(std::move(args));
}

absl::StatusOr<BindArgs> ReadBindArgs(dom::object body) {
  Reader reader;
  const auto required = [&](const char* key) { return std::string(reader.Name(Find(body, key), key)); };
  const auto optional = [&](const char* key) {
    return std::string(reader.As<std::string_view>(Find(body, key), key, "a string").value_or(""));
  };
  BindArgs args{required("PodName"), optional("PodUID"), required("Node")};
  if (const std::string space = optional("PodNamespace"); !space.empty()) args.pod = space + "/" + args.pod;
  return reader.Finish(std::move(args));
}

std::string WriteFilterResult(const NodeArgs& args, const FilterResult& result) {
  std::string json = "{";
  WritePassed(json, args, result.passed);
  WriteRefused(json, args, result.refused, /*resolvable=*/true);
  WriteRefused(json, args, result.refused, /*resolvable=*/false);
  WriteEnd(json, result.error);
  return json;
}

std::string WriteWholeOffer(const NodeArgs& args) {
  return (args.whole ? R"({"Nodes":)" : R"({"NodeNames":)") + simdjson::minify(args.offer) + "}";
}

std::string WritePriorities(const NodeArgs& args, std::span<const float> scores) {
  // Only the best get 10, so that eleven steps do not hide which those are.
  const float best = scores.empty() ? 0 : std::ranges::max(scores);
  std::string json = "[";
  for (size_t i = 0; i < args.names.size(); ++i) {
    const int64_t score =
        i < scores.size() && scores[i] > 0 ? static_cast<int64_t>(10 * (scores[i] / best)) : 0;
    AppendJsonString(args.names[i], json += R"({"Host":)");
    absl::StrAppend(&json, R"(,"Score":)", score, "},");
  }
  Close(json, "]");
  return json;
}

std::string WritePreemptResult(std::span<const NodeVictims> nodes, std::string_view error) {
  std::string json = R"({"NodeNameToMetaVictims":{)";
  for (const NodeVictims& victims : nodes) {
    AppendJsonString(victims.node, json);
    json += R"(:{"Pods":[)";
    for (const std::string_view uid : victims.uids) {
      AppendJsonString(uid, json += R"({"UID":)");
      json += "},";
    }
    Close(json, absl::StrCat(R"(],"NumPDBViolations":)", victims.budget_violations, "},"));
  }
  Close(json, "},");
  WriteEnd(json, error);
  return json;
}

}  // namespace cardroom::shim
