// The questions of a round, and its end. Placing is in placing.cc.
#include "server/volcano/session.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "core/base/status.h"

namespace cardroom::server {
namespace {

// A round that lasts longer has lost its end.
constexpr absl::Duration kLongestRound = absl::Minutes(10);

// Volcano reclaims on the first node that works, and lets go only a random few of a queue's pods in each
// round. So the cheapest node is waited for this many rounds. After the second number, every other round
// offers all candidates, and the outcome is accepted if no victim of it can be spared.
constexpr int kRoundsForBestNode = 5;
constexpr int kRoundsForBestVictims = 20;

void Mark(std::vector<bool>& nodes, NodeId id) {
  if (std::ssize(nodes) <= id) nodes.resize(id + 1);
  nodes[id] = true;
}

bool IsMarked(const std::vector<bool>& nodes, NodeId id) { return id < std::ssize(nodes) && nodes[id]; }

// Volcano's sums must see the awaited pods go too, and those may be another plan's victims.
std::vector<PodPtr> InTheWay(const Placement& placement, const std::vector<Victim>& victims,
                             const Ledger& ledger) {
  std::vector<PodPtr> pods;
  for (const Victim& victim : victims) {
    if (victim.pod->node == placement.node) pods.push_back(victim.pod);
  }
  for (const PodPtr& pod : placement.awaited) {
    const bool named = std::ranges::any_of(pods, [&](const PodPtr& other) { return other->uid == pod->uid; });
    if (!named && ledger.FindClaim(pod->uid) != nullptr) pods.push_back(pod);
  }
  return pods;
}

std::vector<std::string> Among(const Uids& candidates, const std::vector<PodPtr>& pods) {
  std::vector<std::string> uids;
  for (const PodPtr& pod : pods) {
    if (candidates.contains(pod->uid)) uids.push_back(pod->uid);
  }
  return uids;
}

bool MayEvict(const RoundPlan& plan) {
  const Request& request = plan.request;
  return !request.refusal && !request.no_eviction && !request.above_minimum && plan.withheld.empty();
}

}  // namespace

absl::StatusOr<PodPtr> Session::Resolve(const SessionPod& pod) {
  if (const PodPtr stored = engine_.guarded().FindPod(pod.uid)) {
    return engine_.Resolve({.sent = stored});
  }
  const auto unknown = [&] {
    return absl::NotFoundError("there is no pod with the UID " + documents::Quoted(pod.uid));
  };
  absl::StatusOr<kube::Conversion> sent = engine_.converter().ConvertPod(pod.json);
  if (!sent.ok()) return unknown();
  const auto copy = std::make_shared<const Pod>(std::get<Pod>(std::move(sent->value)));
  if (copy->uid != pod.uid || (copy->pending && copy->pending->container_count == 0)) return unknown();
  CARDROOM_ASSIGN(trusted, engine_.ResolveTrusted({.sent = copy}));
  if (trusted->uid != pod.uid) return unknown();
  return trusted;
}

Session::Task& Session::Enter(const SessionPod& pod) {
  const absl::Time now = engine_.guarded().Now();
  if (!tasks_.empty() && now - round_began_ > kLongestRound) EndRound(/*in_doubt=*/true);
  if (tasks_.empty()) round_began_ = now;
  const auto [entry, added] = tasks_.try_emplace(pod.uid);
  Task& task = entry->second;
  if (!added && task.problem.ok()) return task;
  if (!added && !engine_.guarded().FindPod(pod.uid)) return task;
  absl::StatusOr<PodPtr> resolved = Resolve(pod);
  task.problem = resolved.status();
  if (!resolved.ok()) return task;
  task.pod = *std::move(resolved);
  // It is pending to its scheduler, so a bind that had begun has failed.
  const ReservationPtr held = engine_.guarded().FindReservation(pod.uid);
  if ((held && held->Find(pod.uid)->state == HoldState::kBinding) ||
      records_.Carries(*task.pod, pod.json).value_or(false)) {
    records_.Remove(task.pod);
  }
  return task;
}

void Session::SetCourse(Task& task, bool afresh) {
  if (!afresh && task.course.generation == generation_) return;
  Course& course = task.course = {.generation = generation_};
  task.swept.clear();
  task.best_reclaim = nullptr;
  {
    const StateLock state(engine_.guarded());
    course.view = state->view();
    const PodPtr stored = state->store().FindPodByUid(task.pod->uid);
    if (const absl::Status pending = CheckPending(stored); !pending.ok()) {
      course.reason = std::string(pending.message());
      return;
    }
    if (stored) task.pod = stored;
    if (const ReservationPtr held = state->ledger().FindByPod(task.pod->uid)) {
      course.placement = held->Find(task.pod->uid)->placement;
      course.victims = InTheWay(*course.placement, held->plan->victims, state->ledger());
      std::erase_if(course.victims, [&](const PodPtr& pod) { return !state->ledger().FindClaim(pod->uid); });
      course.evicts = held->draft && !held->plan->victims.empty();
      course.reason = "room is held for it on another node";
      return;
    }
  }
  Job& job = jobs_[JobOf(*task.pod)];
  const auto is_task = [&](const Member& member) { return member.pod->uid == task.pod->uid; };
  if (afresh || job.generation != generation_ || std::ranges::none_of(job.plan->request.members, is_task)) {
    job.plan = planner_.Preempt(task.pod);
    job.generation = generation_;
  }
  course.plan = job.plan;
  const Decision& decision = *job.plan->decision;
  const Placement* placement = job.reclaiming ? nullptr : job.plan->PlacementOf(*task.pod);
  if (placement == nullptr) {
    course.reason = !job.plan->withheld.empty() ? job.plan->withheld
                    : decision.has_plan()       ? "its gang's minimum is planned without it"
                                                : decision.reason();
    return;
  }
  course.placement = *placement;
  course.victims = InTheWay(*placement, decision.victims, StateLock(engine_.guarded())->ledger());
  course.evicts = !decision.victims.empty();
  course.reason = "a better place is planned";
}

NodeAnswer Session::StandingOn(const Task& task, NodeId node) const {
  const Course& course = task.course;
  const NodeState& state = *course.view->nodes[node];
  if (!course.placement) {
    // To Volcano, the victims that another member has claimed still run, and it must evict them itself.
    const bool reclaimable =
        course.plan && MayEvict(*course.plan) &&
        std::ranges::any_of(state.residents, [&](const Resident& resident) {
          return OfOtherQueue(resident, course.plan->request) && (!resident.leaving || resident.claimed);
        });
    return {reclaimable ? Standing::kNeedsVictims : Standing::kRefused, course.reason};
  }
  if (course.placement->node != state.node->name) {
    // Until the plan is accepted, another job may take its room or its victims.
    const bool certain = !course.plan || course.plan->decision->outcome == Outcome::kPlace;
    return {certain ? Standing::kRefused : Standing::kNotChosen, course.reason};
  }
  // Some releases of Volcano ask again after each eviction, and go on until the node passes.
  const auto evicted = [&](const PodPtr& victim)
                           ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return drafts_.MayBeEvicted(*victim); };
  if (!course.evicts || (task.preempting && std::ranges::all_of(course.victims, evicted)))
    return {Standing::kFits};
  return {Standing::kNeedsVictims, "pods must be preempted first"};
}

NodeAnswer Session::Check(const SessionPod& pod, const std::string& node) {
  const MutexLock lock(mutex_);
  Task& task = Enter(pod);
  if (!task.problem.ok()) return {.reason = std::string(task.problem.message())};
  if (!task.pod->pending->WantsGpu()) return {Standing::kNoGpu};
  if (drafts_.ModeOf(pod.uid) != nullptr) TakeBack(task);
  SetCourse(task, /*afresh=*/false);
  std::optional<NodeId> id = task.course.view->FindNode(node);
  if (id ? IsMarked(task.swept, *id) : engine_.view()->FindNode(node).has_value()) {
    SetCourse(task, /*afresh=*/true);
    id = task.course.view->FindNode(node);
  }
  if (!id) return {.reason = "Cardroom does not know the node"};
  Mark(task.swept, *id);
  Mark(task.passed, *id);
  return StandingOn(task, *id);
}

std::string Session::PlannedNode(const SessionPod& pod) {
  const MutexLock lock(mutex_);
  Task& task = Enter(pod);
  if (!task.problem.ok() || !task.pod->pending->WantsGpu()) return "";
  SetCourse(task, /*afresh=*/false);
  task.preempting = true;
  return task.course.placement ? task.course.placement->node : "";
}

std::optional<std::vector<std::string>> Session::ChooseVictims(const SessionPod& pod, const std::string& node,
                                                               const Uids& candidates, bool other_queues) {
  const MutexLock lock(mutex_);
  Task& task = Enter(pod);
  if (!task.problem.ok()) return std::vector<std::string>();
  if (!task.pod->pending->WantsGpu()) return std::nullopt;
  SetCourse(task, /*afresh=*/false);
  task.preempting = true;
  task.reclaim_node.clear();
  const Course& course = task.course;
  if (!course.placement) {
    const bool reclaims = other_queues && course.plan && MayEvict(*course.plan);
    return reclaims ? ChooseFromOtherQueues(task, node, candidates) : std::vector<std::string>();
  }
  if (course.placement->node != node) return std::vector<std::string>();
  task.visited.insert(node);
  task.listed.insert(candidates.begin(), candidates.end());
  jobs_[JobOf(*task.pod)].listed.insert(candidates.begin(), candidates.end());
  return Among(candidates, course.victims);
}

std::vector<std::string> Session::ChooseFromOtherQueues(Task& task, const std::string& node,
                                                        const Uids& candidates) {
  task.reclaims = true;
  const int failed = declined_.FailedReclaims(task.pod->uid);
  const int taken = drafts_.VictimCount(*task.pod);
  if (!task.best_reclaim) task.best_reclaim = planner_.BestReclaim(task.pod, taken);
  const Decision& best = *task.best_reclaim->decision;
  // Nobody could approve a plan that changes from node to node.
  const bool choosy = !best.victims.empty() && (failed < kRoundsForBestNode || best.needs_approval);
  if (!best.has_plan() || (choosy && best.placements.front().node != node)) return {};

  const RoundPlanPtr plan = planner_.Reclaim(task.pod, node, candidates, taken);
  const Placement* placement = plan->PlacementOf(*task.pod);
  if (placement == nullptr || (best.victims.empty() && !plan->decision->victims.empty())) return {};
  std::vector<std::string> offer = Among(
      candidates, InTheWay(*placement, plan->decision->victims, StateLock(engine_.guarded())->ledger()));
  if (!choosy && !best.victims.empty() && failed >= kRoundsForBestVictims && failed % 2 == 1)
    offer.assign(candidates.begin(), candidates.end());
  task.reclaim_node = node;
  task.reclaim_offer = {offer.begin(), offer.end()};
  return offer;
}

void Session::NoteEviction(const std::string& victim_uid, bool undone) {
  if (engine_.health().standby) return;
  const MutexLock lock(mutex_);
  drafts_.NoteEviction(victim_uid, undone);
}

void Session::Learn(const Task& task, absl::Time now) {
  const Course& course = task.course;
  if (!course.view) return;
  const std::string& uid = task.pod->uid;
  RoundResult result{.reclaim_failed = task.reclaims && drafts_.ModeOf(uid) == nullptr};
  const ReservationPtr held = engine_.guarded().FindReservation(uid);
  const auto awaits_others = [&] {
    return StateLock(engine_.guarded())->cluster().RuleStandingOf(*held, uid) ==
           Cluster::RuleStanding::kAwaitsOthers;
  };
  if (course.placement && !task.tried && (!held || (held->ready() && !awaits_others()))) {
    result.node = course.placement->node;
    const std::optional<NodeId> id = course.view->FindNode(result.node);
    if (!(id && IsMarked(task.passed, *id)) && !task.visited.contains(result.node)) {
      if (!task.passed.empty()) result.setback = RoundResult::Setback::kNodeNotOffered;
    } else if (task.preempting) {
      result.setback = RoundResult::Setback::kNotPlaced;
      for (const PodPtr& victim : course.victims) {
        if (!task.listed.contains(victim->uid)) result.not_listed.push_back(victim->uid);
      }
    }
  }
  const bool unmodelled =
      course.plan && std::ranges::any_of(course.plan->request.members,
                                         [](const Member& member) { return !member.unmodelled.empty(); });
  if (unmodelled || result.setback == RoundResult::Setback::kNodeNotOffered ||
      declined_.NeedsPassedNodes(uid, now)) {
    auto names = std::make_shared<std::vector<std::string>>();
    for (const NodeId id : course.view->index->order) {
      if (IsMarked(task.passed, id)) names->push_back(course.view->nodes[id]->node->name);
    }
    result.passed = std::move(names);
  }
  const std::string why = absl::StrCat("the scheduler declines ", result.node, " for ", task.pod->Key());
  if (declined_.Learn(uid, std::move(result), now) && held) {
    ChangeLock(engine_.guarded())->cluster().Release(held->id, why);
  }
}

void Session::EndRound(bool in_doubt) {
  const absl::Time now = engine_.guarded().Now();
  for (const auto& [uid, task] : tasks_) Learn(task, now);
  declined_.Prune(now);
  records_.Retry();
  for (const PodPtr& pod : drafts_.Close(in_doubt)) records_.Remove(pod);
  tasks_.clear();
  jobs_.clear();
  abandoned_.clear();
}

void Session::Close(bool in_doubt) {
  const MutexLock lock(mutex_);
  EndRound(in_doubt);
}

}  // namespace cardroom::server
