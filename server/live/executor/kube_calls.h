// The requests that the server makes of the API server, other than lists, watches and those of claim_calls.h.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "adapters/kube/converter.h"
#include "adapters/kubeapi/client.h"
#include "adapters/kubeapi/resource.h"

namespace cardroom::server {

// The key of the annotation, and of the taint, whose change makes a scheduler look at a pending pod again.
inline constexpr std::string_view kWakeKey = "cardroom.io/wake";

inline constexpr char kAllocatedReason[] = "Allocated";  // Of kube::kAllocationCondition.

inline constexpr std::string_view kDisruptionCondition = "DisruptionTarget";
inline constexpr std::string_view kDisruptionPrefix = "cardroom: ";  // Of its message, where we set it.

// A change to a pending pod. What is unset stays as it is, and what is empty is removed.
struct PodMarks {
  std::optional<std::string> hold;  // The record in its hold condition.
  std::optional<std::string> nominated_node;
  bool wake = false;

  bool empty() const { return !hold && !nominated_node && !wake; }
};

// A dry request passes authorization, admission and budgets, and changes nothing.
enum class Run : uint8_t { kDry, kReal };

// A Kubernetes event. It and its object are in `ns`, whatever kind the object claims to be.
struct KubeEvent {
  std::string ns;
  std::string name;
  Controller object;
  std::string uid;  // The object's.
  std::string reason;
  std::string message;
};

// It is named after the pod's UID and `suffix`, which is the time if it is empty.
KubeEvent EventOn(const Pod& pod, std::string reason, std::string message, std::string_view suffix = {});

struct NodeAnnotation {
  std::optional<std::string> value;
  std::string resource_version;
};

// Thread-safe. Errors are as in kubeapi/client.h. Every write to a pod names its UID, and is NotFound if the
// pod is gone or another has its name.
class KubeCalls {
 public:
  KubeCalls(kubeapi::Client& client, kube::Converter converter)
      : client_(client), converter_(std::move(converter)) {}

  absl::StatusOr<PodPtr> GetPod(const std::string& ns, const std::string& name) const;
  absl::Status Mark(const Pod& pod, const PodMarks& marks) const;

  // Changes the pod unless it is bound, so that no Binding which is on its way can take effect. Returns the
  // pod as it is after that, or null if it is gone.
  absl::StatusOr<PodPtr> VoidBinding(const Pod& pod) const;

  // Adds the condition, or removes it if `message` is empty.
  absl::Status SetCondition(const Pod& pod, std::string_view type, const char* reason,
                            const std::string& message) const;
  // Aborted unless the pod is still at that resource version.
  absl::Status RemoveConditions(const Pod& pod, const std::vector<std::string_view>& types,
                                const std::string& version) const;
  absl::Status RehearseDelete(const Pod& pod) const;
  // Adds the condition DisruptionTarget, and deletes. The deletion names the resource version, so removing
  // the condition voids one that is still on its way. Not for a pod that keeps changing, which must go too.
  absl::Status MarkAndDelete(const Pod& pod, const std::string& message) const;
  // ResourceExhausted if a disruption budget refuses. It names no resource version, since the API server
  // charges the budget before it compares that.
  absl::Status Evict(const Pod& pod, Run run) const;
  absl::Status PostEvent(const KubeEvent& event) const;

  absl::StatusOr<NodeAnnotation> GetNodeAnnotation(const std::string& node, std::string_view key) const;
  // Aborted unless the node is still at annotation.resource_version.
  absl::Status SetNodeAnnotation(const std::string& node, std::string_view key,
                                 const NodeAnnotation& annotation) const;
  // Writes kube::kRestAnnotation, or removes it.
  absl::Status SetRest(const std::string& node, const std::optional<Rest>& rest) const;
  // Adds the taint kWakeKey, whose effect is PreferNoSchedule, or removes it.
  absl::Status SetWakeTaint(const std::string& node, bool present) const;

  absl::Status RemoveLabels(const Pod& pod, const kube::Record& record) const;
  // As in WatchedCluster.
  absl::Status Annotate(const Pod& pod, const kube::Record& record) const;
  absl::Status Unannotate(const Pod& pod, const kube::Record& record) const;
  // Adds the record's labels and, unless `allocation` is empty, kube::kAllocationCondition with that message.
  // Then binds. The API server adds the record's annotations in the same write as the node. That write names
  // the pod's resource version, so any change of the pod voids one that is still on its way.
  // `extended_claim` is the JSON, which may be "null", of status.extendedResourceClaimStatus. Empty leaves
  // that.
  absl::Status Bind(const Pod& pod, const std::string& node, const kube::Record& record,
                    const std::string& allocation, const std::string& extended_claim) const;

  // Sets the condition Valid, which is false if there is a problem.
  absl::Status SetPolicyStatus(const kubeapi::Resource& resource, const std::string& name, int64_t generation,
                               const std::string& problem) const;

 private:
  absl::StatusOr<std::string> SetExtendedClaim(const Pod& pod, const std::string& extended_claim) const;

  kubeapi::Client& client_;
  const kube::Converter converter_;
};

// Whether the request may have taken effect, or may succeed if it is made again.
bool IsTransient(const absl::Status& status);

}  // namespace cardroom::server
