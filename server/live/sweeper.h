// Finishes or undoes what an earlier process, or a write that was answered too late, has left in the cluster.
#pragma once

#include <simdjson.h>

#include <map>
#include <mutex>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "server/engine/engine.h"
#include "server/live/binder.h"
#include "server/live/kube_calls.h"
#include "server/live/pod_records.h"

namespace cardroom::server {

// Level-triggered: the watches show it what pods and nodes carry, and each sweep compares that with the
// books.
//
//   - The rest of a victim group that an earlier process had begun to evict is evicted.
//   - A hold on a bound pod, and the marks on a victim that no plan claims, are removed. That voids a
//     deletion of the victim that is still on its way.
//   - A node lock that no plugin will release is removed.
//   - Approvals and rejections are written to their pods, and removed when they have been used.
//
// Thread-safe, but for one sweep at a time.
class Sweeper {
 public:
  Sweeper(Engine& engine, const KubeCalls& calls, Binder& binder)
      : engine_(engine), calls_(calls), binder_(binder) {}

  // From the feeds. `key` is "namespace/name".
  void NotePod(simdjson::dom::element object, const Pod& pod);
  void NoteNode(simdjson::dom::element object, const Node& node);
  void ForgetPod(const std::string& key);
  void ForgetNode(const std::string& name);

  // Restores the approvals, and finds the groups that are partly evicted. Call it once, before any sweep.
  void TakeUp(Books& books);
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
    bool disrupted = false;  // By us.
    std::string victim;
    std::string approval;
    absl::Time due;  // Until then whoever wrote them may still be at work.
  };
  struct Lock {
    const kube::NodeLock* kind = nullptr;
    std::string value;
    absl::Time due;
  };

  void FinishGroups();
  void RemoveMarks();
  void RemoveLocks();
  void WriteApprovals();

  Engine& engine_;
  const KubeCalls& calls_;
  Binder& binder_;

  mutable std::mutex mutex_;                               // Taken after the state's lock.
  absl::flat_hash_map<std::string, Marks> pods_;           // By "namespace/name"; only those with marks.
  absl::flat_hash_map<std::string, Lock> locks_;           // By node.
  absl::flat_hash_map<std::string, VictimRecord> doomed_;  // By UID.

  // Used by Sweep alone: the approval records that were sent lately, by UID, and when.
  std::map<std::string, std::pair<std::string, absl::Time>> sent_;
};

}  // namespace cardroom::server
