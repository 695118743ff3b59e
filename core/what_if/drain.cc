#include "core/what_if/drain.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "core/what_if/affected.h"
#include "core/what_if/moved_claims.h"
#include "core/what_if/replacement.h"

namespace cardroom {
namespace {

class Drainer {
 public:
  Drainer(Cluster& cluster, absl::Time now, const DrainOptions& options)
      : cluster_(cluster), now_(now), options_(options) {}

  Drain Run() {
    std::optional<Cluster> unchanged;
    if (cluster_.store().waiting_gpu_pod_count() > 0) unchanged = cluster_;
    Cordon();
    const ViewPtr before = cluster_.Publish(now_);
    ListPods(*before);
    // The pods that are pending already take their turns in the first round.
    for (bool first = true; EvictWhatBudgetsAllow() || !new_pods_.empty(); first = false) PlanNewPods(first);
    ExplainBlocked(*before);
    if (unchanged) result_.affected = FindAffected(*unchanged, now_, PlanRestOfBacklog(), options_.restrict);
    for (auto& [key, pod] : pods_) result_.pods.push_back(std::move(pod));
    return std::move(result_);
  }

 private:
  void Cordon() {
    for (const std::string& name : options_.nodes) {
      Node node = *cluster_.store().nodes.at(name);
      node.cordoned = true;
      cluster_.Apply(std::move(node));
    }
  }

  void ListPods(const View& view) {
    std::map<GroupId, std::vector<std::pair<PodPtr, uint64_t>>> members;
    for (const std::string& name : std::set(options_.nodes.begin(), options_.nodes.end())) {
      for (const Resident& resident : view.nodes[*view.FindNode(name)]->residents) {
        const Pod& pod = *resident.pod;
        if (resident.leaving || pod.kind == PodKind::kPlaceholder || !options_.pods.Matches(pod.labels))
          continue;
        DrainedPod& drained = pods_[pod.Key()] = {.pod = resident.pod};
        if (pod.kind == PodKind::kDaemonSet || pod.kind == PodKind::kMirror) {
          drained.fate = Fate::kStays;
          drained.reason = pod.kind == PodKind::kMirror ? "it is a mirror pod" : "it belongs to a DaemonSet";
          continue;
        }
        for (const GroupRef& ref : resident.group_refs)
          members[ref.group].emplace_back(resident.pod, ref.quorums);
      }
    }
    for (const auto& [id, leaving] : members) NoteIfBroken(*view.groups[id], leaving);
  }

  // `leaving` has each member's GroupRef::quorums.
  void NoteIfBroken(const GroupState& group, const std::vector<std::pair<PodPtr, uint64_t>>& leaving) {
    for (size_t quorum = 0; quorum < group.spare.size(); ++quorum) {
      const auto counts = [&](const auto& member) { return ((member.second >> quorum) & 1) != 0; };
      if (std::ranges::count_if(leaving, counts) <= group.spare[quorum]) continue;
      for (const auto& [pod, quorums] : leaving) pods_.at(pod->Key()).broken_group = group.name;
    }
  }

  // Whether it evicted any.
  bool EvictWhatBudgetsAllow() {
    DisruptionBudgets& budgets = cluster_.budgets();
    bool any = false;
    for (auto& [key, drained] : pods_) {
      if (drained.fate != Fate::kBlocked) continue;
      const DisruptionBudgets::Cover cover = budgets.Covering(*drained.pod);
      const auto spent = [&](BudgetId id) { return budgets.states()[id]->allowed <= 0; };
      if (cover.selecting > 1 || std::ranges::any_of(cover.charged, spent)) continue;
      budgets.Debit(*drained.pod);
      RemoveWithClaims(cluster_, *drained.pod);
      Replace(drained);
      any = true;
    }
    return any;
  }

  void Replace(DrainedPod& drained) {
    drained.node.clear();
    if (drained.pod->replacement == nullptr) {
      drained.fate = Fate::kNotRecreated;
      drained.reason = "it has no controller, so nothing creates it again";
      return;
    }
    drained.fate = Fate::kNoPlace;
    cluster_.Apply(ReplacementOf(*drained.pod, now_));
    new_pods_.insert(drained.pod->uid);
  }

  void PlanNewPods(bool with_backlog) {
    std::vector<BacklogEntry> entries;
    const auto keep = [&](const BacklogEntry& entry) {
      entries.push_back(entry);
      return true;
    };
    PlanBacklog(cluster_, now_, keep,
                {.restrict = options_.restrict,
                 .new_pods = std::exchange(new_pods_, {}),
                 .new_pods_only = !with_backlog});
    std::map<std::string, DrainedPod> victims;
    for (const BacklogEntry& entry : entries) {
      const Placement* placement = entry.decision->Find(entry.pod->uid);
      const bool held = placement != nullptr && cluster_.ledger().FindByPod(entry.pod->uid) != nullptr;
      if (held) CarryOut(*entry.decision, *placement);
      const auto found = pods_.find(entry.pod->Key());
      if (found == pods_.end()) {
        if (held) backlog_.push_back(entry);
        continue;
      }
      result_.entries.push_back(entry);
      DrainedPod& drained = found->second;
      drained.reason = held ? "" : entry.decision->reason();
      if (!held) continue;
      drained.fate = Fate::kMoves;
      drained.node = placement->node;
      cluster_.budgets().Refund(*drained.pod);
      for (const Victim& victim : entry.decision->victims) {
        victims.try_emplace(
            victim.pod->Key(),
            DrainedPod{.pod = victim.pod, .evicted_for = entry.pod, .broken_group = victim.group});
      }
    }
    // A victim may be a pod that has just moved, and so is listed already.
    for (auto& [key, victim] : victims) Replace(pods_.try_emplace(key, std::move(victim)).first->second);
  }

  // Returns the decisions for the pods that were pending before the drain.
  std::vector<BacklogEntry> PlanRestOfBacklog() {
    const auto keep = [&](const BacklogEntry& entry) {
      if (!pods_.contains(entry.pod->Key())) backlog_.push_back(entry);
      return true;
    };
    PlanBacklog(cluster_, now_, keep,
                {.restrict = options_.restrict, .new_pods = new_pods_, .followers = kMostFollowers});
    return std::move(backlog_);
  }

  void CarryOut(const Decision& decision, const Placement& placement) {
    const auto remove = [&](const PodPtr& pod) { RemoveWithClaims(cluster_, *pod); };
    for (const Victim& victim : decision.victims) remove(victim.pod);
    std::ranges::for_each(placement.awaited, remove);
    std::ranges::for_each(placement.awaited_elsewhere, remove);
    Pod bound = AsBound(placement, now_);
    if (!bound.controller.kind.empty()) bound.replacement = placement.pod->pending;
    cluster_.Apply(std::move(bound));
  }

  void ExplainBlocked(const View& before) {
    std::map<std::string, BlockingBudget> blocking;
    for (auto& [key, drained] : pods_) {
      if (drained.fate != Fate::kBlocked) continue;
      const DisruptionBudgets::Cover cover = cluster_.budgets().Covering(*drained.pod);
      std::vector<std::string> names;
      for (const BudgetId id : cover.charged) {
        const BudgetState& budget = *before.budgets[id];
        names.push_back(budget.name);
        blocking.try_emplace(budget.name, BlockingBudget{budget.name, budget.allowed})
            .first->second.pods.push_back(drained.pod);
      }
      drained.reason = absl::StrJoin(names, ", ");
      if (cover.selecting > 1) {
        drained.reason =
            "the Eviction API refuses a pod that several disruption budgets select: " + drained.reason;
      } else {
        drained.reason = "disruption budget " + drained.reason +
                         (blocking.at(drained.reason).allowed == 0
                              ? " allows no eviction"
                              : " is used up by evicted pods that do not start again");
      }
    }
    for (auto& [name, budget] : blocking) result_.budgets.push_back(std::move(budget));
  }

  Cluster& cluster_;
  const absl::Time now_;
  const DrainOptions& options_;
  std::map<std::string, DrainedPod> pods_;     // By "namespace/name". kBlocked until it is evicted.
  absl::flat_hash_set<std::string> new_pods_;  // The replacements that have not been planned yet.
  std::vector<BacklogEntry> backlog_;  // For the pods that were pending, and have had their last turn.
  Drain result_;
};

}  // namespace

Drain PlanDrain(Cluster& cluster, absl::Time now, const DrainOptions& options) {
  return Drainer(cluster, now, options).Run();
}

}  // namespace cardroom
