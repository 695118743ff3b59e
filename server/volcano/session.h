// Serves a scheduler that works in rounds, as proto/cardroom/v1/session.proto describes.
//
// A job is planned over the whole cluster when one of its pods is first asked about, and the plan is kept
// while the scheduler goes through the nodes, so that exactly one of them is the pod's. It is made anew when
// a draft begins or ends, and when a node is asked about again. Nothing is reserved until the scheduler
// places a pod, which shows that its queue and its own checks allow the plan.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "server/threads/mutex.h"
#include "server/volcano/drafts.h"
#include "server/volcano/records.h"

namespace cardroom::server {

struct SessionPod {
  std::string uid;
  std::string_view json;  // The scheduler's copy. May be empty.
};

// In the order of the API's NodeStanding, which describes them.
enum class Standing : uint8_t { kFits, kNeedsVictims, kNotChosen, kRefused, kNoGpu };

struct NodeAnswer {
  Standing standing = Standing::kRefused;
  std::string reason;
};

// Thread-safe. Calls take turns, also while they search or write to a pod: the scheduler waits for each, but
// for the checks of one pod, which all want the same plan. The state's lock is not held meanwhile.
class Session {
 public:
  explicit Session(Engine& engine) : engine_(engine) {}

  NodeAnswer Check(const SessionPod& pod, const std::string& node);
  // Empty if it has none. As only one node ever passes, Volcano ranks nodes only when it preempts.
  std::string PlannedNode(const SessionPod& pod);
  // Nothing for a pod that wants no GPU.
  std::optional<std::vector<std::string>> ChooseVictims(const SessionPod& pod, const std::string& node,
                                                        const Uids& candidates, bool other_queues);
  void NoteEviction(const std::string& victim_uid, bool undone);
  // The error says why the placement is not accepted.
  absl::Status Place(const SessionPod& pod, const std::string& node, PlaceMode mode);
  void Unplace(const std::string& uid);
  void Close(bool in_doubt);

 private:
  // Where a pod is to go, by its reservation or else by its job's plan.
  struct Course {
    int64_t generation = -1;
    ViewPtr view;
    RoundPlanPtr plan;  // Null if it has a reservation.
    std::optional<Placement> placement;
    std::vector<PodPtr> victims;  // Those on its node that are not leaving by themselves.
    bool evicts = false;          // Its plan has victims, and the scheduler has not accepted it yet.
    std::string reason;
  };

  // A pod in this round.
  struct Task {
    PodPtr pod;
    absl::Status problem;  // Why it cannot be planned for.
    Course course;
    std::vector<bool> swept;   // By NodeId: asked about since `course` was set.
    std::vector<bool> passed;  // By NodeId: asked about in this round.
    Uids visited;              // The nodes whose victims were asked for.
    Uids listed;               // The pods that were offered as victims.
    bool preempting = false;  // Nodes were ranked or victims asked for, and it has not been taken back since.
    bool tried = false;       // The scheduler placed it at some point.
    bool reclaims = false;
    RoundPlanPtr best_reclaim;
    std::string reclaim_node;  // Where victims of other queues were offered last,
    Uids reclaim_offer;        // and which.
  };

  struct Job {
    int64_t generation = -1;
    RoundPlanPtr plan;
    Uids listed;              // Offered as victims since its last draft was dropped.
    bool reclaiming = false;  // It has a draft that reclaims, so the rest of it is placed the same way.
  };

  // session.cc
  Task& Enter(const SessionPod& pod) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<PodPtr> Resolve(const SessionPod& pod) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SetCourse(Task& task, bool afresh) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  NodeAnswer StandingOn(const Task& task, NodeId node) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<std::string> ChooseFromOtherQueues(Task& task, const std::string& node, const Uids& candidates)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Learn(const Task& task, absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndRound(bool in_doubt) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // placing.cc
  absl::Status Accept(Task& task, const SessionPod& pod, const std::string& node, PlaceMode mode)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<ReservationPtr> Draft(Task& task, const std::string& node, PlaceMode mode)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  RoundPlanPtr PlanToDraft(Task& task, const std::string& node, PlaceMode mode, bool afresh)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckEvictions(const State& state, const Task& task, const std::string& node,
                              const std::vector<Victim>& victims, bool reclaimed)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void TakeBack(Task& task) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Engine& engine_;
  Mutex mutex_;
  DeclinedPlans declined_ ABSL_GUARDED_BY(mutex_){engine_.config().decline_grace};
  const RoundPlanner planner_{engine_, declined_};
  Records records_ ABSL_GUARDED_BY(mutex_){engine_};
  Drafts drafts_ ABSL_GUARDED_BY(mutex_){engine_};
  absl::node_hash_map<std::string, Task> tasks_ ABSL_GUARDED_BY(mutex_);  // By UID.
  absl::node_hash_map<std::string, Job> jobs_ ABSL_GUARDED_BY(mutex_);    // By JobOf.
  // Jobs whose preemption the scheduler has rolled back. Volcano's last pass would place their pods again,
  // one by one, and keep them even if a member that it never asks about has no place.
  Uids abandoned_ ABSL_GUARDED_BY(mutex_);
  int64_t generation_ ABSL_GUARDED_BY(mutex_) = 0;  // Rises when a draft begins or ends.
  absl::Time round_began_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cardroom::server
