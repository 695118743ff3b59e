#include "core/queue_limit.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace cardroom {
namespace {

// Beside Queue::capability.
using QueueAmounts = std::vector<int64_t>;

class Limit {
 public:
  explicit Limit(const Request& request)
      : request_(request), capability_(request.limited_queue->capability), room_(capability_.size()) {
    for (size_t i = 0; i < room_.size(); ++i) room_[i] = capability_[i].amount;
    for (const NodeId id : request.view->index->order) {
      const NodeState& node = *request.view->nodes[id];
      for (const Resident& resident : node.residents) {
        if (Counts(resident)) Add(*resident.pod, -1, room_);
      }
      for (const HeldRoom& held : node.holds) {
        if (held.queue == request.queue) Add(*held.pod, -1, room_);
      }
    }
  }

  // The first resource of which the queue would have too much. Empty if the plan fits.
  std::string Exceeded(const Decision& plan) const {
    QueueAmounts asked(room_.size());
    QueueAmounts left = room_;
    absl::flat_hash_set<std::string_view> victims;
    absl::flat_hash_set<std::string_view> nodes;
    for (const Victim& victim : plan.victims) victims.insert(victim.pod->uid);
    for (const Placement& placement : plan.placements) {
      Add(*placement.pod, 1, asked);
      if (!nodes.insert(placement.node).second) continue;
      for (const Resident& resident :
           request_.view->nodes[*request_.view->FindNode(placement.node)]->residents) {
        if (Counts(resident) && victims.contains(resident.pod->uid)) Add(*resident.pod, 1, left);
      }
    }
    for (size_t i = 0; i < asked.size(); ++i) {
      if (asked[i] > 0 && asked[i] > left[i]) return capability_[i].name;
    }
    return "";
  }

  // The request with the queue's shortfall as a resource, of which no node has any free.
  Request Charged() {
    Request charged = request_;
    auto view = std::make_shared<View>(*request_.view);
    for (const NodeId id : view->index->order) {
      const NodeState& node = *request_.view->nodes[id];
      if (std::ranges::any_of(node.residents, [&](const Resident& r) { return Counts(r); })) {
        view->nodes.Set(id, std::make_shared<const NodeState>(Charged(node)));
      }
    }
    charged.view = std::move(view);
    QueueAmounts left = room_;
    for (Member& member : charged.members) {
      QueueAmounts unpaid = UseOf(*member.pod);
      for (size_t i = 0; i < unpaid.size(); ++i) {
        if (unpaid[i] == 0) continue;
        const int64_t paid = std::min(unpaid[i], left[i]);  // Negative where the queue is over its limit.
        unpaid[i] -= paid;
        left[i] -= paid;
      }
      member.pod = Charged(member.pod, unpaid);
    }
    return charged;
  }

  // Puts the real pods back in a plan for Charged().
  void Restore(Decision& plan) const {
    const auto restore = [&](PodPtr& pod) {
      if (const auto real = originals_.find(pod.get()); real != originals_.end()) pod = real->second;
    };
    for (Victim& victim : plan.victims) restore(victim.pod);
    for (Placement& placement : plan.placements) {
      restore(placement.pod);
      std::ranges::for_each(placement.awaited, restore);
    }
  }

 private:
  bool Counts(const Resident& resident) const {
    return resident.queue == request_.queue && !resident.leaving && !resident.pod->queue_use.empty();
  }

  // Saturates, so that absurd requests cannot overflow.
  void Add(const Pod& pod, int sign, QueueAmounts& amounts) const {
    constexpr int64_t kMost = int64_t{1} << 61;
    for (size_t i = 0; i < amounts.size(); ++i) {
      const auto use = std::ranges::find(pod.queue_use, capability_[i].name, &NamedAmount::name);
      if (use != pod.queue_use.end()) amounts[i] = std::clamp(amounts[i] + sign * use->amount, -kMost, kMost);
    }
  }

  QueueAmounts UseOf(const Pod& pod) const {
    QueueAmounts use(room_.size());
    Add(pod, 1, use);
    return use;
  }

  // The names sort after every real resource.
  void Append(const QueueAmounts& amounts, std::vector<NamedAmount>& extended) const {
    for (size_t i = 0; i < amounts.size(); ++i) {
      if (amounts[i] > 0) extended.push_back({"~" + capability_[i].name, amounts[i]});
    }
  }

  PodPtr Charged(const PodPtr& pod, const QueueAmounts& amounts) {
    auto copy = std::make_shared<Pod>(*pod);
    Append(amounts, copy->requests.extended);
    originals_[copy.get()] = pod;
    return copy;
  }

  NodeState Charged(NodeState state) {
    QueueAmounts total(room_.size());
    for (int32_t i = 0; i < std::ssize(state.residents); ++i) {
      Resident& resident = state.residents[i];
      if (Counts(resident)) {
        Add(*resident.pod, 1, total);
        resident.pod = Charged(resident.pod, UseOf(*resident.pod));
      }
      if (state.residents[resident.shape].pod->requests != resident.pod->requests) resident.shape = i;
    }
    auto node = std::make_shared<Node>(*state.node);
    Append(total, node->allocatable.extended);
    state.now.extended.resize(node->allocatable.extended.size());
    state.later.extended.resize(node->allocatable.extended.size());
    state.node = std::move(node);
    return state;
  }

  const Request& request_;
  const std::vector<NamedAmount>& capability_;
  QueueAmounts room_;
  absl::flat_hash_map<const Pod*, PodPtr> originals_;
};

}  // namespace

Decision WithinQueue(const Request& request, absl::FunctionRef<Decision(const Request&)> search) {
  Decision cheapest = search(request);
  if (!request.limited_queue || !cheapest.has_plan()) return cheapest;
  Limit limit(request);
  const std::string exceeded = limit.Exceeded(cheapest);
  if (exceeded.empty()) return cheapest;

  const std::string full =
      absl::StrCat("queue ", request.limited_queue->name, " is at its capability of ", exceeded);
  const Request charged = limit.Charged();
  Decision plan = search(charged);
  limit.Restore(plan);
  const bool exact = request.members.size() == 1;
  if (!plan.has_plan() || !limit.Exceeded(plan).empty()) {
    return {.reason = absl::StrCat(full, ", and ",
                                   request.no_eviction.empty()
                                       ? "no eviction that is allowed would make enough room in it"
                                       : request.no_eviction),
            .proven_optimal = exact && plan.proven_optimal,
            .retry_at = plan.retry_at,
            .steps = cheapest.steps + plan.steps};
  }
  absl::StrAppend(&plan.reason, "; ", full);
  plan.steps += cheapest.steps;
  if (!exact) {
    plan.proven_optimal = false;
    plan.lower_bound = cheapest.lower_bound;
  }
  return plan;
}

}  // namespace cardroom
