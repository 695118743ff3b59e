// PreemptionPolicy. Unlike other kinds it is read strictly: a misspelt limit would allow evictions that
// its author meant to forbid. charts/cardroom/crds has the schema.
#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "adapters/kube/readers.h"
#include "adapters/kube/selectors.h"
#include "adapters/kube/text.h"

namespace cardroom::kube {
namespace {

void AllowOnly(const Field& mapping, std::initializer_list<std::string_view> known) {
  std::vector<std::string_view> seen;
  for (const Field& member : mapping.Members()) {
    if (std::ranges::count(known, member.key()) == 0) {
      std::string names;
      for (const std::string_view name : known) names.append(names.empty() ? "" : ", ").append(name);
      member.Warn("unknown field; there are: " + names);
    } else if (std::ranges::count(seen, member.key()) > 0) {
      member.Warn("is given twice");
    } else {
      seen.push_back(member.key());
    }
  }
}

// Letters and digits, with some of `inner` between them.
bool IsWord(std::string_view text, std::string_view inner, size_t max_size = 63) {
  const auto allowed = [&](char c) { return absl::ascii_isalnum(c) || inner.find(c) != inner.npos; };
  return !text.empty() && text.size() <= max_size && absl::ascii_isalnum(text.front()) &&
         absl::ascii_isalnum(text.back()) && std::ranges::all_of(text, allowed);
}

void CheckLabelKey(std::string_view key, const Field& place) {
  const std::vector<std::string_view> parts = Split(key, '/');
  if (parts.size() > 2 || !IsWord(parts.back(), "-_.") || !IsWord(parts.front(), "-_.", 253))
    place.Warn("is not a valid label key");
}

void CheckLabelValue(const Field& value) {
  if (!value.present() || (!value.Text().empty() && !IsWord(value.Text(), "-_.")))
    value.WarnExpected("a label value");
}

void CheckExpression(const Field& expression) {
  AllowOnly(expression, {"key", "operator", "values"});
  CheckLabelKey(expression["key"].Text(), expression["key"]);
  const std::optional<bool> takes_values = expression["operator"].OneOf<bool>(
      {{"In", true}, {"NotIn", true}, {"Exists", false}, {"DoesNotExist", false}});
  const std::vector<Field> values = expression["values"].Items();
  if (takes_values == values.empty())
    expression["values"].Warn("In and NotIn need values; Exists and DoesNotExist take none");
  std::ranges::for_each(values, CheckLabelValue);
}

// Absent or unreadable, it matches everything.
Selector ReadStrictSelector(const Field& field) {
  if (!field.present()) return {};
  const auto problem = field.reader().FirstWarningOf([&] {
    AllowOnly(field, {"matchLabels", "matchExpressions"});
    for (const Field& label : field["matchLabels"].Members()) {
      CheckLabelKey(label.key(), label);
      CheckLabelValue(label);
    }
    std::ranges::for_each(field["matchExpressions"].Items(), CheckExpression);
  });
  return problem ? Selector{} : ReadLabelSelector(field);
}

// Empty if any of it is unreadable.
std::vector<std::string> ReadNamespaces(const Field& list) {
  const auto problem = list.reader().FirstWarningOf([&] {
    for (const Field& name : list.Items()) {
      if (!IsWord(name.Text(), "-") || std::ranges::any_of(name.Text(), absl::ascii_isupper))
        name.WarnExpected("a namespace's name");
    }
  });
  return problem ? std::vector<std::string>() : list.Strings();
}

PodSelection ReadSelection(const Field& selection) {
  AllowOnly(selection, {"namespaces", "selector"});
  return {ReadNamespaces(selection["namespaces"]), ReadStrictSelector(selection["selector"])};
}

absl::Duration ReadDuration(const Field& field, absl::Duration otherwise) {
  if (!field.present()) return otherwise;
  const std::string text = field.String();
  absl::Duration duration;
  // A digit in front rules out signs and "inf".
  if (absl::ascii_isdigit(text[0]) && absl::ParseDuration(text, &duration)) return duration;
  field.WarnExpected("a duration such as 90s or 1h30m");
  return otherwise;
}

PreemptionRules ReadRules(const Field& spec) {
  using enum PreemptionMode;
  PreemptionRules rules;
  if (const Field mode = spec["mode"]; mode.present()) {
    rules.mode = mode.OneOf<PreemptionMode>(
                         {{"Automatic", kAutomatic}, {"OnApproval", kOnApproval}, {"Never", kNever}})
                     .value_or(kNever);
  }
  rules.min_wait = ReadDuration(spec["minWait"], rules.min_wait);
  rules.max_victims = spec["maxVictims"].Integer(0, std::numeric_limits<int32_t>::max());
  rules.min_victim_runtime = ReadDuration(spec["minVictimRuntime"], rules.min_victim_runtime);
  rules.same_namespace_only = !spec["allowCrossNamespace"].Bool().value_or(true);
  for (const Field& selection : spec["protectedPods"].Items())
    rules.protected_pods.push_back(ReadSelection(selection));
  if (const Field list = spec["doNotPreemptNamespaces"]; list.present())
    rules.mark_namespaces = ReadNamespaces(list);
  rules.max_exit_time = ReadDuration(spec["maxExitTime"], rules.max_exit_time);
  return rules;
}

}  // namespace

PreemptionPolicy ReadPreemptionPolicy(const Field& object) {
  PreemptionPolicy policy{.name = object["metadata"]["name"].String()};
  const auto problem = object.reader().FirstWarningOf([&] {
    if (policy.name.empty()) object["metadata"]["name"].WarnExpected("a name");
    const Field spec = object["spec"];
    AllowOnly(object, {"apiVersion", "kind", "metadata", "spec", "status"});
    AllowOnly(spec, {"preemptors", "mode", "minWait", "maxVictims", "minVictimRuntime", "allowCrossNamespace",
                     "protectedPods", "doNotPreemptNamespaces", "maxExitTime"});
    policy.preemptors = ReadSelection(spec["preemptors"]);
    policy.rules = ReadRules(spec);
  });
  if (policy.name.empty()) policy.name = "(unnamed)";
  policy.problem = problem.value_or("");
  return policy;
}

}  // namespace cardroom::kube
