#include "server/live/executor/claim_text.h"

#include <algorithm>
#include <map>
#include <optional>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adapters/documents/printable.h"
#include "adapters/kube/converter.h"
#include "adapters/kubeapi/json.h"
#include "core/base/status.h"
#include "server/live/records/record_json.h"

namespace cardroom::server {
namespace {

using kubeapi::MaybeElement;
using kubeapi::Text;
using simdjson::dom::element;

std::vector<element> ItemsOf(const MaybeElement& list) {
  std::vector<element> items;
  if (simdjson::dom::array array; list.get(array) == simdjson::SUCCESS) {
    for (const element item : array) items.push_back(item);
  }
  return items;
}

std::string RandomHex(int digits) {
  thread_local std::random_device source;
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (int i = 0; i < digits; ++i) text += kDigits[source() % kDigits.size()];
  return text;
}

std::string NewUuid() {
  return absl::StrCat(RandomHex(8), "-", RandomHex(4), "-4", RandomHex(3), "-8", RandomHex(3), "-",
                      RandomHex(12));
}

// The `exactly` of the request "gpu", or the entry of `firstAvailable` for "gpu/whole".
std::optional<element> FindAlternative(element claim, const std::string& name) {
  for (const element request : ItemsOf(claim["spec"]["devices"]["requests"])) {
    const std::string parent = Text(request["name"]);
    if (element exact; parent == name && request["exactly"].get(exact) == simdjson::SUCCESS) return exact;
    for (const element alternative : ItemsOf(request["firstAvailable"])) {
      if (parent + "/" + Text(alternative["name"]) == name) return alternative;
    }
  }
  return std::nullopt;
}

Json WriteResult(const AllocatedDevice& device, element alternative) {
  Json result = {{"request", device.request},
                 {"driver", device.driver},
                 {"pool", device.pool},
                 {"device", device.device}};
  if (device.admin) result["adminAccess"] = true;
  if (device.shared) result["shareID"] = NewUuid();
  for (const NamedAmount& consumed : device.consumed)
    result["consumedCapacity"][consumed.name] = AsQuantity(consumed.amount);
  // Without them, the pod would be evicted for a taint that it tolerates.
  for (const element toleration : ItemsOf(alternative["tolerations"]))
    result["tolerations"].push_back(Json::parse(simdjson::minify(toleration), IsShallow, false));
  return result;
}

// The entry stays text, since a tenant chooses how deeply its parameters nest. `members` end in a comma.
std::string ConfigEntry(const std::string& members, element entry) {
  const std::string text = simdjson::minify(entry);
  return text.size() > 2 ? "{" + members + text.substr(1) : "";
}

bool AppliesToAny(element entry, const std::vector<AllocatedDevice>& devices) {
  const std::vector<element> requests = ItemsOf(entry["requests"]);
  return requests.empty() || std::ranges::any_of(requests, [&](element request) {
           const std::string name = Text(MaybeElement(element(request)));
           return std::ranges::any_of(devices, [&](const AllocatedDevice& device) {
             return device.request == name || device.request.starts_with(name + "/");
           });
         });
}

// A class, with the requests that use it.
struct ClassUse {
  std::string name;
  std::vector<std::string> requests;
};

void NoteClassUse(const std::string& name, const std::string& request, std::vector<ClassUse>& uses) {
  auto use = std::ranges::find(uses, name, &ClassUse::name);
  if (use == uses.end()) use = uses.insert(uses.end(), {name});
  if (std::ranges::count(use->requests, request) == 0) use->requests.push_back(request);
}

// Drivers let later entries override earlier ones, so those of classes come first.
absl::StatusOr<std::string> WriteConfig(element claim, const std::vector<AllocatedDevice>& devices,
                                        const std::vector<ClassUse>& uses, ClassReader read_class) {
  std::vector<std::string> entries;
  for (const ClassUse& use : uses) {
    CARDROOM_ASSIGN(text, read_class(use.name));
    simdjson::dom::parser parser = kubeapi::NewObjectParser();
    const MaybeElement device_class = parser.parse(text);
    if (device_class.error() != simdjson::SUCCESS)
      return absl::UnavailableError("DeviceClass " + use.name + " is unreadable");
    const std::string members = R"("source":"FromClass","requests":)" + Dump(use.requests) + ",";
    for (const element entry : ItemsOf(device_class["spec"]["config"]))
      entries.push_back(ConfigEntry(members, entry));
  }
  for (const element entry : ItemsOf(claim["spec"]["devices"]["config"])) {
    if (AppliesToAny(entry, devices)) entries.push_back(ConfigEntry(R"("source":"FromClaim",)", entry));
  }
  std::erase(entries, "");
  return "[" + absl::StrJoin(entries, ",") + "]";
}

}  // namespace

std::vector<Consumer> ConsumersOf(element claim) {
  std::vector<Consumer> consumers;
  for (const element entry : ItemsOf(claim["status"]["reservedFor"]))
    consumers.push_back(
        {Text(entry["name"]), Text(entry["uid"]), Text(entry["resource"]), Text(entry["apiGroup"])});
  return consumers;
}

std::string WriteConsumers(const std::vector<Consumer>& consumers) {
  Json list = Json::array();
  for (const Consumer& consumer : consumers) {
    list.push_back({{"resource", consumer.resource}, {"name", consumer.name}, {"uid", consumer.uid}});
    if (!consumer.group.empty()) list.back()["apiGroup"] = consumer.group;
  }
  return Dump(list);
}

OwnWrites OwnWritesIn(element claim) {
  OwnWrites own;
  for (const element entry : ItemsOf(claim["metadata"]["managedFields"])) {
    if (Text(entry["manager"]) != kFieldManager) continue;
    const MaybeElement fields = entry["fieldsV1"];
    own.created = own.created || fields["f:spec"].is_object();
    own.allocated = own.allocated || fields["f:status"]["f:allocation"].is_object();
    for (Consumer& consumer : ConsumersOf(claim)) {
      if (fields["f:status"]["f:reservedFor"]["k:" + Dump({{"uid", consumer.uid}})].is_object())
        own.consumers.push_back(std::move(consumer));
    }
  }
  return own;
}

absl::StatusOr<std::string> WriteAllocation(element claim, const std::vector<AllocatedDevice>& devices,
                                            const std::string& node, ClassReader read_class) {
  if (devices.empty()) return std::string(R"({"devices":{}})");
  Json results = Json::array();
  std::vector<ClassUse> uses;
  for (const AllocatedDevice& device : devices) {
    const std::optional<element> alternative = FindAlternative(claim, device.request);
    if (!alternative)
      return absl::FailedPreconditionError("it has no request " + documents::Quoted(device.request));
    results.push_back(WriteResult(device, *alternative));
    NoteClassUse(Text((*alternative)["deviceClassName"]), device.request, uses);
  }
  CARDROOM_ASSIGN(config, WriteConfig(claim, devices, uses, read_class));
  Json selector;
  selector["nodeSelectorTerms"][0]["matchFields"][0] = {
      {"key", "metadata.name"}, {"operator", "In"}, {"values", Json::array({node})}};
  return absl::StrCat(R"({"devices":{"results":)", Dump(results), R"(,"config":)", config,
                      R"(},"nodeSelector":)", Dump(selector), "}");
}

std::string NewExtendedClaimName(const Pod& pod) {
  constexpr size_t kLongestStem = 35;  // So that the name can be a label's value.
  std::string stem = pod.name.substr(0, kLongestStem);
  while (stem.ends_with('.') || stem.ends_with('-')) stem.pop_back();
  return stem + "-extended-resources-" + RandomHex(8);
}

std::string WriteExtendedClaim(const Pod& pod, const ClaimGrant& grant) {
  Json claim = {{"apiVersion", "resource.k8s.io/v1"}, {"kind", "ResourceClaim"}};
  Json& metadata = claim["metadata"];
  metadata["name"] = grant.claim;
  metadata["annotations"][std::string(kube::kExtendedClaimAnnotation)] = "true";
  metadata["finalizers"][0] = kube::kClaimFinalizer;
  metadata["ownerReferences"][0] = {
      {"apiVersion", "v1"}, {"kind", "Pod"}, {"name", pod.name}, {"uid", pod.uid}, {"controller", true}};
  std::map<std::string, std::string> classes;  // By request.
  for (const ExtendedMapping& mapping : grant.mappings) classes[mapping.request] = mapping.device_class;
  for (const auto& [request, device_class] : classes) {
    const auto count = std::ranges::count(grant.devices, request, &AllocatedDevice::request);
    claim["spec"]["devices"]["requests"].push_back(
        {{"name", request},
         {"exactly",
          {{"deviceClassName", device_class}, {"allocationMode", "ExactCount"}, {"count", count}}}});
  }
  return Dump(claim);
}

std::string WriteExtendedStatus(const ClaimGrant& grant) {
  Json status = {{"resourceClaimName", grant.claim}};
  for (const ExtendedMapping& mapping : grant.mappings) {
    status["requestMappings"].push_back({{"containerName", mapping.container},
                                         {"resourceName", mapping.resource},
                                         {"requestName", mapping.request}});
  }
  return Dump(status);
}

}  // namespace cardroom::server
