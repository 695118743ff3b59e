// What the cluster's pods ask for, and which of them are schedulers.
#include "adapters/documents/snapshot.h"
#include "adapters/kubeapi/json.h"
#include "clients/ctl/doctor/checks.h"
#include "core/base/status.h"

namespace cardroom::doctor {
namespace {

using kubeapi::Text;
using simdjson::dom::element;

// By the labels that their own charts give them.
void NoteScheduler(element pod, const std::string& key, PodSurvey& survey) {
  const auto labels = pod["metadata"]["labels"];
  if (Text(labels["app.kubernetes.io/component"]) == "hami-scheduler") survey.hami_schedulers.insert(key);
  const bool volcano = Text(labels["app"]) == "volcano-scheduler";
  if (!volcano && Text(labels["koord-app"]) != "koord-scheduler") return;
  for (const element volume : ItemsOf(pod["spec"]["volumes"])) {
    const std::string secret = Text(volume["secret"]["secretName"]);
    const std::string name = secret.empty() ? Text(volume["configMap"]["name"]) : secret;
    if (name.empty()) continue;
    (volcano ? survey.volcano_configs : survey.koordinator_configs)
        .insert({.secret = !secret.empty(), .ns = Text(pod["metadata"]["namespace"]), .name = name});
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
    std::set<std::string> resources = ExtendedResourcesOf(pod);
    if (resources.empty()) return;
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
