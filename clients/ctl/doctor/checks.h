// Internal: the checks, and what they share.
#pragma once

#include <simdjson.h>

#include <functional>
#include <map>
#include <optional>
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

inline constexpr std::string_view kQuotaPlural = "elasticquotas";  // Of both kinds that make teams.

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

// Calls `visit` for each of its entries that is YAML, with a name such as "ConfigMap ns/name: key".
absl::Status ForEachConfig(kubeapi::Client& api, const Mounted& mount,
                           const std::function<void(const std::string&, simdjson::dom::element)>& visit);

// What the pods that have not ended say. Objects are "namespace/name".
struct PodSurvey {
  std::set<std::string> hami_schedulers;  // Pods.
  std::set<Mounted> volcano_configs;      // What Volcano's schedulers mount.
  std::set<Mounted> koordinator_configs;  // The same for koord-scheduler.
  // What kube-schedulers and koord-schedulers mount, and whether one has the gate DRAExtendedResource on.
  std::map<Mounted, bool> profile_configs;
  std::map<std::string, std::set<std::string>> gpu_pods_by_scheduler;
  // Those with resource claims, and whether each is bound.
  std::map<std::string, std::map<std::string, bool>> claiming_pods_by_scheduler;
  std::set<std::string> class_resources;  // What pending pods ask for by the name of a DeviceClass.
  // By scheduler: for each of its GPU pods, the extended resources that it asks for.
  std::map<std::string, std::set<std::set<std::string>>> resources_by_scheduler;
  // By pod, bound or not: why Cardroom would refuse it.
  std::map<std::string, std::string> unsupported;
  std::map<std::string, std::string> invalid;
};

absl::StatusOr<PodSurvey> SurveyPods(kubeapi::Client& api, const kube::Converter& converter);

absl::StatusOr<bool> IsServed(kubeapi::Client& api, const kubeapi::Source& source);

// Whether Cardroom allocates what a device plugin advertises under this name.
inline bool IsServedResource(const kube::Converter& converter, std::string_view name) {
  const kube::ResourceRole role = converter.RoleOf(name);
  return role.owners != 0 || role.counted;
}

// `given` if that came from a file, or if no installed release can be read. Otherwise the release's.
absl::StatusOr<server::Config> ServersConfig(kubeapi::Client& api, const Options& options,
                                             const server::Config& given);

// What the schedulers that call Cardroom do about resource claims.
struct ProfileSurvey {
  std::set<std::string> scheduler_names;
  std::vector<Finding> findings;
};

// `classes` has the name of the DeviceClass that stands for each extended resource.
absl::StatusOr<ProfileSurvey> SurveyProfiles(kubeapi::Client& api, const PodSurvey& pods,
                                             const kube::Converter& converter, bool serving,
                                             const std::map<std::string, std::string>& classes);

// Unset for a cluster that does not use Dynamic Resource Allocation. `config` is the server's.
std::optional<Findings> CheckDra(kubeapi::Client& api, const Options& options, const server::Config& config,
                                 const absl::StatusOr<PodSurvey>& pods);
Findings CheckRights(kubeapi::Client& api, const Options& options, const std::string& lease_namespace,
                     const server::Config& config, const kube::Converter& converter,
                     const hami::DeviceConfig& devices);
Findings CheckAllocators(kubeapi::Client& api, const PodSurvey& pods, const server::Config& config);
Findings CheckWebhooks(kubeapi::Client& api);
// Compares with the installed chart's config, unless `config` was given as a file.
Findings CheckHamiSettings(kubeapi::Client& api, const Options& options, const server::Config& config);
Findings CheckPods(const PodSurvey& pods);
// Takes the warnings that it reports out of `load_warnings`.
Findings CheckTeams(kubeapi::Client& api, const kube::Converter& converter, const client::Client& server,
                    std::vector<std::string>& load_warnings);
Findings CheckCards(const client::Client& server, std::vector<std::string> load_warnings);
Findings CheckBacklog(const client::Client& server);

}  // namespace cardroom::doctor
