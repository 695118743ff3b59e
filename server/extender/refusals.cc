#include "server/extender/refusals.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "server/journal/tenant_reason.h"

namespace cardroom::server {
namespace {

std::vector<RefusedNodes> RefuseAll(size_t count, std::string_view cause, std::string reason,
                                    bool resolvable) {
  if (count == 0) return {};
  RefusedNodes all{std::string(cause), std::move(reason), resolvable, std::vector<int32_t>(count)};
  std::iota(all.positions.begin(), all.positions.end(), 0);
  return {std::move(all)};
}

class Groups {
 public:
  void Add(int32_t position, const Verdict& verdict, const NodeState& node) {
    // On most nodes the words follow from the cause alone, and are not built again.
    Usual& usual = usual_[static_cast<uint8_t>(verdict.cause)][verdict.eviction_could_help ? 1 : 0];
    const bool detailed = HasDetail(verdict.cause, node);
    const int group = detailed || usual.group < 0 ? Find(Name(verdict.cause), Describe(verdict.cause, node),
                                                         verdict.eviction_could_help)
                                                  : usual.group;
    if (!detailed) usual.group = group;
    groups_[group].lacks_room = verdict.cause >= Cause::kAntiAffinity;
    groups_[group].positions.push_back(position);
  }

  void AddUnknown(int32_t position) {
    groups_[Find("UNKNOWN_NODE", "the node is not known to Cardroom", false)].positions.push_back(position);
  }

  std::vector<RefusedNodes> Take() { return std::move(groups_); }

 private:
  struct Usual {
    int group = -1;
  };

  int Find(std::string_view cause, std::string reason, bool resolvable) {
    const auto [entry, added] = index_.try_emplace({cause, reason, resolvable}, std::ssize(groups_));
    if (added) groups_.push_back({std::string(cause), std::move(reason), resolvable});
    return entry->second;
  }

  std::vector<RefusedNodes> groups_;
  absl::flat_hash_map<std::tuple<std::string_view, std::string, bool>, int> index_;
  std::array<std::array<Usual, 2>, 256> usual_;
};

std::string WhyHeld(const Reservation& reservation, const Pod& pod) {
  const std::string& node = reservation.Find(pod.uid)->placement.node;
  if (reservation.ready())
    return absl::StrCat("room is held on ", node, ", which the scheduler did not offer");
  const auto awaits_pods = [](const Hold& hold) { return !hold.placement.awaited.empty(); };
  if (std::ranges::none_of(reservation.holds, awaits_pods))
    return absl::StrCat("room is held on ", node, "; waiting for it to become usable again");
  const std::string whom = reservation.plan->victims.empty() ? "terminating pods" : "preempted pods";
  return absl::StrCat("room is held on ", node, "; waiting for ", whom, " to exit",
                      reservation.gang.empty() ? "" : " for the whole gang");
}

// A scheduler keeps the pod's nomination if some resolvable node has a pod of lower priority, and it tries
// its own preemption on every such node. So where the held node still has a victim, no other is resolvable.
std::vector<RefusedNodes> RefuseWhileHeld(const Reservation& reservation, const Pod& pod,
                                          const Offer& offer) {
  const Placement& placement = reservation.Find(pod.uid)->placement;
  std::vector<RefusedNodes> refused = RefuseAll(offer.nodes->size(), "HELD", WhyHeld(reservation, pod), true);
  const auto held = std::ranges::find(*offer.nodes, placement.node);
  const bool has_victim = std::ranges::any_of(reservation.plan->victims, [&](const Victim& victim) {
    return victim.priority < reservation.priority &&
           std::ranges::count(placement.awaited, victim.pod->uid, &Pod::uid) > 0;
  });
  if (!has_victim || held == offer.nodes->end() || offer.nodes->size() == 1) return refused;
  RefusedNodes others = refused.front();
  refused.front().positions = {static_cast<int32_t>(held - offer.nodes->begin())};
  std::erase(others.positions, refused.front().positions.front());
  others.eviction_could_help = false;
  refused.push_back(std::move(others));
  return refused;
}

}  // namespace

SortedNodes SortNodes(const Request& request, const std::vector<NodeId>& candidates) {
  if (request.refusal) {
    return {.refused = RefuseAll(candidates.size(), Name(request.refusal->outcome), request.refusal->reason(),
                                 false)};
  }
  const std::vector<Verdict> verdicts = JudgeFit(request);
  SortedNodes sorted;
  Groups groups;
  for (int32_t position = 0; position < std::ssize(candidates); ++position) {
    const NodeId id = candidates[position];
    if (id == kUnknownNode) {
      groups.AddUnknown(position);
    } else if (verdicts[id].cause == Cause::kFits) {
      sorted.fitting.push_back(position);
    } else {
      groups.Add(position, verdicts[id], *request.view->nodes[id]);
    }
  }
  sorted.refused = groups.Take();
  return sorted;
}

std::vector<RefusedNodes> RefuseOffer(const Answer& answer, const Question& question, const Offer& offer) {
  const size_t count = offer.nodes->size();
  const Decision& decision = *answer.decision;
  if (answer.reservation) return RefuseWhileHeld(*answer.reservation, *question.pod, offer);
  if (!answer.plan_id.empty())
    return RefuseAll(count, "PROPOSED", ReasonForTenant(decision, question.pod->ns), false);
  if (!answer.request || answer.request->refusal || decision.outcome == Outcome::kInvalid ||
      !answer.gang.empty()) {
    return RefuseAll(count, Name(decision.outcome), decision.reason(), false);
  }

  const Request& request = *answer.request;
  std::vector<NodeId> candidates;
  for (const std::string& name : *offer.nodes) {
    candidates.push_back(request.view->FindNode(name).value_or(kUnknownNode));
  }
  SortedNodes sorted = SortNodes(request, candidates);
  // No node's verdict tells of a device that would do, and that only another scheduler can give.
  const bool unserved = std::ranges::any_of(
      decision.obstacles, [](const Reason& reason) { return reason.code == "DEVICE_NOT_SERVED"; });
  for (RefusedNodes& group : sorted.refused) {
    // The scheduler's own victims would be of no use: the server has just tried all that are allowed.
    group.eviction_could_help = false;
    if (group.lacks_room || unserved || group.cause == Name(Cause::kKept))
      absl::StrAppend(&group.reason, " (", InWords(decision.obstacles), ")");
  }
  if (!sorted.fitting.empty()) {
    sorted.refused.push_back({std::string(Name(decision.outcome)), decision.reason(), false, sorted.fitting});
  }
  return sorted.refused;
}

}  // namespace cardroom::server
