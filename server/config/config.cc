#include "server/config/config.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>

#include <re2/re2.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adapters/documents/document.h"
#include "adapters/documents/printable.h"
#include "core/base/status.h"

namespace cardroom::server {
namespace {

using simdjson::dom::element;

struct Reader {
  std::string expected;
  std::function<bool(element)> store;  // False if the value is not what is expected.
};

Reader Flag(bool& target) {
  return {"true or false", [&target](element value) { return !value.get(target); }};
}

template <typename Int>
Reader Number(Int& target, int64_t min = 0, int64_t max = std::numeric_limits<int32_t>::max()) {
  const auto store = [&target, min, max](element value) {
    int64_t number = 0;
    if (value.get(number) || number < min || number > max) return false;
    target = static_cast<Int>(number);
    return true;
  };
  return {absl::StrCat("a whole number from ", min, " to ", max), store};
}

Reader Span(absl::Duration& target, absl::Duration min = absl::ZeroDuration(),
            absl::Duration max = absl::Hours(8760)) {
  const auto store = [&target, min, max](element value) {
    const std::string text =
        value.is_string() ? std::string(value.get_string().value()) : simdjson::minify(value);
    return absl::ParseDuration(text, &target) && target >= min && target <= max;
  };
  return {absl::StrCat("a duration such as 90s or 1h30m, from ", absl::FormatDuration(min), " to ",
                       absl::FormatDuration(max)),
          store};
}

bool ReadText(element value, std::string& target) {
  std::string_view text;
  if (value.get(text)) return false;
  target = text;
  return true;
}

Reader Text(std::string& target) {
  return {"a string", [&target](element value) { return ReadText(value, target); }};
}

// The shim tells a pod without a GPU by its having no such name.
Reader ResourceName(std::string& target) {
  return {"a resource name with a domain, such as nvidia.com/gpu", [&target](element value) {
            return ReadText(value, target) && target.find('/') != std::string::npos;
          }};
}

template <typename T>
Reader ListOf(const char* expected, std::vector<T>& target, bool (*read_item)(element, T&)) {
  const auto store = [&target, read_item](element value) {
    if (!value.is_array()) return false;
    target.clear();
    for (const element item : value) {
      if (!read_item(item, target.emplace_back())) return false;
    }
    return true;
  };
  return {expected, store};
}

Reader Texts(std::vector<std::string>& target) { return ListOf("a list of strings", target, ReadText); }

Reader CountedResources(std::vector<std::string>& target) {
  const auto read = [](element value, std::string& name) {
    static const re2::LazyRE2 kName = {R"([-.a-z0-9]+/([-._a-zA-Z0-9]+\*?|\*))"};
    return ReadText(value, name) && RE2::FullMatch(name, *kName);
  };
  return ListOf("a list of resource names with a domain, such as amd.com/gpu; a final * stands for any text",
                target, +read);
}

Reader CardDrivers(std::vector<std::string>& target) {
  const auto read = [](element value, std::string& pattern) {
    static const re2::LazyRE2 kPattern = {R"([-.a-z0-9]+\*?|\*)"};
    return ReadText(value, pattern) && RE2::FullMatch(pattern, *kPattern);
  };
  return ListOf(
      "a list of drivers' names, such as gpu.nvidia.com, or of words in them, such as gpu; a final * "
      "stands for any text",
      target, +read);
}

Reader ObjectName(std::string& target) {
  return {"namespace/name, or an empty string", [&target](element value) {
            static const re2::LazyRE2 kName = {"([a-z0-9][-a-z0-9]*/[a-z0-9][-.a-z0-9]*)?"};
            return ReadText(value, target) && RE2::FullMatch(target, *kName);
          }};
}

bool ReadVictimGroup(element value, kube::VictimGroupRule& rule) {
  const std::map<std::string_view, Reader> readers = {{"name", Text(rule.name)},
                                                      {"labels", Texts(rule.labels)},
                                                      {"roleLabel", Text(rule.role_label)},
                                                      {"spareRoles", Texts(rule.spare_roles)}};
  simdjson::dom::object entries;
  if (value.get(entries)) return false;
  for (const auto [key, entry] : entries) {
    if (!readers.contains(key) || !readers.at(key).store(entry)) return false;
  }
  return true;
}

Reader VictimGroups(std::vector<kube::VictimGroupRule>& target) {
  return ListOf("a list of {name: string, labels: list, roleLabel: string, spareRoles: list}", target,
                ReadVictimGroup);
}

template <typename T>
Reader Choice(T& target, const std::vector<std::pair<std::string, T>>& choices) {
  const auto store = [&target, choices](element value) {
    std::string word;
    ReadText(value, word);
    const auto chosen = std::ranges::find(choices, word, &std::pair<std::string, T>::first);
    if (chosen != choices.end()) target = chosen->second;
    return chosen != choices.end();
  };
  const auto name = [](std::string* out, const auto& choice) { *out += choice.first; };
  return {"one of " + absl::StrJoin(choices, ", ", name), store};
}

template <typename Policy>
Reader PlacementPolicy(Policy& target) {
  return Choice(target,
                {{"tight", Policy::kTight}, {"binpack", Policy::kBinpack}, {"spread", Policy::kSpread}});
}

struct Key {
  std::string section;
  std::string name;
  Reader reader;
};

// A key that is added here goes into docs/configuration.md too; a test compares the two.
std::vector<Key> KeysOf(Config& config) {
  constexpr int64_t kMaxSteps = 1'000'000'000'000;
  Settings& settings = config.settings;
  hami::Options& hami = config.dialects.hami;
  return {
      {"placement", "nodePolicy", PlacementPolicy(settings.node_policy)},
      {"placement", "cardPolicy", PlacementPolicy(settings.card_policy)},
      {"placement", "holdTime", Span(settings.hold_time, absl::Milliseconds(1))},
      {"placement", "holdForStarvedAfter", Span(settings.starved_after)},
      {"placement", "maxKeptTime", Span(settings.max_kept_time, absl::Seconds(1))},
      {"placement", "maxKeptPercent", Number(settings.max_kept_percent, 1, 100)},
      {"placement", "declineGrace", Span(config.decline_grace)},
      {"preemption", "mode",
       Choice(config.mode, {{"Automatic", PreemptionMode::kAutomatic},
                            {"OnApproval", PreemptionMode::kOnApproval},
                            {"Never", PreemptionMode::kNever}})},
      {"preemption", "maxEvictionsPerMinute", Number(config.max_evictions_per_minute)},
      {"preemption", "fewestVictimsFirst", Flag(settings.fewest_victims_first)},
      {"preemption", "restartCost", Span(settings.restart_cost, absl::ZeroDuration(), absl::Hours(24))},
      {"preemption", "maxWorkAtRisk",
       Span(settings.max_work_at_risk, absl::ZeroDuration(), absl::Hours(720))},
      {"preemption", "hardBudgets", Flag(settings.hard_budgets)},
      {"preemption", "minVictimRuntime", Span(settings.min_victim_runtime)},
      {"preemption", "maxWait", Span(settings.max_wait, absl::Seconds(1))},
      {"preemption", "backoff", Span(config.backoff)},
      {"preemption", "maxBackoff", Span(config.max_backoff)},
      {"preemption", "victimGroups", VictimGroups(config.dialects.kube.victim_groups)},
      {"teams", "quotas", Choice(settings.teams, {{"None", false}, {"ElasticQuota", true}})},
      {"search", "podSteps", Number(settings.pod_steps, 1, kMaxSteps)},
      {"search", "gangStepsPerMember", Number(settings.gang_steps_per_member, 1, kMaxSteps)},
      {"search", "solverSteps", Number(settings.solver_steps, 0, kMaxSteps)},
      {"kubernetes", "wholeGpuResource", ResourceName(config.dialects.kube.whole_gpu_resource)},
      {"kubernetes", "countedResources", CountedResources(config.dialects.kube.counted_resources)},
      {"kubernetes", "dra", Flag(config.dra)},
      {"kubernetes", "cardDrivers", CardDrivers(config.dialects.kube.card_drivers)},
      {"kubernetes", "volcanoSchedulers", Texts(config.dialects.kube.volcano_schedulers)},
      {"kubernetes", "koordSchedulers", Texts(config.dialects.kube.koord_schedulers)},
      {"kubernetes", "capacitySchedulers", Texts(config.dialects.kube.capacity_schedulers)},
      {"kubernetes", "kaiSchedulers", Texts(config.dialects.kube.kai_schedulers)},
      {"kubernetes", "kaiReservationNamespaces", Texts(config.dialects.kube.kai_reservation_namespaces)},
      {"kubernetes", "staleAfter", Span(config.stale_after, absl::Seconds(3))},
      {"kubernetes", "lockWait", Span(config.lock_wait)},
      {"kubernetes", "kubeletLag", Span(config.kubelet_lag)},
      {"kubernetes", "restTime", Span(config.rest_time)},
      {"kubernetes", "leaseTime", Span(config.election.lease_time, absl::Seconds(2))},
      {"admission", "schedulerName", Text(config.admission.scheduler_name)},
      {"admission", "runtimeClassName", Text(config.admission.runtime_class_name)},
      {"admission", "overwriteDefaultScheduler", Flag(config.admission.overwrite_default_scheduler)},
      {"hami", "countResource", ResourceName(hami.count_resource)},
      {"hami", "memoryResource", ResourceName(hami.memory_resource)},
      {"hami", "memoryPercentageResource", ResourceName(hami.memory_percentage_resource)},
      {"hami", "coresResource", ResourceName(hami.cores_resource)},
      {"hami", "priorityResource", ResourceName(hami.priority_resource)},
      {"hami", "defaultCards", Number(hami.default_cards)},
      {"hami", "defaultMemoryMib", Number(hami.default_memory_mib)},
      {"hami", "defaultCores", Number(hami.default_cores, 0, 100)},
      {"hami", "memoryFactor", Number(hami.memory_factor, 1)},
      {"hami", "nodeLockTimeout", Span(hami.node_lock_timeout, absl::Seconds(1))},
      {"hami", "corePolicy",
       Choice<std::string>(hami.core_policy,
                           {{"default", "default"}, {"force", "force"}, {"disable", "disable"}})},
      {"hami", "overwriteEnv", Flag(hami.overwrite_env)},
      {"hami", "deviceConfig", ObjectName(hami.device_config)},
      {"volcano", "memoryFactor", Number(config.dialects.volcano.memory_factor, 1)},
      {"log", "level",
       Choice<std::string>(
           config.log_level,
           {{"debug", "debug"}, {"info", "info"}, {"warning", "warning"}, {"error", "error"}})},
  };
}

// The names in a section, or the sections if that is empty.
std::string Known(const std::vector<Key>& keys, std::string_view section) {
  std::vector<std::string> names;
  for (const Key& key : keys) {
    if (section.empty() || key.section == section) names.push_back(section.empty() ? key.section : key.name);
  }
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return absl::StrJoin(names, ", ");
}

void ReadSection(const std::vector<Key>& keys, std::string_view section, element value,
                 std::vector<std::string>& problems) {
  const std::string title = documents::Printable(section);
  if (std::ranges::none_of(keys, [&](const Key& key) { return key.section == section; })) {
    problems.push_back(title + ": unknown key; there are: " + Known(keys, ""));
    return;
  }
  if (value.is_null()) return;
  simdjson::dom::object entries;
  if (value.get(entries)) {
    problems.push_back(title + ": expected a mapping with the keys " + Known(keys, section));
    return;
  }
  for (const simdjson::dom::key_value_pair entry : entries) {
    const std::string path = title + "." + documents::Printable(entry.key);
    const auto key =
        std::ranges::find_if(keys, [&](const Key& k) { return k.section == section && k.name == entry.key; });
    if (key == keys.end()) {
      problems.push_back(path + ": unknown key; there are: " + Known(keys, section));
    } else if (!key->reader.store(entry.value)) {
      problems.push_back(path + ": expected " + key->reader.expected + ", found " +
                         documents::Printable(simdjson::minify(entry.value), 64));
    }
  }
}

absl::StatusOr<Config> Read(element root, const std::string& prefix) {
  Config config;
  const std::vector<Key> keys = KeysOf(config);
  std::vector<std::string> problems;
  if (simdjson::dom::object sections; !root.get(sections)) {
    for (const auto [section, value] : sections) ReadSection(keys, section, value, problems);
  } else if (!root.is_null()) {
    problems.push_back("expected a mapping with the keys " + Known(keys, ""));
  }
  if (problems.empty()) {
    if (config.max_backoff < config.backoff) {
      problems.push_back("preemption.maxBackoff: must not be less than preemption.backoff");
    }
    const absl::Status converter = dialects::MakeConverter(config.dialects).status();
    if (!converter.ok()) problems.emplace_back(converter.message());
  }
  if (problems.empty()) return config;
  return absl::InvalidArgumentError(prefix + absl::StrJoin(problems, "\n" + prefix));
}

}  // namespace

absl::StatusOr<Config> ParseConfig(std::string_view text) {
  CARDROOM_ASSIGN(document, documents::Document::Parse(text));
  return Read(document.root(), "");
}

absl::StatusOr<Config> LoadConfig(const std::string& path) {
  if (path.empty()) return Config{};
  CARDROOM_ASSIGN(document, documents::Document::Load(path));
  return Read(document.root(), documents::Printable(path) + ": ");
}

std::vector<std::string> ConfigKeys() {
  Config config;
  std::vector<std::string> names;
  for (const Key& key : KeysOf(config)) names.push_back(key.section + "." + key.name);
  return names;
}

}  // namespace cardroom::server
