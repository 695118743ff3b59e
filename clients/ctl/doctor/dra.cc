// Whether a cluster that uses Dynamic Resource Allocation is set up for what the server does about it.
#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adapters/documents/snapshot.h"
#include "adapters/kubeapi/json.h"
#include "clients/ctl/doctor/checks.h"
#include "core/base/status.h"
#include "core/cluster/device_store.h"

namespace cardroom::doctor {
namespace {

using kubeapi::Text;
using simdjson::dom::element;

constexpr std::string_view kHamiDriver = "hami-core-gpu.project-hami.io";

kubeapi::Source DraSource(const char* plural, const char* kind) {
  return {.group = std::string(kube::kDraApi), .versions = {"v1"}, .plural = plural, .kind = kind};
}

// For a part of the check that the caller may not read, and without which the rest is still of use.
Finding Unchecked(const char* summary, const absl::Status& refusal) {
  return {.severity = Severity::kWarning,
          .summary = summary,
          .items = {std::string(refusal.message())},
          .advice = "Run this as someone who may read that."};
}

// What drivers have published.

struct Published {
  std::map<std::string, DeviceSlice> slices;  // By name.
  std::map<std::string, DeviceClass> classes;
};

template <typename T>
absl::Status ReadAll(kubeapi::Client& api, const kube::Converter& converter, const kubeapi::Source& source,
                     std::map<std::string, T>& found) {
  const absl::Status status = ForEach(api, source, [&](element root) {
    const kube::Value value = converter.Convert({.root = root, .kind = source.kind}).value;
    if (const T* object = std::get_if<T>(std::get_if<DeviceObject>(&value))) found[object->name] = *object;
  });
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

absl::StatusOr<Published> ReadPublished(kubeapi::Client& api, const kube::Converter& converter) {
  Published found;
  CARDROOM_RETURN_IF_ERROR(
      ReadAll(api, converter, DraSource("resourceslices", "ResourceSlice"), found.slices));
  CARDROOM_RETURN_IF_ERROR(ReadAll(api, converter, DraSource("deviceclasses", "DeviceClass"), found.classes));
  return found;
}

std::vector<std::string> UnusablePools(const Published& published) {
  std::map<std::string, std::vector<const DeviceSlice*>> current;
  for (const auto& [name, slice] : published.slices) {
    std::vector<const DeviceSlice*>& slices = current[PoolOf(slice)];
    if (!slices.empty() && slices[0]->generation < slice.generation) slices.clear();
    if (slices.empty() || slices[0]->generation == slice.generation) slices.push_back(&slice);
  }
  std::vector<std::string> lines;
  for (const auto& [pool, slices] : current) {
    if (std::ssize(slices) != slices[0]->slice_count) {
      lines.push_back(absl::StrCat(pool, ": ", slices.size(), " of ", slices[0]->slice_count,
                                   " slices in generation ", slices[0]->generation));
    }
    for (const DeviceSlice* slice : slices) {
      if (!slice->problem.empty()) lines.push_back(absl::StrCat(pool, ": ", slice->problem));
    }
  }
  return lines;
}

void CheckPublished(const Published& published, bool serving, std::vector<Finding>& findings) {
  std::set<std::string> card_drivers;
  for (const auto& [name, slice] : published.slices) {
    if (slice.cards && !serving) card_drivers.insert(slice.driver);
  }
  AddIfAny(findings,
           {.severity = Severity::kWarning,
            .summary = "Drivers publish cards for resource claims, which Cardroom does not serve",
            .items = {card_drivers.begin(), card_drivers.end()},
            .advice = "Nobody is evicted for those cards until you set the chart's dra.enabled. If the "
                      "server has kubernetes.dra, give its --config."});
  AddIfAny(findings, {.severity = Severity::kWarning,
                      .summary = "Pools of devices are incomplete or malformed",
                      .items = UnusablePools(published),
                      .advice = "Check their driver. Until then Cardroom gives out none of their devices."});
  std::vector<std::string> refused;
  for (const auto& [name, device_class] : published.classes) {
    if (!device_class.problem.empty()) refused.push_back(absl::StrCat(name, ": ", device_class.problem));
  }
  AddIfAny(
      findings,
      {.severity = Severity::kWarning,
       .summary = "Cardroom refuses the claims of some DeviceClasses",
       .items = refused,
       .advice =
           "Rewrite their selectors as docs/selectors.md allows, or leave their pods to another scheduler."});
}

// Cards that are offered twice.

// By node and driver: the UUIDs of the cards, as far as they have any.
using CardsByNode = std::map<std::string, std::map<std::string, std::set<std::string>>>;

CardsByNode CardsOf(const Published& published) {
  CardsByNode cards;
  for (const auto& [name, slice] : published.slices) {
    if (!slice.cards) continue;
    for (const PublishedDevice& device : slice.devices) {
      std::set<std::string>& uuids = cards[device.node][slice.driver];
      for (const DeviceAttribute& attribute : device.attributes) {
        const std::string* text = std::get_if<std::string>(&attribute.value);
        if (text == nullptr || text->empty()) continue;
        if (attribute.name == "uuid" || attribute.name == "parentUUID") uuids.insert(*text);
      }
    }
  }
  return cards;
}

// The annotations in which the device plugins of HAMi and Volcano list their cards.
std::string RegistrationsOf(element node) {
  std::string text;
  simdjson::dom::object annotations;
  if (node["metadata"]["annotations"].get(annotations)) return text;
  for (const auto [key, value] : annotations) {
    if (key.find("/node-") != std::string_view::npos && key.find("register") != std::string_view::npos) {
      text += Text(annotations[key]);
    }
  }
  return text;
}

// The resources of the driver's vendor that the node advertises.
std::vector<std::string> AdvertisedBeside(element node, const std::string& driver,
                                          const kube::Converter& converter) {
  const std::string domains = driver == kHamiDriver ? ".nvidia.com" : "." + driver;
  std::vector<std::string> names;
  simdjson::dom::object allocatable;
  if (node["status"]["allocatable"].get(allocatable)) return names;
  for (const auto [name, amount] : allocatable) {
    if (IsServedResource(converter, name) && Text(allocatable[name]) != "0" &&
        domains.ends_with("." + std::string(name.substr(0, name.find('/'))))) {
      names.emplace_back(name);
    }
  }
  return names;
}

absl::Status CheckDoubleOffers(kubeapi::Client& api, const Published& published,
                               const kube::Converter& converter, std::vector<Finding>& findings) {
  const CardsByNode cards = CardsOf(published);
  if (cards.empty()) return absl::OkStatus();
  std::set<std::string> certain;
  std::set<std::string> possible;
  const auto note = [&](element node) {
    const auto found = cards.find(Text(node["metadata"]["name"]));
    if (found == cards.end()) return;
    const std::string registered = RegistrationsOf(node);
    for (const auto& [driver, uuids] : found->second) {
      const std::string about = absl::StrCat(found->first, ": ", driver, " and ");
      const auto twice = std::ranges::find_if(
          uuids, [&](const std::string& uuid) { return absl::StrContains(registered, uuid); });
      if (twice != uuids.end()) {
        certain.insert(about + "a device plugin both have " + *twice);
      } else if (registered.empty() || uuids.empty()) {
        const std::vector<std::string> names = AdvertisedBeside(node, driver, converter);
        if (!names.empty()) possible.insert(about + absl::StrJoin(names, ", "));
      }
    }
  };
  CARDROOM_RETURN_IF_ERROR(ForEach(api, {.versions = {"v1"}, .plural = "nodes", .kind = "Node"}, note));
  const std::string advice =
      "Give each card to only one of the two. Each is counted apart, so a card that both have is given out "
      "twice.";
  AddIfAny(findings, {.severity = Severity::kProblem,
                      .summary = "Nodes offer the same cards through a DRA driver and a device plugin",
                      .items = {certain.begin(), certain.end()},
                      .advice = advice});
  AddIfAny(findings, {.severity = Severity::kWarning,
                      .summary = "Nodes offer one vendor's cards through a DRA driver and a device plugin",
                      .items = {possible.begin(), possible.end()},
                      .advice = advice});
  return absl::OkStatus();
}

// The API server's feature gates.

struct Gate {
  const char* name;
  const char* loss;
};

constexpr std::array kDraGates = {
    Gate{"DRAAdminAccess", "a claim with admin access takes its devices"},
    Gate{"DRAConsumableCapacity", "a share becomes a whole device"},
    Gate{"DRADeviceTaints", "tainted devices are given out"},
    Gate{"DRAExtendedResource", "no DeviceClass stands for an extended resource"},
    Gate{"DRAPartitionableDevices", "partitions that overlap are given out at once"},
    Gate{"DRAPrioritizedList", "firstAvailable is refused"},
};

// A gate that the metrics do not name has been removed, and so is on.
bool IsOff(const std::string& metrics, const Gate& gate) {
  const size_t start = metrics.find(absl::StrCat("\nkubernetes_feature_enabled{name=\"", gate.name, "\""));
  if (start == std::string::npos) return false;
  return metrics.substr(start, metrics.find('\n', start + 1) - start).ends_with(" 0");
}

absl::Status CheckGates(kubeapi::Client& api, const Published& published, std::vector<Finding>& findings) {
  const absl::StatusOr<std::string> metrics = api.Get("/metrics");
  if (absl::IsPermissionDenied(metrics.status()) || absl::IsNotFound(metrics.status())) {
    findings.push_back(Unchecked("The API server's feature gates were not checked", metrics.status()));
    return absl::OkStatus();
  }
  CARDROOM_RETURN_IF_ERROR(metrics.status());
  const bool shares = std::ranges::any_of(
      published.slices, [](const auto& named) { return named.second.driver == kHamiDriver; });
  Finding finding{
      .severity = Severity::kWarning,
      .summary = "Feature gates are off, so the API server silently drops their fields",
      .advice = "Turn on those that your drivers and claims use, on the API server and the kubelets."};
  for (const Gate& gate : kDraGates) {
    if (!IsOff(*metrics, gate)) continue;
    finding.items.push_back(absl::StrCat(gate.name, ": ", gate.loss));
    if (shares && std::string_view(gate.name) == "DRAConsumableCapacity")
      finding.severity = Severity::kProblem;
  }
  AddIfAny(findings, std::move(finding));
  return absl::OkStatus();
}

// The guard, and the pods of other schedulers.

// By the name of each guard that is in force: the condition that names the user whom it lets allocate.
absl::StatusOr<std::map<std::string, std::string>> ReadGuards(kubeapi::Client& api) {
  kubeapi::Source source{.group = "admissionregistration.k8s.io",
                         .versions = {"v1"},
                         .plural = "validatingadmissionpolicybindings"};
  std::set<std::string> denying;
  CARDROOM_RETURN_IF_ERROR(ForEach(api, source, [&](element binding) {
    for (const element action : ItemsOf(binding["spec"]["validationActions"])) {
      if (Text(element(action)) == "Deny") denying.insert(Text(binding["spec"]["policyName"]));
    }
  }));
  source.plural = "validatingadmissionpolicies";
  std::map<std::string, std::string> guards;
  CARDROOM_RETURN_IF_ERROR(ForEach(api, source, [&](element policy) {
    const std::string name = Text(policy["metadata"]["name"]);
    for (const element condition : ItemsOf(policy["spec"]["matchConditions"])) {
      if (denying.contains(name) && Text(condition["name"]) == "not-by-cardroom")
        guards[name] = Text(condition["expression"]);
    }
  }));
  return guards;
}

absl::Status CheckGuard(kubeapi::Client& api, const Options& options, bool serving,
                        std::vector<Finding>& findings) {
  const absl::StatusOr<std::map<std::string, std::string>> guards = ReadGuards(api);
  if (absl::IsPermissionDenied(guards.status())) {
    findings.push_back(Unchecked("The guard on claims was not checked", guards.status()));
    return absl::OkStatus();
  }
  CARDROOM_RETURN_IF_ERROR(guards.status());
  if (serving && guards->empty()) {
    findings.push_back(
        {.severity = Severity::kWarning,
         .summary = "No guard keeps other schedulers from allocating devices",
         .advice = "Another one can take a device that Cardroom has freed, or choose a free one at the same "
                   "time. Set the chart's dra.guard.enabled, or apply examples/dra/guard.yaml."});
  }
  const std::optional<NamespacedName>& account = options.service_account;
  std::vector<std::string> blocking;
  for (const auto& [name, condition] : *guards) {
    const bool admits =
        !account || absl::StrContains(condition, absl::StrCat(":", account->ns, ":", account->name, "'"));
    if (!serving || !admits) blocking.push_back("ValidatingAdmissionPolicy " + name);
  }
  AddIfAny(findings,
           {.severity = Severity::kProblem,
            .summary = serving ? "The guard does not let the server's account allocate devices"
                               : "A guard lets only Cardroom allocate devices, and it does not serve claims",
            .items = blocking,
            .advice = serving ? "Name that account in its condition not-by-cardroom."
                              : "Delete it. If the server has kubernetes.dra, give its --config."});
  return absl::OkStatus();
}

void CheckClaimingPods(const PodSurvey& pods, const server::Config& config, const std::set<std::string>& ours,
                       std::vector<Finding>& findings) {
  std::vector<std::string> under_volcano;
  std::vector<std::string> elsewhere;
  for (const auto& [scheduler, claiming] : pods.claiming_pods_by_scheduler) {
    const bool volcano = std::ranges::count(config.dialects.kube.volcano_schedulers, scheduler) > 0;
    const bool other = config.dra && !ours.empty() && !ours.contains(scheduler);
    for (const auto& [pod, bound] : claiming) {
      if (volcano) {
        under_volcano.push_back(pod);
      } else if (other && !bound) {
        elsewhere.push_back(absl::StrCat(pod, ": ", scheduler));
      }
    }
  }
  AddIfAny(
      findings,
      {.severity = Severity::kWarning,
       .summary = "Pods of Volcano have resource claims, which Cardroom does not serve there",
       .items = under_volcano,
       .advice = "Nobody is evicted for their claims. Cardroom serves claims only under kube-scheduler and "
                 "koord-scheduler."});
  AddIfAny(findings,
           {.severity = Severity::kWarning,
            .summary = "Pending pods with resource claims name a scheduler that does not call Cardroom",
            .items = elsewhere,
            .advice = "Create them again for Cardroom's scheduler. The guard lets no other one allocate the "
                      "devices of nodes, unless it exempts the namespace or the driver."});
}

// Without managedResources, koord-scheduler asks the extender to bind a Reservation as if it were a pod.
absl::Status CheckReservations(kubeapi::Client& api, const std::set<std::string>& ours,
                               std::vector<Finding>& findings) {
  const kubeapi::Source source{
      .group = "scheduling.koordinator.sh", .versions = {"v1alpha1"}, .plural = "reservations"};
  std::set<std::string> names;
  const absl::Status status = ForEach(api, source, [&](element reservation) {
    if (ours.contains(Text(reservation["spec"]["template"]["spec"]["schedulerName"]))) {
      names.insert(Text(reservation["metadata"]["name"]));
    }
  });
  AddIfAny(findings, {.severity = Severity::kProblem,
                      .summary = "Reservations name a scheduler that can no longer bind any",
                      .items = {names.begin(), names.end()},
                      .advice = "Those that are bound stay. Leave new ones to a second koord-scheduler, as "
                                "docs/koordinator.md says."});
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

Findings CheckDraInUse(kubeapi::Client& api, const Options& options, const server::Config& config,
                       const PodSurvey& pods, const kube::Converter& converter, const Published& published) {
  CARDROOM_ASSIGN(served, IsServed(api, DraSource("resourceclaims", "ResourceClaim")));
  if (config.dra && !served) {
    return std::vector<Finding>{
        {.severity = Severity::kProblem,
         .summary = "The API server does not serve resource.k8s.io/v1",
         .advice = "It does from Kubernetes 1.34. Until then, turn kubernetes.dra off."}};
  }
  std::map<std::string, std::string> classes;
  for (const auto& [name, device_class] : published.classes) {
    if (!device_class.extended_resource.empty()) classes[device_class.extended_resource] = name;
  }
  CARDROOM_ASSIGN(profiles, SurveyProfiles(api, pods, converter, config.dra, classes));
  std::vector<Finding> findings = std::move(profiles.findings);
  if (served) CARDROOM_RETURN_IF_ERROR(CheckGuard(api, options, config.dra, findings));
  if (config.dra) CARDROOM_RETURN_IF_ERROR(CheckGates(api, published, findings));
  CheckPublished(published, config.dra, findings);
  CARDROOM_RETURN_IF_ERROR(CheckDoubleOffers(api, published, converter, findings));
  CheckClaimingPods(pods, config, profiles.scheduler_names, findings);
  if (config.dra && !pods.koordinator_configs.empty()) {
    CARDROOM_RETURN_IF_ERROR(CheckReservations(api, profiles.scheduler_names, findings));
  }
  return findings;
}

}  // namespace

std::optional<Findings> CheckDra(kubeapi::Client& api, const Options& options, const server::Config& config,
                                 const absl::StatusOr<PodSurvey>& pods) {
  dialects::Options reading = config.dialects;
  reading.kube.claims = true;
  const absl::StatusOr<kube::Converter> converter = dialects::MakeConverter(reading);
  if (!converter.ok()) return converter.status();
  const absl::StatusOr<Published> published = ReadPublished(api, *converter);

  // Where nothing else speaks of claims, the caller needs no right to read slices.
  const bool nothing_published = published.ok() ? published->slices.empty() && published->classes.empty()
                                                : absl::IsPermissionDenied(published.status());
  if (!config.dra && nothing_published && (!pods.ok() || pods->claiming_pods_by_scheduler.empty()))
    return std::nullopt;
  if (!config.dra && absl::IsPermissionDenied(published.status()))
    return std::vector<Finding>{Unchecked("The devices of DRA drivers were not checked", published.status())};
  if (!published.ok()) return published.status();
  if (!pods.ok()) return pods.status();
  return CheckDraInUse(api, options, config, *pods, *converter, *published);
}

}  // namespace cardroom::doctor
