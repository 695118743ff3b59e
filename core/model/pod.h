// A pod, as a plain value.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/device_claim.h"
#include "core/model/gang.h"
#include "core/model/node.h"
#include "core/model/pod_terms.h"
#include "core/model/volumes.h"

namespace cardroom {

struct HostPort {
  int32_t port = 0;
  std::string protocol = "TCP";
  std::string ip;  // Empty: every address.

  bool Clashes(const HostPort& other) const;
  bool operator==(const HostPort&) const = default;
};

struct PreferredNodes {
  int32_t weight = 1;
  Selector selector;

  bool operator==(const PreferredNodes&) const = default;
};

// What only a pod that is not bound yet needs.
struct PendingSpec {
  // One entry for each dialect that can serve the pod: `nvidia.com/gpu: 1` reads in several, a fraction
  // never as kPlainGpus. Empty for a pod that wants no GPU.
  std::vector<GpuRequest> gpu;
  // If set, the request is malformed (outcome INVALID). Names the field, and says how to mend it.
  std::string invalid;
  // If set, the pod needs something that Cardroom does not allocate (outcome UNSCHEDULABLE).
  std::string unsupported;
  // All of its containers, init containers included. Records have a place for each; core does not read it.
  int32_t container_count = 0;
  int32_t init_container_count = 0;
  // It has Pod::device_claims, or asks for an extended resource that a DeviceClass stands for. The converter
  // sets this for the first, and Cluster::WithDeviceClasses for the second.
  bool claims_devices = false;
  std::vector<ExtendedUse> extended_uses;  // By position. Empty where claims are not served.

  Selector node_selector;
  NodeTerms node_affinity;  // Required.
  std::vector<PreferredNodes> preferred_nodes;
  std::vector<Toleration> tolerations;
  std::optional<NodePolicy> node_policy;  // Unset: the configured default.

  std::vector<PodTerm> affinity;  // Required. A pod satisfies a term only if it matches them all.
  std::vector<SpreadConstraint> spread;
  // The constraints that only its scheduler can check, as short phrases that are equal where the constraints
  // are: "inline volume data", "resource claim x".
  std::vector<std::string> unmodelled;
  // Why nobody is evicted for it, if it has a wish that no one checks.
  std::string no_eviction;

  // Its scheduler may refuse it for an ElasticQuota, whose share only that scheduler knows exactly.
  bool under_quota = false;
  // Set once its scheduler has: the pods of that quota, whose leaving alone can help.
  std::optional<PodSelection> quota_mates;

  bool never_preempts = false;  // preemptionPolicy: Never.
  // Its scheduler last passed no node, for a cause that its own preemption may not lift where ours would.
  bool refused_for_rules = false;
  bool under_capacity = false;     // The config or its last refusal shows that it faces CapacityScheduling.
  std::vector<std::string> gates;  // Its scheduling gates.
  // Volcano schedules it: victims come from its own queue only, and system pods are spared.
  bool within_queue = false;
  std::string scheduler_name;
  std::string nominated_node;
  std::string stored_hold;  // The message of its hold condition, unchecked; core does not read it.
  std::string stored_keep;  // Likewise, of the room that is kept for it.

  // True for invalid and unsupported requests too, so set those only on pods that name a GPU resource.
  bool WantsCards() const { return !gpu.empty() || !invalid.empty() || !unsupported.empty(); }
  // Whether Cardroom must place it.
  bool WantsGpu() const { return WantsCards() || claims_devices; }
  bool gated() const { return !gates.empty(); }
  bool operator==(const PendingSpec&) const = default;
};

bool Tolerates(const PendingSpec& pending, const Taint& taint);
bool ToleratesCordon(const PendingSpec& pending);

enum class PodKind : uint8_t {
  kOrdinary,
  kDaemonSet,
  kMirror,
  kCardHolder,   // It holds a card for other pods, as KAI's reservation pods do.
  kPlaceholder,  // No pod, but room that another system has set aside on `node`.
  kRemnant,      // What a deleted pod may still have of its cards, until `deadline`. See Cluster::AddRemnant.
};

enum class PodPhase : uint8_t {
  kActive,  // Pending, Running or Unknown.
  kSucceeded,
  kFailed,
};

// How a bound pod stands with the Eviction API.
enum class Readiness : uint8_t { kReady, kUnready, kPending };

inline constexpr std::string_view kCheckpointAnnotation = "cardroom.io/last-checkpoint";

// A kubelet gives containers this long to exit even where their grace period is shorter.
inline constexpr absl::Duration kShortestGrace = absl::Seconds(2);

// How far a bound GPU pod has got with its kubelet and its device plugin.
struct HandOff {
  bool awaited = false;        // A scheduler has bound it, and its kubelet has not reported on it yet.
  bool record_unread = false;  // Its record has cards that the plugin has not taken from it yet.
  bool stopping = false;       // It was deleted with a grace period, which its kubelet does not shorten.
  bool scheduled = false;      // It has been seen to wait for a scheduler or its kubelet. Set by the server.
  bool spoiled = false;        // A sound plugin may refuse it, as for what its owner has written.
  bool jams_plugin = false;    // While it runs, the plugin refuses every pod, for its unreadable record.
  std::string rejection;       // If set, its kubelet has refused it for want of devices, in these words.

  bool operator==(const HandOff&) const = default;
};

// The object that made a pod. All is empty for a pod without one.
struct Controller {
  std::string api_version;
  std::string kind;
  std::string name;

  bool operator==(const Controller&) const = default;
};

struct Pod {
  std::string ns;
  std::string name;
  std::string uid;    // Never empty: use "namespace/name" where the object has none.
  std::string owner;  // Its controller's UID, if it has one.
  Controller controller;
  Labels labels;
  std::string node;  // Empty until it is bound.
  PodKind kind = PodKind::kOrdinary;
  PodPhase phase = PodPhase::kActive;
  Readiness readiness = Readiness::kReady;
  bool system = false;          // In kube-system, or of a system-critical class.
  bool by_volcano = false;      // Volcano schedules it, so it counts in its Queue.
  bool by_koordinator = false;  // koord-scheduler does, so its ElasticQuota limits it.
  bool guaranteed = false;      // It must also fit the minimum of its ElasticQuota.

  // spec.priority. Where it is absent the class gives it, else the global default class, else it is 0.
  std::optional<int32_t> priority;
  std::string priority_class;

  absl::Time created = absl::UnixEpoch();
  // status.startTime, else when it was scheduled, else when it was created. Unset: it has lost nothing yet.
  std::optional<absl::Time> started;
  absl::Time checkpoint = absl::InfinitePast();  // When it says that it last saved its work.
  bool checkpoint_malformed = false;
  bool replica = false;  // A ReplicaSet owns it, so it has no work to lose.
  bool ends = false;     // Its containers are not restarted once they have succeeded.
  absl::Duration time_limit = absl::InfiniteDuration();  // activeDeadlineSeconds.
  // metadata.deletionTimestamp: it is terminating, and should be gone by then.
  std::optional<absl::Time> deadline;
  absl::Time terminating_since = absl::InfiniteFuture();
  absl::Duration grace_period = absl::Seconds(30);

  // The label or annotation with which it asks not to be preempted, in any dialect; else empty.
  std::string do_not_preempt;
  absl::Duration cooldown;  // It asks not to be preempted until it has run this long.
  // Some of it was unreadable and no API server has vouched for it. Its worth is unknown, so it is never
  // evicted. An unreadable allocation record alone does not set this.
  bool unreadable = false;

  Resources requests;
  std::string elastic_quota;  // The one that it names. Empty leaves that to its namespace.
  std::vector<HostPort> host_ports;
  // Its required anti-affinity, and all that it prefers of other pods. These bind later pods too.
  std::vector<PodTerm> terms;
  std::vector<ClaimUse> claims;
  std::vector<DeviceClaimRef> device_claims;  // Empty where claims are not served.
  // Devices that a bound pod has whatever its claims say, since they are watched apart from it and its owner
  // can delete them. Set by AsBound and by Cluster, which keeps them from one version of the pod to the next.
  Immutable<std::vector<ClaimGrant>> granted;
  std::vector<GatherRule> gather_rules;
  Signature signature;             // Set by Cluster::Apply.
  std::vector<Membership> groups;  // At most one gang, and at most one victim group.

  GpuUse gpu;                                  // Bound pods only.
  HandOff hand_off;                            // Likewise.
  std::shared_ptr<const PendingSpec> pending;  // Set exactly where `node` is empty.
  // What a pod that is created in its place would ask for. Null unless the converter was told to read that.
  std::shared_ptr<const PendingSpec> replacement;

  std::string Key() const { return ns + "/" + name; }
  std::string KeyOf(const ClaimUse& claim) const { return ns + "/" + claim.name; }
  bool HasDevices() const { return gpu.any() || !device_claims.empty() || bool{granted}; }  // If it is bound.
  const Membership* gang() const;
  const Membership* job() const;        // Its victim group.
  std::string_view CardFamily() const;  // That of the cards that it has, or asks for.
  bool operator==(const Pod&) const = default;
};

// The pod's request in this dialect, or null.
const GpuRequest* RequestIn(const Pod& pod, DialectId dialect);

using PodPtr = std::shared_ptr<const Pod>;

// A plugin that creates instances notes them on the pod, and refuses the pod if anyone writes to it
// meanwhile.
inline bool MustNotBeWritten(const Pod& pod) {
  return pod.hand_off.awaited &&
         std::ranges::any_of(pod.gpu.cards, [](const CardUse& use) { return bool{use.instance}; });
}

// Not bound, not finished and not being deleted.
inline bool IsWaiting(const Pod& pod) {
  return pod.node.empty() && pod.phase == PodPhase::kActive && !pod.deadline;
}

}  // namespace cardroom
