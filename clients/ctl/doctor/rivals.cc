// What else hands out cards, or routes GPU pods.
#include <algorithm>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adapters/kubeapi/json.h"
#include "clients/ctl/doctor/checks.h"
#include "core/base/status.h"

namespace cardroom::doctor {
namespace {

using kubeapi::Text;
using simdjson::dom::element;

bool VolcanoAllocates(element config) {
  for (const element tier : ItemsOf(config["tiers"])) {
    for (const element plugin : ItemsOf(tier["plugins"])) {
      for (const char* key :
           {"deviceshare.VGPUEnable", "deviceshare.GPUSharingEnable", "deviceshare.GPUNumberEnable"}) {
        if (bool enabled = false; !plugin["arguments"][key].get(enabled) && enabled) return true;
      }
    }
  }
  return false;
}

bool KoordinatorAllocates(element config) {
  for (const element profile : ItemsOf(config["profiles"])) {
    for (const char* point : {"reserve", "multiPoint"}) {
      for (const element plugin : ItemsOf(profile["plugins"][point]["enabled"])) {
        if (Text(plugin["name"]) == "DeviceShare") return true;
      }
    }
  }
  return false;
}

// The entries that pass `test`.
absl::StatusOr<std::vector<std::string>> ConfigsThat(kubeapi::Client& api, const std::set<Mounted>& mounts,
                                                     absl::FunctionRef<bool(element)> test) {
  std::vector<std::string> found;
  for (const Mounted& mount : mounts) {
    CARDROOM_RETURN_IF_ERROR(ForEachConfig(api, mount, [&](const std::string& name, element config) {
      if (test(config)) found.push_back(name);
    }));
  }
  return found;
}

// The resources for which the config has its scheduler call the shim. None if that is called for every pod,
// or never.
std::set<std::string> ManagedResourcesOf(element config) {
  std::set<std::string> names;
  for (const element tier : ItemsOf(config["tiers"])) {
    for (const element plugin : ItemsOf(tier["plugins"])) {
      if (!Text(plugin["arguments"]["extender.urlPrefix"]).ends_with("/volcano")) continue;
      for (const element name : ItemsOf(plugin["arguments"]["extender.managedResources"]))
        names.insert(Text(element(name)));
    }
  }
  for (const element extender : ItemsOf(config["extenders"])) {
    if (!Text(extender["urlPrefix"]).ends_with("/extender")) continue;
    for (const element resource : ItemsOf(extender["managedResources"])) names.insert(Text(resource["name"]));
  }
  return names;
}

// Appends the configs under which some GPU pods of these schedulers never reach Cardroom, each with their
// resources.
absl::Status FindUnsent(kubeapi::Client& api, const PodSurvey& pods, const std::set<Mounted>& mounts,
                        const std::vector<std::string>& schedulers, std::vector<std::string>& lines) {
  std::vector<std::string> missing;  // Beside the configs that are found.
  const auto misses_some = [&](element config) {
    const std::set<std::string> managed = ManagedResourcesOf(config);
    std::set<std::string> names;
    for (const auto& [scheduler, requests] : pods.resources_by_scheduler) {
      if (managed.empty() || std::ranges::count(schedulers, scheduler) == 0) continue;
      for (const std::set<std::string>& asked : requests) {
        if (std::ranges::none_of(asked, [&](const std::string& name) { return managed.contains(name); }))
          names.insert(absl::StrJoin(asked, " with "));
      }
    }
    if (!names.empty()) missing.push_back(absl::StrJoin(names, ", "));
    return !names.empty();
  };
  CARDROOM_ASSIGN(configs, ConfigsThat(api, mounts, misses_some));
  for (size_t i = 0; i < configs.size(); ++i) lines.push_back(configs[i] + ": " + missing[i]);
  return absl::OkStatus();
}

// With `ours` unknown, any second scheduler is one too many.
std::vector<std::string> OtherSchedulers(const PodSurvey& pods, const std::string& ours) {
  std::vector<std::string> lines;
  if (ours.empty() && pods.gpu_pods_by_scheduler.size() < 2) return lines;
  for (const auto& [scheduler, names] : pods.gpu_pods_by_scheduler) {
    if (scheduler == ours) continue;
    lines.push_back(absl::StrCat(scheduler, ": ", *names.begin(),
                                 names.size() > 1 ? absl::StrCat(" and ", names.size() - 1, " more") : ""));
  }
  return lines;
}

}  // namespace

Findings CheckAllocators(kubeapi::Client& api, const PodSurvey& pods, const server::Config& config) {
  CARDROOM_ASSIGN(volcano, ConfigsThat(api, pods.volcano_configs, VolcanoAllocates));
  CARDROOM_ASSIGN(koordinator, ConfigsThat(api, pods.koordinator_configs, KoordinatorAllocates));
  const kube::Options& names = config.dialects.kube;
  std::vector<std::string> unsent;
  CARDROOM_RETURN_IF_ERROR(FindUnsent(api, pods, pods.volcano_configs, names.volcano_schedulers, unsent));
  CARDROOM_RETURN_IF_ERROR(FindUnsent(api, pods, pods.koordinator_configs, names.koord_schedulers, unsent));
  const std::string& ours = config.admission.scheduler_name;
  std::vector<Finding> findings;
  AddIfAny(findings,
           {.severity = Severity::kProblem,
            .summary = "HAMi's scheduler is running",
            .items = {pods.hami_schedulers.begin(), pods.hami_schedulers.end()},
            .advice = "Scale it to zero, and keep its device plugin. Two allocators can give the same "
                      "room away twice."});
  AddIfAny(findings, {.severity = Severity::kProblem,
                      .summary = "Volcano's deviceshare plugin hands out cards",
                      .items = volcano,
                      .advice = "Put the extender in its place, as docs/volcano.md says."});
  AddIfAny(findings,
           {.severity = Severity::kProblem,
            .summary = "koord-scheduler's DeviceShare plugin hands out cards",
            .items = koordinator,
            .advice = "Put the extender in its place, as docs/koordinator.md says. It is safe only in a "
                      "second scheduler with nodes of its own."});
  AddIfAny(findings,
           {.severity = Severity::kProblem,
            .summary = "A scheduler does not ask Cardroom about devices that its pods use",
            .items = unsent,
            .advice = "Add the devices' names to the extender's managedResources. Until then those pods "
                      "are bound without an allocation, and can take room that Cardroom holds."});
  AddIfAny(
      findings,
      {.severity = Severity::kWarning,
       .summary =
           ours.empty() ? "GPU pods name several schedulers" : "GPU pods name another scheduler than " + ours,
       .items = OtherSchedulers(pods, ours),
       .advice = "Send all new GPU pods to the scheduler that asks Cardroom. Another one can take room that "
                 "Cardroom holds, and a pending pod must be created again to change its scheduler."});
  return findings;
}

Findings CheckWebhooks(kubeapi::Client& api) {
  std::set<std::string> names;
  bool blocks = false;
  CARDROOM_RETURN_IF_ERROR(ForEach(api, MutatingWebhooks(), [&](element configuration) {
    for (const element webhook : ItemsOf(configuration["webhooks"])) {
      if (!Text(webhook["name"]).ends_with(".hami.io")) continue;
      names.insert(Text(configuration["metadata"]["name"]));
      blocks = blocks || Text(webhook["failurePolicy"]) == "Fail";
    }
  }));
  std::vector<Finding> findings;
  AddIfAny(findings, {.severity = blocks ? Severity::kProblem : Severity::kWarning,
                      .summary = "HAMi's webhook is registered",
                      .items = {names.begin(), names.end()},
                      .advice = absl::StrCat(
                          "It routes GPU pods to HAMi's scheduler while that runs, and then ",
                          blocks ? "refuses every new pod" : "fails for every new pod",
                          ". Remove it with HAMi's value scheduler.admissionWebhook.enabled=false.")});
  return findings;
}

}  // namespace cardroom::doctor
