#include "core/plan/backlog.h"

#include <algorithm>
#include <tuple>

#include "core/cluster/jobs.h"
#include "core/fit/kept_room.h"
#include "core/fit/reclaim.h"
#include "core/plan/beside_keeps.h"
#include "core/plan/keeper.h"
#include "core/plan/planner.h"

namespace cardroom {
namespace {

struct Queued {
  int32_t priority = 0;
  PodPtr pod;
  bool begun = false;  // It stands for a job that has some of its GPUs.
};

bool IsNew(const Pod& pod, const BacklogOptions& options) {
  return options.new_pods && options.new_pods->contains(pod.uid);
}

// The pending GPU pods, and the pending members of their gangs. A gang's members rank as its lowest.
std::vector<Queued> QueueOf(const Store& store, const Ledger& ledger, const BacklogOptions& options) {
  struct Gang {
    bool wants_gpu = false;
    int32_t priority = std::numeric_limits<int32_t>::max();
  };
  absl::flat_hash_map<std::string, Gang> gangs;
  for (const PodPtr& pod : store.pending()) {
    if (pod->gang() == nullptr) continue;
    const auto [found, added] = gangs.try_emplace(pod->gang()->key);
    const GangSpec* spec = added ? store.SpecOf(found->first) : nullptr;
    if (!added) continue;
    for (const PodPtr& member : store.MembersOf(found->first)) {
      if (member->phase != PodPhase::kActive || member->deadline || (spec != nullptr && !spec->is_gang))
        continue;
      Gang& gang = found->second;
      gang.wants_gpu = gang.wants_gpu || (member->pending != nullptr && member->pending->WantsGpu());
      gang.priority = std::min(gang.priority, store.PriorityOf(*member));
    }
  }
  const std::vector<PodPtr> begun = BegunJobs(store, ledger);
  std::vector<Queued> queue;
  for (const PodPtr& pod : store.pending()) {
    const Gang gang = pod->gang() == nullptr ? Gang{} : gangs[pod->gang()->key];
    const bool in_line = !options.new_pods_only && (pod->pending->WantsGpu() || gang.wants_gpu);
    if (pod->deadline || !(in_line || IsNew(*pod, options))) continue;
    queue.push_back(
        {std::min(store.PriorityOf(*pod), gang.priority), pod, std::ranges::count(begun, pod) > 0});
  }
  std::ranges::sort(queue, [](const Queued& a, const Queued& b) {
    return std::tie(b.priority, b.begun, a.pod->created, a.pod->ns, a.pod->name) <
           std::tie(a.priority, a.begun, b.pod->created, b.pod->ns, b.pod->name);
  });
  return queue;
}

// Among those that rank with the one at `turn`, a pod within its team's guarantee goes before those that
// would borrow, or it would take their room from them. Those before `unchecked` are known to borrow.
void PutGuaranteedFirst(std::vector<Queued>& queue, size_t turn, size_t& unchecked, absl::Time now,
                        Cluster& cluster) {
  const auto rank = [&](size_t at) { return std::pair(queue[at].priority, queue[at].begun); };
  for (unchecked = std::max(unchecked, turn); unchecked < queue.size() && rank(unchecked) == rank(turn);) {
    const auto found = queue.begin() + static_cast<ptrdiff_t>(unchecked++);
    const ViewPtr view = cluster.view();
    if (IsBelowGuarantee(view->teams->TeamOf(*found->pod), *view) &&
        WithinGuarantee(cluster.RequestFor(found->pod, now))) {
      std::rotate(queue.begin() + static_cast<ptrdiff_t>(turn), found, found + 1);
      return;
    }
  }
}

// The pods that a decision speaks for.
std::vector<PodPtr> Covered(const PodPtr& asking, const Request& request, const Decision& decision) {
  std::vector<PodPtr> pods;
  for (const Placement& placement : decision.placements) pods.push_back(placement.pod);
  if (decision.has_plan()) return pods;
  pods.push_back(asking);
  for (const Member& member : request.members) pods.push_back(member.pod);
  return pods;
}

Decision DecideAndCommit(const Request& request, Cluster& cluster) {
  Decision decision = Decide(request);
  if (!decision.has_plan()) return decision;
  const absl::Status status = cluster.Commit(request, decision, request.now).status();
  if (!status.ok()) return Refusal({"NOT_COMMITTED", "{}", {std::string(status.message())}});
  if (std::ranges::none_of(request.members, [](const Member& m) { return m.pod->pending->WantsGpu(); }))
    decision.reasons.push_back({"WANTS_NO_GPU", "it wants no GPU, so its scheduler may choose otherwise"});
  return decision;
}

// As a server would, it keeps room for a starved job that it refuses, and no longer for one that has a plan.
Decision TakeTurn(const PodPtr& pod, Request& request, Keeper& keeper, Cluster& cluster) {
  Decision decision = DecideAndCommit(request, cluster);
  if (decision.has_plan()) {
    keeper.Served(decision);
  } else {
    keeper.Refused(pod, request);
  }
  const std::shared_ptr<const KeptRoom> room = keeper.room();
  if (room == cluster.view()->kept) return decision;
  const bool had_keep = OwnKeep(request) != nullptr;
  cluster.SetKept(room);
  request.view = cluster.Publish(request.now);
  if (const Keep* keep = OwnKeep(request); keep != nullptr && !had_keep) MentionKeep(*keep, decision);
  return decision;
}

}  // namespace

void PlanBacklog(Cluster& cluster, absl::Time now, absl::FunctionRef<bool(const BacklogEntry&)> visit,
                 const BacklogOptions& options) {
  cluster.Publish(now);
  Keeper keeper;
  keeper.Begin(cluster, now);
  absl::flat_hash_set<std::string> answered;
  size_t new_answered = 0;
  int64_t followers = options.followers;
  std::vector<Queued> queue = QueueOf(cluster.store(), cluster.ledger(), options);
  for (size_t turn = 0, unchecked = 0; turn < queue.size(); ++turn) {
    if (cluster.view()->teams != nullptr) PutGuaranteedFirst(queue, turn, unchecked, now, cluster);
    const PodPtr& pod = queue[turn].pod;
    if (options.new_pods && new_answered == options.new_pods->size() && followers-- == 0) return;
    // A gang's plan may do without the member that asked. That one is then above the minimum, and asks again.
    while (!answered.contains(pod->uid)) {
      const ReservationPtr held = cluster.ledger().FindByPod(pod->uid);
      Request request = held ? Request{.gang = held->gang} : cluster.RequestFor(pod, now);
      if (IsNew(*pod, options) && request.no_eviction && request.no_eviction->code == "JOB_IS_NEW")
        request.AllowEviction();
      if (options.restrict) options.restrict(request);
      const auto decision = std::make_shared<const Decision>(held ? AsDecision(*held)
                                                                  : TakeTurn(pod, request, keeper, cluster));
      for (const PodPtr& covered : Covered(pod, request, *decision)) {
        if (!answered.insert(covered->uid).second) continue;
        new_answered += int{IsNew(*covered, options)};
        if (!visit({covered, decision, request.gang, cluster.store().PriorityOf(*covered)})) return;
      }
    }
  }
}

}  // namespace cardroom
