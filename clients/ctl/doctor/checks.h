// Internal: the checks, and what they share.
#pragma once

#include <simdjson.h>

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "adapters/dialects/hami/device_config.h"
#include "adapters/kube/converter.h"
#include "adapters/kubeapi/list.h"
#include "clients/ctl/doctor/doctor.h"
#include "server/config/config.h"

namespace cardroom::client {
class Client;
}

namespace cardroom::doctor {

// A check's findings, without their `check`. None means that all is well.
using Findings = absl::StatusOr<std::vector<Finding>>;

// Appends `finding` if it has items.
void AddIfAny(std::vector<Finding>& findings, Finding finding);

// Calls `visit` for each object. If the list is begun again, it sees some twice.
absl::Status ForEach(kubeapi::Client& api, const kubeapi::Source& source,
                     const std::function<void(simdjson::dom::element)>& visit);

kubeapi::Source MutatingWebhooks();

// None if `field` is missing or no array.
std::vector<simdjson::dom::element> ItemsOf(const simdjson::simdjson_result<simdjson::dom::element>& field);

// A ConfigMap or a Secret.
struct Mounted {
  bool secret = false;
  std::string ns;
  std::string name;

  auto operator<=>(const Mounted&) const = default;
};

// What the pods that have not ended say. Objects are "namespace/name".
struct PodSurvey {
  std::set<std::string> hami_schedulers;  // Pods.
  std::set<Mounted> volcano_configs;      // What Volcano's schedulers mount.
  std::set<Mounted> koordinator_configs;  // The same for koord-scheduler.
  std::map<std::string, std::set<std::string>> gpu_pods_by_scheduler;
  // By scheduler: for each of its GPU pods, the extended resources that it asks for.
  std::map<std::string, std::set<std::set<std::string>>> resources_by_scheduler;
  // By pod, bound or not: why Cardroom would refuse it.
  std::map<std::string, std::string> unsupported;
  std::map<std::string, std::string> invalid;
};

absl::StatusOr<PodSurvey> SurveyPods(kubeapi::Client& api, const kube::Converter& converter);

Findings CheckRights(kubeapi::Client& api, const Options& options, const std::string& lease_namespace,
                     const server::Config& config, const kube::Converter& converter,
                     const hami::DeviceConfig& devices);
Findings CheckAllocators(kubeapi::Client& api, const PodSurvey& pods, const server::Config& config);
Findings CheckWebhooks(kubeapi::Client& api);
// Compares with the installed chart's config, unless `config` was given as a file.
Findings CheckHamiSettings(kubeapi::Client& api, const Options& options, const server::Config& config);
Findings CheckPods(const PodSurvey& pods);
Findings CheckCards(const client::Client& server, std::vector<std::string> load_warnings);
Findings CheckBacklog(const client::Client& server);

}  // namespace cardroom::doctor
