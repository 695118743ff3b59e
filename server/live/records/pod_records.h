// The records, other than holds, that the server keeps in conditions of pods, which a tenant cannot write.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "server/state/state.h"

namespace cardroom::server {

// On each member of a victim group, from before the first of them is evicted. The members name each other in
// a ring, so if some have gone and some have not, one that is left names one that has gone.
inline constexpr std::string_view kVictimCondition = "cardroom.io/Victim";

struct VictimRecord {
  std::string ring;  // Equal for the members of one group in one plan.
  std::string next;  // A UID.
  absl::Time created;
  // What to report when it is evicted. A preemptor of another namespace has only its UID.
  Event eviction;
};

// Empty if the victim goes alone.
std::string WriteVictimRecord(const Reservation& reservation, const Claim& claim, const Grounds& grounds);
// Nothing if it is unreadable, of another version or another pod's.
std::optional<VictimRecord> ReadVictimRecord(const std::string& text, const PodPtr& pod);

// What a pod holds once it is bound as placed. `whole_gpus` is its count.
GpuUse AllocationOf(const Placement& placement, int64_t whole_gpus);
// The message of kube::kAllocationCondition.
std::string WriteAllocationRecord(const std::string& uid, const std::string& node, const GpuUse& use);

// On a pending pod: its plans that were rejected, and those that were approved and wait for a round.
inline constexpr std::string_view kApprovalCondition = "cardroom.io/Approval";

// By the UID of each pod that should carry one.
std::map<std::string, std::string> WriteApprovalRecords(const State& state);
// A record that is unreadable, of another version or another pod's approves nothing.
bool Approves(const std::string& text, const std::string& uid, const std::string& plan_id);
void RestoreApprovals(const std::string& text, const PodPtr& pod, State& state);

}  // namespace cardroom::server
