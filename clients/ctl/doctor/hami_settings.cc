// What HAMi's scheduler and webhook are set to do, and Cardroom is not. A difference is given as KEY=JSON,
// the chart's value that ends it. HAMi's objects are found by their labels, also while no scheduler runs.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "adapters/documents/document.h"
#include "adapters/kubeapi/json.h"
#include "clients/ctl/doctor/checks.h"
#include "core/base/status.h"
#include "server/live/watch/device_config.h"

namespace cardroom::doctor {
namespace {

using Json = nlohmann::json;
using kubeapi::Text;
using simdjson::dom::element;
using Lines = std::vector<std::string>;
using Flags = std::map<std::string, std::string>;

constexpr const char* kCarryOver =
    "Put each line into the chart's values, or give it to helm with --set-json. Without the chart, the keys "
    "under config go into the file that --config names.";

std::string Value(const std::string& key, const Json& value) {
  return key + "=" + value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void Compare(const std::string& key, const Json& hamis, const Json& ours, Lines& values) {
  if (hamis != ours) values.push_back(Value(key, hamis));
}

std::string NameOf(element object) {
  return Text(object["metadata"]["namespace"]) + "/" + Text(object["metadata"]["name"]);
}

Finding Lost(const std::string& source, Lines values) {
  return {.severity = Severity::kProblem,
          .summary = "Cardroom lacks settings of HAMi's " + source,
          .items = std::move(values),
          .advice = kCarryOver};
}

absl::StatusOr<documents::Document> ListHamis(kubeapi::Client& api, const kubeapi::Resource& resource) {
  CARDROOM_ASSIGN(body, api.Get(resource.CollectionPath() +
                                "?labelSelector=app.kubernetes.io%2Fcomponent%3Dhami-scheduler"));
  return documents::Document::Parse(body);
}

// The device config. As in HAMi, a key that is missing has its type's zero.

Lines CompareDeviceConfig(element nvidia, const server::Config& config) {
  const hami::Options& ours = config.dialects.hami;
  Lines values;
  const auto text = [&](const char* key, const char* our_key, const std::string& our_value) {
    if (const std::string value = Text(nvidia[key]); !value.empty())
      Compare(our_key, value, our_value, values);
  };
  const auto number = [&](const char* key) {
    int64_t value = 0;
    return nvidia[key].get(value) ? 0 : value;
  };
  text("runtimeClassName", "config.admission.runtimeClassName", config.admission.runtime_class_name);
  text("resourceCountName", "config.hami.countResource", ours.count_resource);
  text("resourceMemoryName", "config.hami.memoryResource", ours.memory_resource);
  text("resourceMemoryPercentageName", "config.hami.memoryPercentageResource",
       ours.memory_percentage_resource);
  text("resourceCoreName", "config.hami.coresResource", ours.cores_resource);
  text("resourcePriorityName", "config.hami.priorityResource", ours.priority_resource);
  text("gpuCorePolicy", "config.hami.corePolicy", ours.core_policy);
  Compare("config.hami.defaultCards", number("defaultGPUNum"), ours.default_cards, values);
  Compare("config.hami.defaultMemoryMib", number("defaultMemory"), ours.default_memory_mib, values);
  Compare("config.hami.defaultCores", number("defaultCores"), ours.default_cores, values);
  Compare("config.hami.memoryFactor", std::max<int64_t>(number("memoryFactor"), 1), ours.memory_factor,
          values);
  bool overwrite = false;
  Compare("config.hami.overwriteEnv", !nvidia["overwriteEnv"].get(overwrite) && overwrite, ours.overwrite_env,
          values);
  return values;
}

// For one of HAMi's ConfigMaps that the server does not read. `used` is what it reads instead.
void CheckOtherDeviceConfig(element config_map, const hami::Options& ours, const hami::DeviceConfig& used,
                            std::vector<Finding>& findings) {
  const bool alike = hami::ReadDeviceConfig(config_map, ours).vendors == used.vendors;
  if (alike && (!used.excerpt.empty() || !used.warnings.empty())) return;
  findings.push_back({.severity = alike ? Severity::kWarning : Severity::kProblem,
                      .summary = "Cardroom does not read HAMi's device config " + NameOf(config_map) +
                                 (alike ? ", and would miss a change to its other vendors"
                                        : ", which has other names or templates for its other vendors"),
                      .items = {Value("config.hami.deviceConfig", NameOf(config_map))},
                      .advice = kCarryOver});
}

absl::Status CheckDeviceConfigs(kubeapi::Client& api, const server::Config& config,
                                std::vector<Finding>& findings) {
  const hami::Options& ours = config.dialects.hami;
  CARDROOM_ASSIGN(list, ListHamis(api, {"", "v1", "configmaps"}));
  CARDROOM_ASSIGN(used, server::FetchDeviceConfig(api, ours));
  Lines unreadable = used.warnings;
  for (const element config_map : ItemsOf(list.root()["items"])) {
    const bool is_used = NameOf(config_map) == ours.device_config;
    const auto devices = documents::Document::Parse(Text(config_map["data"][hami::kDeviceConfigKey]));
    if (!devices.ok()) {
      if (is_used) continue;
      unreadable.push_back(absl::StrCat("ConfigMap ", NameOf(config_map),
                                        ": device-config.yaml: ", devices.status().message()));
    } else if (devices->root().is_object()) {
      if (element nvidia; !devices->root()["nvidia"].get(nvidia))
        AddIfAny(findings, Lost("ConfigMap " + NameOf(config_map), CompareDeviceConfig(nvidia, config)));
      if (!is_used) CheckOtherDeviceConfig(config_map, ours, used, findings);
    }
  }
  AddIfAny(findings,
           {.severity = Severity::kProblem,
            .summary = "HAMi's device config cannot be read",
            .items = unreadable,
            .advice = "Mend it. Until then Cardroom may not know the names, templates and defaults that "
                      "HAMi's device plugins have."});
  return absl::OkStatus();
}

// The scheduler's flags.

// Reads --name=value and --name value. Of equal names the last counts.
Flags FlagsOf(element container) {
  Flags flags;
  std::string open;
  for (const char* list : {"command", "args"}) {
    for (const element item : ItemsOf(container[list])) {
      const std::string word = Text(element(item));
      if (word.starts_with("--")) {
        const size_t equals = word.find('=');
        flags[word.substr(0, equals)] = equals == std::string::npos ? "true" : word.substr(equals + 1);
        open = equals == std::string::npos ? word : "";
      } else if (const std::string name = std::exchange(open, ""); !name.empty() && !word.starts_with('-')) {
        flags[name] = word;
      }
    }
  }
  for (const element variable : ItemsOf(container["env"])) {
    if (Text(variable["name"]) == "HAMI_NODELOCK_EXPIRE")
      flags.emplace("--node-lock-timeout", Text(variable["value"]));
  }
  return flags;
}

std::string FlagOr(const Flags& flags, const std::string& name, const std::string& otherwise) {
  return flags.contains(name) ? flags.at(name) : otherwise;
}

Lines CompareFlags(const Flags& flags, const server::Config& config) {
  Lines values;
  if (const std::string name = FlagOr(flags, "--scheduler-name", ""); !name.empty()) {
    Compare("schedulerName", name, config.admission.scheduler_name, values);
  }
  if (bool force = true;
      absl::SimpleAtob(FlagOr(flags, "--force-overwrite-default-scheduler", "true"), &force)) {
    Compare("config.admission.overwriteDefaultScheduler", force, config.admission.overwrite_default_scheduler,
            values);
  }
  if (absl::Duration timeout; absl::ParseDuration(FlagOr(flags, "--node-lock-timeout", "5m"), &timeout) &&
                              timeout != config.dialects.hami.node_lock_timeout) {
    values.push_back(Value("config.hami.nodeLockTimeout", absl::FormatDuration(timeout)));
  }
  return values;
}

template <typename Policy>
void ComparePolicy(const char* key, const std::string& hamis, Policy ours, Lines& values) {
  // As for a pod's annotation, the other card policies spread.
  const bool packs = hamis.find("binpack") != std::string::npos;
  if (ours != (packs ? Policy::kBinpack : Policy::kSpread))
    values.push_back(Value(key, packs ? "binpack" : "spread"));
}

void CheckPolicies(const Flags& flags, const Settings& ours, const std::string& source,
                   std::vector<Finding>& findings) {
  const std::string cards = FlagOr(flags, "--gpu-scheduler-policy", "spread");
  Lines values;
  ComparePolicy("config.placement.nodePolicy", FlagOr(flags, "--node-scheduler-policy", "binpack"),
                ours.node_policy, values);
  ComparePolicy("config.placement.cardPolicy", cards, ours.card_policy, values);
  AddIfAny(findings, {.severity = Severity::kWarning,
                      .summary = "Cardroom places pods by other policies than HAMi's " + source,
                      .items = values,
                      .advice = absl::StrCat("Keep yours, or take HAMi's. ", kCarryOver)});
  if (cards == "binpack" || cards == "spread") return;
  findings.push_back(
      {.severity = Severity::kWarning,
       .summary = "Cardroom has no default like the card policy of HAMi's " + source,
       .items = {cards},
       .advice = "Give it to the pods that need it, in the annotation hami.io/gpu-scheduler-policy."});
}

// The nodes with HAMi's cards that Cardroom would use, although HAMi's `selector` (a=b,c=d) leaves them out.
absl::StatusOr<Lines> NodesOutside(kubeapi::Client& api, const std::string& selector,
                                   const std::vector<hami::Vendor>& vendors) {
  if (selector.empty()) return Lines();
  const std::map<std::string, std::string> wanted = absl::StrSplit(selector, absl::ByAnyChar(",="));
  std::set<std::string> names;
  CARDROOM_RETURN_IF_ERROR(
      ForEach(api, {.versions = {"v1"}, .plural = "nodes", .kind = "Node"}, [&](element node) {
        const auto metadata = node["metadata"];
        const auto has = [&](const auto& label) {
          return Text(metadata["labels"][label.first]) == label.second;
        };
        const auto registers = [&](const std::string& key) {
          return !Text(metadata["annotations"][key]).empty();
        };
        if ((!registers("hami.io/node-nvidia-register") &&
             std::ranges::none_of(vendors, registers, &hami::Vendor::registration)) ||
            Text(metadata["labels"]["cardroom.io/dialect"]) == "none" || std::ranges::all_of(wanted, has)) {
          return;
        }
        names.insert(Text(metadata["name"]));
      }));
  return Lines(names.begin(), names.end());
}

absl::Status CheckSchedulers(kubeapi::Client& api, const server::Config& config,
                             std::vector<Finding>& findings) {
  CARDROOM_ASSIGN(list, ListHamis(api, {"apps", "v1", "deployments"}));
  for (const element deployment : ItemsOf(list.root()["items"])) {
    for (const element container : ItemsOf(deployment["spec"]["template"]["spec"]["containers"])) {
      if (Text(container["name"]) != "vgpu-scheduler-extender") continue;
      const Flags flags = FlagsOf(container);
      const std::string source = "Deployment " + NameOf(deployment);
      AddIfAny(findings, Lost(source, CompareFlags(flags, config)));
      CheckPolicies(flags, config.settings, source, findings);
      CARDROOM_ASSIGN(
          nodes, NodesOutside(api, FlagOr(flags, "--node-label-selector", ""), config.dialects.hami.vendors));
      AddIfAny(findings, {.severity = Severity::kProblem,
                          .summary = "Cardroom would use nodes that the node selector of HAMi's " + source +
                                     " leaves out",
                          .items = nodes,
                          .advice = "Label them cardroom.io/dialect=none."});
    }
  }
  return absl::OkStatus();
}

// The webhooks.

// The matchExpressions that a webhook's selectors come to, but for those that the chart or AKS adds anyway.
struct Selectors {
  std::set<Json> namespaces;
  std::set<Json> pods;
};

std::set<Json> ExpressionsOf(const kubeapi::MaybeElement& selector) {
  std::set<Json> expressions;
  if (simdjson::dom::object labels; !selector["matchLabels"].get(labels)) {
    for (const auto [key, value] : labels) {
      expressions.insert(
          Json{{"key", key}, {"operator", "In"}, {"values", Json::array({Text(labels[key])})}});
    }
  }
  for (const element item : ItemsOf(selector["matchExpressions"])) {
    const std::string key = Text(item["key"]);
    if (key == "kubernetes.azure.com/managedby" || key == "control-plane") continue;
    std::set<std::string> values;
    for (const element value : ItemsOf(item["values"])) values.insert(Text(element(value)));
    Json expression = {{"key", key}, {"operator", Text(item["operator"])}};
    if (!values.empty()) expression["values"] = values;
    expressions.insert(std::move(expression));
  }
  for (const char* key : {"hami.io/webhook", "cardroom.io/webhook"}) {
    expressions.erase(Json{{"key", key}, {"operator", "NotIn"}, {"values", Json::array({"ignore"})}});
  }
  return expressions;
}

struct Webhooks {
  std::map<std::string, Selectors> hamis;  // By the name of the configuration.
  Selectors ours;
  std::optional<NamespacedName> our_config;  // The ConfigMap of the release that our webhook belongs to.
};

absl::StatusOr<Webhooks> ReadWebhooks(kubeapi::Client& api) {
  Webhooks found;
  CARDROOM_RETURN_IF_ERROR(ForEach(api, MutatingWebhooks(), [&](element configuration) {
    for (const element webhook : ItemsOf(configuration["webhooks"])) {
      const std::string name = Text(webhook["name"]);
      const Selectors selectors{ExpressionsOf(webhook["namespaceSelector"]),
                                ExpressionsOf(webhook["objectSelector"])};
      if (name == "vgpu.hami.io") found.hamis[Text(configuration["metadata"]["name"])] = selectors;
      if (name != "pods.cardroom.io") continue;
      found.ours = selectors;
      const auto service = webhook["clientConfig"]["service"];
      if (const std::string own = Text(service["name"]); own.ends_with("-webhook")) {
        found.our_config = {Text(service["namespace"]), own.substr(0, own.rfind('-')) + "-server"};
      }
    }
  }));
  return found;
}

Lines CompareSelectors(const Selectors& hamis, const Selectors& ours) {
  Lines values;
  const auto compare = [&](const char* key, std::set<Json> wanted, const std::set<Json>& given) {
    if (std::ranges::all_of(wanted, [&](const Json& one) { return given.contains(one); })) return;
    wanted.insert(given.begin(), given.end());
    values.push_back(Value(key, wanted));
  };
  compare("webhook.namespaceExpressions", hamis.namespaces, ours.namespaces);
  compare("webhook.podExpressions", hamis.pods, ours.pods);
  return values;
}

// `otherwise` if there is none that this program can read.
absl::StatusOr<server::Config> InstalledConfig(kubeapi::Client& api,
                                               const std::optional<NamespacedName>& name,
                                               const server::Config& otherwise) {
  if (!name) return otherwise;
  const absl::StatusOr<std::string> body =
      api.Get(kubeapi::Resource{"", "v1", "configmaps"}.ObjectPath(name->ns, name->name));
  if (absl::IsNotFound(body.status())) return otherwise;
  CARDROOM_RETURN_IF_ERROR(body.status());
  CARDROOM_ASSIGN(config_map, documents::Document::Parse(*body));
  return server::ParseConfig(Text(config_map.root()["data"]["config.yaml"])).value_or(otherwise);
}

}  // namespace

Findings CheckHamiSettings(kubeapi::Client& api, const Options& options, const server::Config& config) {
  CARDROOM_ASSIGN(webhooks, ReadWebhooks(api));
  CARDROOM_ASSIGN(ours,
                  InstalledConfig(api, options.config.empty() ? webhooks.our_config : std::nullopt, config));
  std::vector<Finding> findings;
  CARDROOM_RETURN_IF_ERROR(CheckDeviceConfigs(api, ours, findings));
  CARDROOM_RETURN_IF_ERROR(CheckSchedulers(api, ours, findings));
  for (const auto& [name, selectors] : webhooks.hamis) {
    AddIfAny(findings, Lost("webhook " + name, CompareSelectors(selectors, webhooks.ours)));
  }
  return findings;
}

}  // namespace cardroom::doctor
