#include "server/snapshot/excerpt.h"

#include <algorithm>
#include <span>

#include "adapters/documents/printable.h"
#include "adapters/kube/text.h"
#include "adapters/kube/views.h"
#include "server/snapshot/formats.h"
#include "server/snapshot/json_text.h"

namespace cardroom::snapshot {
namespace {

using kube::Field;
using simdjson::dom::element;
using Step = kube::FieldReader::Step;

void ReadMembers(const Field& mapping) {
  if (!mapping.is_mapping()) return;
  for (const Field& member : mapping.Members()) member.Amount();
}

// Which of these the converter reads depends on the names of resources and schedulers in the config.
void ReadForOtherConfigs(const documents::Object& object, const Field& root) {
  const Field annotations = root["metadata"]["annotations"];
  if (annotations.is_mapping()) {
    for (const auto [key, value] : simdjson::dom::object(object.root["metadata"]["annotations"])) {
      if (AnnotationFormat(key)) annotations[key].Text();
    }
  }
  const Field spec = root["spec"];
  if (object.kind == "Node") ReadMembers(root["status"]["capacity"]);
  if (object.kind == "ResourceQuota") ReadMembers(spec["hard"]);
  if (object.kind != "Pod") return;
  spec["schedulingGroup"]["podGroupName"].Text();
  for (const char* key : {"name", "podGroup", "podGroupReplicaKey"}) spec["workloadRef"][key].Text();
  kube::FindCondition(root["status"], "PodScheduled")["status"].Text();
}

// What ReadVictimGroup takes from the variable's value: "8", or "2:8" for an elastic job.
std::string CountOrRange(element value) {
  const std::string text = ScalarText(value);
  const std::vector<std::string_view> parts = kube::Split(text, ':');
  if (parts.size() > 2 || !kube::ParseCount(parts.front())) return "";
  return kube::ParseCount(parts.back()) ? text : std::string(parts.front()) + ":";
}

std::string NodeCountOf(element pod) {
  if (element saved; !pod[kube::kNodeCountField].get(saved)) return CountOrRange(saved);
  for (const char* list : {"initContainers", "containers"}) {
    for (const element container : ItemsOf(pod["spec"][list])) {
      for (const element variable : ItemsOf(container["env"])) {
        if (TextOf(variable["name"]) != kube::kNodeCountVariable) continue;
        element value;
        return variable["value"].get(value) ? "" : CountOrRange(value);
      }
    }
  }
  return "";
}

// The words in a scheduler's message that the converter looks for.
std::string RefusalsIn(std::string_view message) {
  std::string found;
  const auto note = [&](std::string_view words) {
    if (message.find(words) != std::string_view::npos) found.append(found.empty() ? "" : "; ").append(words);
  };
  std::ranges::for_each(kube::kRuleRefusals, note);
  std::ranges::for_each(kube::kQuotaRefusals, note);
  std::ranges::for_each(kube::kCapacityRefusals, note);
  note("quotaNameTopo");
  return found;
}

// Writes the parts of an object that a reader's steps have reached, in the object's own order.
class StepWriter {
 public:
  StepWriter(const kube::FieldReader& reader, bool keep_positions, std::string& out)
      : steps_(reader.steps()), links_(steps_.size()), keep_positions_(keep_positions), out_(out) {
    for (size_t i = steps_.size() - 1; i > 0; --i) {
      if (steps_[i].present || steps_[i].listed)
        links_[i].next_sibling = std::exchange(links_[steps_[i].parent].first_child, i);
    }
    pool_.reserve(steps_.size());  // No step is in it twice at a time, so spans of it stay valid.
  }

  void WriteRootMembers(element root) {
    const Step* start = steps_.data();
    WriteMembers(root, kRoot, {&start, 1});
  }

 private:
  using Steps = std::span<const Step*>;  // All that lead to one place, or to the places within it.
  struct Links {
    size_t first_child = 0;
    size_t next_sibling = 0;
  };
  static constexpr std::string_view kRoot = "(root)";

  // Any order will do, and this one seldom looks at the letters.
  static auto Place(const Step* step) { return std::tuple(step->index, step->key.size(), step->key); }

  Steps Within(Steps parents) {
    const size_t first = pool_.size();
    for (const Step* parent : parents) {
      for (size_t i = links_[parent - steps_.data()].first_child; i != 0; i = links_[i].next_sibling)
        pool_.push_back(&steps_[i]);
    }
    const Steps children = Steps(pool_).subspan(first);
    std::ranges::sort(children, {}, Place);
    return children;
  }

  static Steps At(Steps children, const Step& place) {
    const auto found = std::ranges::equal_range(children, Place(&place), {}, Place);
    return {found.begin(), found.end()};
  }

  static bool OnlyListed(Steps steps) {
    return std::ranges::all_of(steps, [](const Step* step) { return step->listed && !step->read; });
  }

  static bool IsLeftOut(std::string_view parent, std::string_view key, Steps steps) {
    if (parent == kRoot) return key == "apiVersion" || key == "kind" || key == kube::kNodeCountField;
    // A node's annotations are searched for the registrations of other vendors.
    if (parent == "annotations") return OnlyListed(steps) && !key.starts_with("hami.io/node-");
    if (parent == "status") return key == "message";  // Only a server that watches the pod fail uses it.
    return key == "env" && (parent == "containers" || parent == "initContainers");
  }

  // Returns how many it wrote. `name` is the mapping's key, or that of the list that it is in.
  int WriteMembers(element mapping, std::string_view name, Steps steps) {
    const Steps children = Within(steps);
    int count = 0;
    if (children.empty()) return count;
    for (const auto [key, value] : simdjson::dom::object(mapping)) {
      const Steps own = At(children, {.key = key});
      if (own.empty() || IsLeftOut(name, key, own)) continue;
      const size_t before = out_.size();
      AppendKey(key, out_);
      if (name == "conditions" && key == "message" && !TextOf(mapping["type"]).starts_with("cardroom.io/")) {
        documents::AppendJsonString(RefusalsIn(TextOf(value)), out_);
      } else if (key == kCheckpointAnnotation && value.is_string() && !IsSetting(TextOf(value))) {
        documents::AppendJsonString("(no time)", out_);  // It may be the checkpoint's URL, with a password.
      } else {
        Write(value, key, own);
      }
      if (IsSearched(key) && std::string_view(out_).ends_with("[]")) {
        out_.resize(before);
      } else {
        ++count;
      }
    }
    return count;
  }

  // The lists in which the converter looks for a few entries, and passes over the rest.
  static bool IsSearched(std::string_view name) {
    return name == "conditions" || name == "volumes" || name == "ports";
  }

  // Every condition's type is read, but only two types say something by being there.
  static bool WasPassedOver(element item, std::string_view list, int members) {
    if (list != "conditions") return members == 0;
    return members <= 1 && TextOf(item["type"]) != "Ready" && TextOf(item["type"]) != "PodScheduled";
  }

  void WriteItems(element list, std::string_view name, Steps steps) {
    const Steps children = Within(steps);
    Step place{.index = 0};
    for (const element item : simdjson::dom::array(list)) {
      const Steps own = At(children, place);
      if (own.empty()) return;
      ++place.index;
      const size_t before = out_.size();
      AppendComma(out_);
      const int members = Write(item, name, own);
      if (!keep_positions_ && IsSearched(name) && WasPassedOver(item, name, members)) out_.resize(before);
    }
  }

  // Returns the number of a mapping's members.
  int Write(element value, std::string_view name, Steps steps) {
    const size_t pooled = pool_.size();
    int members = 0;
    if (value.is_object()) {
      out_ += '{';
      members = WriteMembers(value, name, steps);
      out_ += '}';
    } else if (value.is_array()) {
      out_ += '[';
      WriteItems(value, name, steps);
      out_ += ']';
    } else if (OnlyListed(steps) && !value.is_null()) {
      out_ += R"("")";
    } else if (!value.is_string() && std::ranges::any_of(steps, &Step::as_text)) {
      documents::AppendJsonString(ScalarText(value), out_);  // So that every name is a string.
    } else {
      AppendScalar(value, out_);
    }
    pool_.resize(pooled);
    return members;
  }

  const std::vector<Step>& steps_;
  std::vector<Links> links_;
  std::vector<const Step*> pool_;
  const bool keep_positions_;
  std::string& out_;
};

}  // namespace

Excerpt TakeExcerpt(const documents::Object& object, const kube::Converter& converter) {
  std::string json;
  const auto write = [&](const Field& root) {
    // A warning, which may become a reason, gives an entry's position.
    const bool keep_positions = !root.reader().warnings().empty();
    ReadForOtherConfigs(object, root);
    json.reserve(2048);
    json += '{';
    if (!object.api_version.empty()) AppendMember("apiVersion", object.api_version, json);
    AppendMember("kind", object.kind, json);
    StepWriter(root.reader(), keep_positions, json).WriteRootMembers(object.root);
    if (const std::string count = object.kind == "Pod" ? NodeCountOf(object.root) : ""; !count.empty())
      AppendMember(kube::kNodeCountField, count, json);
    json += '}';
    json.shrink_to_fit();
  };
  kube::Conversion conversion = converter.Convert(object, write);
  return {std::move(json), std::move(conversion.warnings)};
}

}  // namespace cardroom::snapshot
