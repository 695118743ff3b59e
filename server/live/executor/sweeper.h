// Finishes or undoes what an earlier process, or a write that was answered too late, has left in the cluster.
#pragma once

#include <simdjson.h>

#include <map>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "server/engine/engine.h"
#include "server/live/executor/announcer.h"
#include "server/live/executor/kube_calls.h"
#include "server/live/records/pod_records.h"
#include "server/threads/mutex.h"

namespace cardroom::server {

// Level-triggered: the watches show it what pods carry, and each sweep compares that with the
// books.
//
//   - The rest of a victim group that an earlier process had begun to evict is evicted.
//   - A hold on a bound pod, and the marks on a victim that no plan claims, are removed. That voids a
//     deletion of the victim that is still on its way.
//   - The records of pods that swapped cards in a shared turn are corrected.
//   - The allocation of a bound pod that has none in its status is written there. That of a pod whose
//     bind has failed is removed, since another scheduler may give it other cards.
//   - A record that the device plugin would hand to the wrong pod is voided.
//   - Rests are written to their nodes, and removed when they are over.
//   - Approvals and rejections are written to their pods, and removed when they have been used.
//   - So is the room that is kept for a starved pod.
//
// Thread-safe, but for one sweep at a time.
class Sweeper {
 public:
  Sweeper(Engine& engine, const KubeCalls& calls, Announcer& announcer)
      : engine_(engine), calls_(calls), announcer_(announcer) {}

  // From the feeds. `key` is "namespace/name".
  void NotePod(simdjson::dom::element object, const Pod& pod);
  void ForgetPod(const std::string& key);

  // Restores the approvals, and finds the groups that are partly evicted. Call it once, before any sweep.
  void TakeUp(State& state);
  // Whether the pod is of such a group.
  bool Doomed(const std::string& uid) const;
  // Whether the watch has shown the approval or rejection of this plan.
  bool Stored(const std::string& plan_id) const;

  void Sweep(bool may_evict);

 private:
  struct Marks {
    Pod identity;
    std::string version;
    bool spent_hold = false;
    bool unbound_allocation = false;
    bool disrupted = false;  // By us.
    std::string victim;
    std::string approval;
    std::string keep;
    absl::Time due;  // Until then whoever wrote them may still be at work.
  };

  void FinishGroups();
  void RemoveMarks();
  void CorrectRecords();
  void StoreAllocations();
  void VoidRecords();
  void StoreRests();
  void WriteApprovals();
  void StoreKeeps();
  // Whether it is time to make this write, which is repeated until the watch shows it.
  bool IsDue(const std::string& write);

  Engine& engine_;
  const KubeCalls& calls_;
  Announcer& announcer_;

  mutable Mutex mutex_;  // Taken after the state's lock.
  absl::flat_hash_map<std::string, Marks> pods_
      ABSL_GUARDED_BY(mutex_);  // By "namespace/name"; only those with marks.
  absl::flat_hash_map<std::string, VictimRecord> doomed_ ABSL_GUARDED_BY(mutex_);  // By UID.

  // Used by Sweep alone: the approval records that were sent lately, by UID, and when.
  std::map<std::string, std::pair<std::string, absl::Time>> sent_;
  std::map<std::string, absl::Time> tried_;  // Likewise the voided records and the rests, with their targets.
};

}  // namespace cardroom::server
