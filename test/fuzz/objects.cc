#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "adapters/kube/apply.h"
#include "adapters/kube/quantity.h"
#include "core/plan/backlog.h"
#include "server/admission/admission.h"
#include "server/live/records/hold_record.h"
#include "server/live/records/pod_records.h"
#include "server/manifests/apply_manifests.h"
#include "server/state/guarded_state.h"
#include "test/fuzz/targets.h"

namespace cardroom::fuzz {
namespace {

const kube::Converter& TheConverter() {
  static const kube::Converter kConverter = *dialects::MakeConverter();
  return kConverter;
}

void RequirePrintable(std::string_view message) {
  Require(std::ranges::none_of(message, [](unsigned char c) { return c < ' ' && c != '\n'; }),
          "a message holds no control character");
}

// A cluster of one node, one bound pod and one pending pod.
constexpr char kScene[] = R"([
  {"kind": "Node", "metadata": {"name": "n"}, "status": {"allocatable": {"cpu": "8", "pods": "9"}}},
  {"kind": "Pod", "metadata": {"name": "bound", "uid": "b"},
   "spec": {"nodeName": "n", "initContainers": [{"name": "i"}], "containers": [{"name": "c"}]}},
  {"kind": "Pod", "metadata": {"name": "pending", "uid": "p"},
   "spec": {"priority": 9, "containers": [{"name": "c"}]},
   "status": {"conditions": [{"type": "cardroom.io/Hold", "status": "True"}]}},
  {"kind": "Device", "apiVersion": "scheduling.koordinator.sh/v1alpha1", "metadata": {"name": "other"},
   "spec": {"devices": [{"type": "gpu", "minor": 0, "id": "GPU-a", "health": true, "resources": {
     "koordinator.sh/gpu-core": "100", "koordinator.sh/gpu-memory-ratio": "100",
     "koordinator.sh/gpu-memory": "16Gi"}}]}}])";

const std::map<std::string, std::string> kPlaces = {
    {"node", "/0/metadata/annotations"},
    {"node-label", "/0/metadata/labels"},
    {"allocatable", "/0/status/allocatable"},
    {"capacity", "/0/status/capacity"},
    {"bound", "/1/metadata/annotations"},
    {"bound-limit", "/1/spec/containers/0/resources/limits"},
    {"pending", "/2/metadata/annotations"},
    {"pending-label", "/2/metadata/labels"},
    {"pending-limit", "/2/spec/containers/0/resources/limits"},
    {"hold", "/2/status/conditions/0"},
    {"device", "/3/metadata/annotations"},
    {"device-metadata", "/3/metadata"},
};

}  // namespace

void Snapshot(std::string_view input) {
  auto conversions = TheConverter().ConvertText(input);
  if (!conversions.ok()) return RequirePrintable(std::string(conversions.status().message()));
  const absl::Time now = absl::FromUnixSeconds(1'800'000'000);
  server::GuardedState guarded(
      {.settings = {.pod_steps = 2000}}, [now] { return now; }, nullptr);
  const server::ChangeLock state(guarded);
  for (kube::Conversion& conversion : *conversions) {
    std::ranges::for_each(conversion.warnings, RequirePrintable);
    Require(kube::Apply(std::move(conversion.value), state->cluster()).ok(), "a small cluster is taken");
  }
  server::RestoreHolds(*state);
  state->events.clear();
  Cluster copy = state->cluster();
  PlanBacklog(copy, now, [](const BacklogEntry& entry) {
    const Decision& decision = *entry.decision;
    Require(decision.has_plan() || decision.victims.empty(), "nobody is evicted without a plan");
    return true;
  });
}

void Manifests(std::string_view input) {
  Cluster cluster;
  auto scene = TheConverter().ConvertText(kScene);
  for (kube::Conversion& conversion : *scene)
    Require(kube::Apply(std::move(conversion.value), cluster).ok(), "a small cluster is taken");
  const auto applied =
      server::ApplyManifests({{"file", input}}, {{}, TheConverter(), "default", absl::UnixEpoch()}, cluster);
  if (!applied.ok()) {
    Require(absl::StartsWith(applied.status().message(), "file: "), "an error names its file");
    return RequirePrintable(std::string(applied.status().message()));
  }
  std::ranges::for_each(applied->notes, RequirePrintable);
  std::ranges::for_each(applied->warnings, RequirePrintable);
  for (const std::string& uid : applied->new_pods) {
    const PodPtr pod = cluster.store().FindPodByUid(uid);
    Require(pod != nullptr && IsWaiting(*pod), "a new pod is pending");
  }
}

void Fields(std::string_view input) {
  static const nlohmann::json kBase = nlohmann::json::parse(kScene);
  nlohmann::json scene = kBase;
  for (const absl::string_view line : absl::StrSplit(Absl(input), '\n')) {
    const std::vector<std::string> words = absl::StrSplit(line, absl::MaxSplits(' ', 2));
    if (words.size() < 3 || !kPlaces.contains(words[0])) continue;
    scene[nlohmann::json::json_pointer(kPlaces.at(words[0]))][words[1]] = words[2];
    const kube::NodeLock& lock = *TheConverter().dialect(&hami::kTraits)->node_lock();
    if (words[1] == lock.annotation()) lock.Parse(words[2]);
  }
  Snapshot(scene.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

void PodRecord(std::string_view input) {
  const auto pod = std::make_shared<const Pod>(Pod{.ns = "default", .name = "pod", .uid = "p"});
  const std::optional<server::VictimRecord> record = server::ReadVictimRecord(std::string(input), pod);
  Require(!record || record->eviction.victim->pod == pod, "a record dooms only its own pod");
  server::GuardedState guarded({}, absl::Now, nullptr);
  const server::StateLock state(guarded);
  server::RestoreApprovals(std::string(input), pod, *state);
  for (const auto& [id, rejection] : state->rejections) RequirePrintable(rejection.reason);
}

void AdmittedPod(std::string_view input) {
  const auto admission = server::AdmitPod(input, {}, TheConverter(), nullptr);
  if (!admission.ok()) return;
  RequirePrintable(admission->refusal);
  Require(admission->json_patch.empty() || nlohmann::json::accept(admission->json_patch), "a patch is JSON");
}

void Quantity(std::string_view input) {
  const std::optional<kube::Quantity> quantity = kube::ParseQuantity(input);
  if (!quantity) return;
  Require(std::abs(quantity->value) <= kube::kTooMuch, "a quantity saturates");
  Require(std::abs(quantity->milli) == kube::kTooMuch ||
              (std::abs(quantity->milli) + 999) / 1000 == std::abs(quantity->value),
          "both forms of a quantity agree");
}

void Config(std::string_view input) {
  RequirePrintable(std::string(server::ParseConfig(input).status().message()));
}

}  // namespace cardroom::fuzz
