// What the cluster's pods ask for, and which of them are schedulers.
#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "adapters/documents/snapshot.h"
#include "adapters/kubeapi/json.h"
#include "clients/ctl/doctor/checks.h"
#include "core/base/status.h"

namespace cardroom::doctor {
namespace {

using kubeapi::Text;
using simdjson::dom::element;

// "kube-scheduler" and "v1.34.3", of "registry.k8s.io/kube-scheduler:v1.34.3@sha256:...".
std::pair<std::string, std::string> ImageOf(element container) {
  std::string image = Text(container["image"]);
  image = image.substr(0, image.find('@'));
  return absl::StrSplit(image.substr(image.rfind('/') + 1), ':');
}

bool RunsKubeScheduler(element container) {
  return ImageOf(container).first == "kube-scheduler" || Text(container["name"]) == "kube-scheduler";
}

// By its last flag that names the gate. Without one, kube-scheduler has it on from 1.36.
bool HasExtendedResourceGate(element container) {
  constexpr std::string_view kGate = "DRAExtendedResource=";
  std::string words;
  for (const char* list : {"command", "args"}) {
    for (const element word : ItemsOf(container[list])) words += Text(element(word)) + " ";
  }
  if (const size_t at = words.rfind(kGate); at != std::string::npos) {
    return words.find_first_of("tT1", at + kGate.size()) == at + kGate.size();
  }
  const std::vector<std::string> version = absl::StrSplit(ImageOf(container).second, '.');
  int minor = 0;
  return RunsKubeScheduler(container) && version.size() > 1 && absl::SimpleAtoi(version[1], &minor) &&
         minor >= 36;
}

std::vector<Mounted> MountsOf(element pod) {
  std::vector<Mounted> mounts;
  for (const element volume : ItemsOf(pod["spec"]["volumes"])) {
    const std::string secret = Text(volume["secret"]["secretName"]);
    const std::string name = secret.empty() ? Text(volume["configMap"]["name"]) : secret;
    if (name.empty()) continue;
    mounts.push_back({.secret = !secret.empty(), .ns = Text(pod["metadata"]["namespace"]), .name = name});
  }
  return mounts;
}

// By the labels that their own charts give them, and kube-scheduler by its container.
void NoteScheduler(element pod, const std::string& key, PodSurvey& survey) {
  const auto labels = pod["metadata"]["labels"];
  if (Text(labels["app.kubernetes.io/component"]) == "hami-scheduler") survey.hami_schedulers.insert(key);
  const bool volcano = Text(labels["app"]) == "volcano-scheduler";
  const bool koordinator = Text(labels["koord-app"]) == "koord-scheduler";
  const std::vector<element> containers = ItemsOf(pod["spec"]["containers"]);
  if (!volcano && !koordinator && std::ranges::none_of(containers, RunsKubeScheduler)) return;
  for (const Mounted& mount : MountsOf(pod)) {
    if (volcano) {
      survey.volcano_configs.insert(mount);
    } else if (koordinator || !mount.secret) {  // The Secrets of a kube-scheduler's pod are its keys.
      if (koordinator) survey.koordinator_configs.insert(mount);
      survey.profile_configs[mount] |= std::ranges::any_of(containers, HasExtendedResourceGate);
    }
  }
}

// The API server stores an extended resource only with a limit.
std::set<std::string> ExtendedResourcesOf(element pod) {
  std::set<std::string> names;
  for (const char* list : {"initContainers", "containers"}) {
    for (const element container : ItemsOf(pod["spec"][list])) {
      simdjson::dom::object limits;
      if (container["resources"]["limits"].get(limits)) continue;
      for (const auto [name, amount] : limits) {
        if (name.find('/') != std::string_view::npos) names.emplace(name);
      }
    }
  }
  return names;
}

std::vector<std::string> ReasonLines(const std::map<std::string, std::string>& reasons) {
  std::vector<std::string> lines;
  lines.reserve(reasons.size());
  for (const auto& [pod, reason] : reasons) lines.push_back(pod + ": " + reason);
  return lines;
}

}  // namespace

absl::StatusOr<PodSurvey> SurveyPods(kubeapi::Client& api, const kube::Converter& converter) {
  const kubeapi::Source pods{.versions = {"v1"},
                             .plural = "pods",
                             .kind = "Pod",
                             .field_selector = "status.phase!=Succeeded,status.phase!=Failed"};
  const kube::Converter judge =
      converter.ForRequests();  // A bound pod is judged as its replacement would be.
  PodSurvey survey;
  CARDROOM_RETURN_IF_ERROR(ForEach(api, pods, [&](element pod) {
    const std::string key = Text(pod["metadata"]["namespace"]) + "/" + Text(pod["metadata"]["name"]);
    NoteScheduler(pod, key, survey);
    if (!ItemsOf(pod["spec"]["resourceClaims"]).empty()) {
      survey.claiming_pods_by_scheduler[Text(pod["spec"]["schedulerName"])][key] =
          !Text(pod["spec"]["nodeName"]).empty();
    }
    std::set<std::string> resources = ExtendedResourcesOf(pod);
    if (resources.empty()) return;
    for (const std::string& name : resources) {
      if (name.starts_with(kube::kClassResourcePrefix) && Text(pod["spec"]["nodeName"]).empty())
        survey.class_resources.insert(name);
    }
    const auto pending = std::get<Pod>(judge.Convert({.root = pod, .kind = "Pod"}).value).pending;
    if (!pending->unsupported.empty()) {
      survey.unsupported[key] = pending->unsupported;
    } else if (!pending->invalid.empty()) {
      survey.invalid[key] = pending->invalid;
    } else if (!pending->gpu.empty()) {
      survey.gpu_pods_by_scheduler[pending->scheduler_name].insert(key);
      survey.resources_by_scheduler[pending->scheduler_name].insert(std::move(resources));
    }
  }));
  return survey;
}

Findings CheckPods(const PodSurvey& pods) {
  std::vector<Finding> findings;
  AddIfAny(
      findings,
      {.severity = Severity::kWarning,
       .summary = "Pods need devices that Cardroom does not allocate",
       .items = ReasonLines(pods.unsupported),
       .advice = "Those that run go on running. Leave new ones to another scheduler, on nodes of their own "
                 "with the label cardroom.io/dialect=none."});
  AddIfAny(findings,
           {.severity = Severity::kWarning,
            .summary = "Pods have a malformed GPU request",
            .items = ReasonLines(pods.invalid),
            .advice = "Mend their templates. Cardroom places no such pod, and its webhook refuses them."});
  return findings;
}

}  // namespace cardroom::doctor
