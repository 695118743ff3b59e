#include "core/search/take_quota.h"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>

namespace cardroom {
namespace {

void Add(const QuotaAmounts& more, QuotaAmounts& sum) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += more[i];
}

bool HelpsWith(const QuotaAmounts& amounts, const QuotaAmounts& missing) {
  for (size_t i = 0; i < missing.size(); ++i) {
    if (missing[i] > 0 && amounts[i] > 0) return true;
  }
  return false;
}

// Finds the quota for one plan.
class QuotaFinder {
 public:
  QuotaFinder(const SearchContext& search, Decision& plan)
      : search_(search),
        request_(search.request()),
        plan_(plan),
        need_(request_.quotas.size()),
        room_(LeftOf(request_)),
        from_victims_(need_.size()) {
    absl::flat_hash_map<const Pod*, const MemberClass*> classes;
    for (const MemberClass& member_class : search.classes()) {
      for (const int member : member_class.members)
        classes[request_.members[member].pod.get()] = &member_class;
    }
    for (const Placement& placement : plan.placements) {
      const NodeId id = *search.view().FindNode(placement.node);
      targets_.insert(id);
      Add(QuotaNeedOn(request_, *classes.at(placement.pod.get()), search.node(id)), need_);
      for (const PodPtr& pod : placement.awaited) awaited_.insert(pod.get());
      for (const PodPtr& pod : placement.awaited_elsewhere) awaited_.insert(pod.get());
    }
  }

  std::optional<size_t> Run() {
    AddVictims();
    if (!Shortfall(need_, room_).empty() && request_.reach >= Reach::kWaiting) AddTerminating();
    QuotaAmounts in_the_end = room_;
    for (const Source& source : leaving_) Add(source.amounts, in_the_end);
    if (!Shortfall(need_, room_).empty() && request_.reach == Reach::kEviction) TakeOverHolds(in_the_end);
    const QuotaAmounts missing = Shortfall(need_, in_the_end);
    if (!missing.empty()) return std::ranges::max_element(missing) - missing.begin();
    Await();
    for (size_t i = 0; i < need_.size(); ++i) {
      const QuotaLimit& limit = request_.quotas[i];
      const int64_t least =
          need_[i] > 0 ? need_[i] - (room_[i] - limit.left) : std::numeric_limits<int64_t>::min();
      plan_.basis.quotas.push_back({limit, least, std::max<int64_t>(need_[i] - from_victims_[i], 0)});
    }
    return std::nullopt;
  }

 private:
  // A pod that gives quota back when it has gone.
  struct Source {
    bool extra = false;  // The plan does not wait for it anyway.
    absl::Time deadline;
    NodeId node = 0;
    PodPtr pod;
    QuotaAmounts amounts;
  };

  void AddVictims() {
    for (const Victim& victim : plan_.victims) {
      const NodeId id = *search_.view().FindNode(victim.pod->node);
      Source source{!awaited_.contains(victim.pod.get()), request_.now + victim.pod->grace_period, id,
                    victim.pod, QuotaAmounts(need_.size())};
      AddUse(request_, *std::ranges::find(search_.node(id).residents, victim.pod, &Resident::pod),
             source.amounts);
      for (size_t i = 0; i < need_.size(); ++i) {
        const bool targets_only = request_.quotas[i].counts_targets_only();
        if (!targets_only || targets_.contains(id)) from_victims_[i] += source.amounts[i];
        // A queue does not wait for them to go.
        if (targets_only && targets_.contains(id)) room_[i] += source.amounts[i];
        if (targets_only) source.amounts[i] = 0;
      }
      leaving_.push_back(std::move(source));
    }
  }

  void AddTerminating() {
    for (const NodeId id : search_.view().nodes_in_flux) {
      for (const Resident& resident : search_.node(id).residents) {
        if (!search_.WorthWaitingFor(resident)) continue;
        leaving_.push_back({!awaited_.contains(resident.pod.get()), resident.deadline, id, resident.pod,
                            QuotaAmounts(need_.size())});
        AddUse(request_, resident, leaving_.back().amounts);
      }
    }
  }

  void RelyOn(NodeId id) { plan_.basis.nodes.push_back({id, search_.node(id).version}); }

  // Those that the plan displaces anyway come first, then the lowest priority, then the newest.
  void TakeOverHolds(QuotaAmounts& in_the_end) {
    std::map<std::tuple<bool, int32_t, ReservationId>, std::pair<QuotaAmounts, std::vector<NodeId>>> holds;
    for (const NodeId id : search_.view().nodes_in_flux) {
      for (const HeldRoom& held : search_.node(id).holds) {
        if (!search_.MayTakeOver(held)) continue;
        const bool extra = std::ranges::count(plan_.displaced, held.reservation) == 0;
        auto& [amounts, nodes] = holds[{extra, held.priority, -held.reservation}];
        amounts.resize(need_.size());
        AddUse(request_, held, amounts);
        nodes.push_back(id);
      }
    }
    for (const auto& [order, held] : holds) {
      const auto& [extra, priority, negated_id] = order;
      if (extra && !HelpsWith(held.first, Shortfall(need_, in_the_end))) continue;
      if (extra) plan_.displaced.push_back(-negated_id);
      Add(held.first, room_);
      Add(held.first, in_the_end);
      for (const NodeId id : held.second) RelyOn(id);
    }
  }

  void Await() {
    std::ranges::stable_sort(leaving_, {}, [](const Source& s) { return std::pair(s.extra, s.deadline); });
    for (const Source& source : leaving_) {
      if (!HelpsWith(source.amounts, Shortfall(need_, room_))) continue;
      Add(source.amounts, room_);
      RelyOn(source.node);
      std::vector<PodPtr>& awaited = plan_.placements.front().awaited_elsewhere;
      if (std::ranges::count(awaited, source.pod) == 0) awaited.push_back(source.pod);
      if (plan_.outcome == Outcome::kPlace) plan_.outcome = Outcome::kWait;
    }
  }

  const SearchContext& search_;
  const Request& request_;
  Decision& plan_;
  QuotaAmounts need_;
  QuotaAmounts room_;  // What is left, with what the plan has taken so far.
  QuotaAmounts from_victims_;
  absl::flat_hash_set<NodeId> targets_;
  absl::flat_hash_set<const Pod*> awaited_;
  std::vector<Source> leaving_;
};

}  // namespace

std::optional<size_t> TakeQuota(const SearchContext& search, Decision& plan) {
  return QuotaFinder(search, plan).Run();
}

void OrderForQueue(const SearchContext& search, CandidatePlan& candidate) {
  const Request& request = search.request();
  if (candidate.node_plans.size() < 2 || candidate.victims.empty() ||
      std::ranges::none_of(request.quotas, &QuotaLimit::counts_targets_only))
    return;
  struct Stop {
    QuotaAmounts freed;
    QuotaAmounts need;
    NodePlan node_plan;
  };
  std::vector<Stop> stops;
  for (NodePlan& node_plan : candidate.node_plans) {
    const NodeState& node = search.node(node_plan.node);
    Stop stop{QuotaAmounts(request.quotas.size()), QuotaAmounts(request.quotas.size())};
    for (const MemberClass* member_class : node_plan.classes)
      Add(QuotaNeedOn(request, *member_class, node), stop.need);
    for (const PodRef victim : candidate.victims) {
      if (victim.node == node_plan.node) AddUse(request, node.residents[victim.resident], stop.freed);
    }
    stop.node_plan = std::move(node_plan);
    stops.push_back(std::move(stop));
  }
  std::ranges::stable_sort(stops, std::less(), &Stop::freed);
  candidate.node_plans.clear();
  for (QuotaAmounts room = LeftOf(request); !stops.empty();) {
    auto next = std::ranges::find_if(stops, [&](const Stop& stop) {
      QuotaAmounts with_victims = room;
      Add(stop.freed, with_victims);
      return Shortfall(stop.need, with_victims).empty();
    });
    if (next == stops.end()) --next;
    for (size_t i = 0; i < room.size(); ++i) room[i] += next->freed[i] - next->need[i];
    candidate.node_plans.push_back(std::move(next->node_plan));
    stops.erase(next);
  }
}

}  // namespace cardroom
