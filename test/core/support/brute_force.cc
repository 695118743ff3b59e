#include "test/core/support/brute_force.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "test/core/support/brute_force_cards.h"
#include "test/core/support/brute_force_rules.h"

namespace cardroom::testing {
namespace {

using Pods = std::vector<const Pod*>;

int64_t Requested(const Pods& pods, const std::string& device) {
  int64_t sum = 0;
  for (const Pod* pod : pods) {
    for (const NamedAmount& wanted : pod->requests.devices) sum += wanted.name == device ? wanted.amount : 0;
  }
  return sum;
}

bool ExtendedResourcesHold(const Node& node, const Pods& all, const Pod& member) {
  return std::ranges::all_of(member.requests.extended, [&](const NamedAmount& wanted) {
    int64_t left = 0;
    for (const NamedAmount& one : node.allocatable.extended) left += one.name == wanted.name ? one.amount : 0;
    for (const Pod* pod : all) {
      for (const NamedAmount& one : pod->requests.extended) left -= one.name == wanted.name ? one.amount : 0;
    }
    return left >= 0;
  });
}

bool AnyWantsGpu(const Pods& members) {
  return std::ranges::any_of(members, [](const Pod* pod) { return pod->pending->WantsCards(); });
}

// A plan that evicts puts no GPU pod on a node in the 20 s after its rest either. Claims pass no device
// plugin.
bool IsOpen(const Node& node, const Pods& members, bool evicts) {
  return !node.rest || !AnyWantsGpu(members) || node.rest->until + absl::Seconds(evicts ? 20 : 0) <= kNow;
}

bool NodeHolds(const Node& node, const Pods& staying, const Pods& members) {
  Pods all = staying;
  all.insert(all.end(), members.begin(), members.end());
  for (const auto& [device, allocatable] : node.allocatable.devices) {
    if (Requested(members, device) > 0 && Requested(all, device) > allocatable) return false;
  }
  int64_t cpu = 0;
  int64_t memory = 0;
  int64_t whole = 0;
  for (const Pod* pod : all) {
    cpu += pod->requests.cpu_millis;
    memory += pod->requests.memory;
    const GpuRequest* request = pod->pending != nullptr ? RequestOn(node, *pod) : nullptr;
    whole += request != nullptr ? request->whole_gpus : Requested({pod}, kCountResource);
  }
  for (const Pod* member : members) {
    if (member->pending->WantsCards() && RequestOn(node, *member) == nullptr) return false;
    if (!ExtendedResourcesHold(node, all, *member)) return false;
    if (!member->pending->node_selector.Matches(node.labels)) return false;
    for (const Pod* other : all) {
      if (other != member && !member->host_ports.empty() && !other->host_ports.empty()) return false;
    }
    if (member->requests.cpu_millis > 0 && cpu > node.allocatable.cpu_millis) return false;
    if (member->requests.memory > 0 && memory > node.allocatable.memory) return false;
    const GpuRequest* request = RequestOn(node, *member);
    if (request != nullptr && request->whole_gpus > 0 && whole > CountedAs(node, kCountResource)->count)
      return false;
  }
  return std::ssize(all) - std::ranges::count(all, PodKind::kRemnant, &Pod::kind) <= node.max_pods;
}

const Membership* MembershipIn(const Pod& pod, const std::string& key) {
  const auto found = std::ranges::find(pod.groups, key, &Membership::key);
  return found == pod.groups.end() ? nullptr : &*found;
}

// Members of the gang, and of the role unless that is empty.
int64_t CountIn(const Pods& pods, const std::string& gang, const std::string& role) {
  return std::ranges::count_if(pods, [&](const Pod* pod) {
    return MembershipIn(*pod, gang) != nullptr && (role.empty() || MembershipIn(*pod, gang)->role == role);
  });
}

bool Selects(const Budget& budget, const Pod& pod) {
  return pod.readiness != Readiness::kPending && budget.ns == pod.ns && budget.selector.Matches(pod.labels);
}

int64_t MinutesAtRisk(const Pod& pod, const Settings& settings) {
  if (!pod.started || pod.readiness == Readiness::kPending || pod.replica) return 0;
  absl::Time since = *pod.started;
  if (pod.checkpoint > since && pod.checkpoint <= kNow) since = pod.checkpoint;
  return std::min(kNow - since, settings.max_work_at_risk) / absl::Minutes(1);
}

}  // namespace

BruteForce::BruteForce(const World& world)
    : world_(world), claims_(world), teams_(world, claims_), priority_(std::numeric_limits<int32_t>::max()) {
  has_rules_ = !world.rule_objects.empty();
  for (const Pod& pod : world.pods) {
    has_rules_ = has_rules_ || !pod.terms.empty();
    if (pod.node.empty()) {
      pending_.push_back(&pod);
      priority_ = std::min(priority_, *pod.priority);
    } else if (!pod.deadline) {
      running_.push_back(&pod);
    }
  }
}

BruteForce::Rank BruteForce::RankOf(const Cost& cost) const {
  const bool swap = world_.settings.fewest_victims_first;
  return {cost.budget_violations,
          cost.highest_priority ? *cost.highest_priority : std::numeric_limits<int64_t>::min(),
          swap ? cost.victims : cost.lost_work, swap ? cost.lost_work : cost.victims, cost.priority_sum};
}

Cost BruteForce::CostOf(const Names& victims) const {
  Cost cost;
  for (const Pod* pod : running_) {
    if (!victims.contains(pod->name)) continue;
    ++cost.victims;
    cost.highest_priority = std::max(cost.highest_priority, pod->priority);
    cost.priority_sum += *pod->priority;
    cost.lost_time += kNow - pod->started.value_or(kNow);
    const int64_t share =
        ShareOf(*pod, *std::ranges::find(world_.nodes, pod->node, &Node::name)) + claims_.ShareOf(*pod);
    const int64_t at_risk = MinutesAtRisk(*pod, world_.settings);
    cost.share += share;
    cost.work_at_risk += share * at_risk;
    cost.lost_work += share * (world_.settings.restart_cost / absl::Minutes(1) + at_risk);
  }
  Pods taken;
  std::ranges::copy_if(running_, std::back_inserter(taken),
                       [&](const Pod* pod) { return victims.contains(pod->name); });
  cost.budget_violations = Violations(taken);
  return cost;
}

// The fewest victims without which every budget holds.
int64_t BruteForce::Violations(const Pods& victims) const {
  std::vector<std::pair<unsigned, int32_t>> budgets;
  unsigned any = 0;
  for (const Budget& budget : world_.budgets) {
    unsigned charged = 0;
    for (size_t i = 0; i < victims.size(); ++i) {
      const bool free = victims[i]->readiness == Readiness::kUnready && budget.frees_unready;
      if (Selects(budget, *victims[i]) && !free) charged |= 1U << i;
    }
    if (std::popcount(charged) <= budget.allowed) continue;
    budgets.emplace_back(charged, budget.allowed);
    any |= charged;
  }
  int fewest = std::popcount(any);
  for (unsigned without = any; without > 0; without = (without - 1) & any) {
    const auto holds = [&](const auto& budget) {
      return std::popcount(budget.first & ~without) <= budget.second;
    };
    if (std::popcount(without) < fewest && std::ranges::all_of(budgets, holds))
      fewest = std::popcount(without);
  }
  return fewest;
}

bool BruteForce::Outranks(const Pod& pod) const {
  return *pod.priority < priority_ || (*pod.priority == priority_ && teams_.MayReclaim(pod, {}));
}

bool BruteForce::MayBeVictim(const Pod& pod) const {
  if (!Outranks(pod) || !teams_.MayEvictAtAll() || !teams_.GuaranteesHold({&pod}) ||
      pod.kind != PodKind::kOrdinary || !pod.do_not_preempt.empty())
    return false;
  const auto selects = [&](const Budget& budget) { return Selects(budget, pod); };
  return pod.grace_period <= patience_ &&
         (!world_.settings.hard_budgets || std::ranges::count_if(world_.budgets, selects) <= 1);
}

bool BruteForce::Allowed(const Names& victims) const {
  Pods taken;
  Pods left;
  for (const Pod* pod : running_) (victims.contains(pod->name) ? taken : left).push_back(pod);
  if (taken.size() != victims.size() || !teams_.GuaranteesHold(taken) ||
      !teams_.CardlessGoAlong(taken, left, priority_))
    return false;
  for (const Pod* pod : taken) {
    if (!MayBeVictim(*pod)) return false;
    for (const Membership& group : pod->groups) {
      if (group.essential && CountIn(left, group.key, "") > 0) return false;
    }
  }
  for (const GangSpec& gang : world_.gangs) {
    const auto falls_below = [&](const std::string& role, int32_t minimum) {
      return CountIn(taken, gang.key, role) > 0 && CountIn(left, gang.key, role) < minimum;
    };
    const bool broken =
        falls_below("", gang.minimum) ||
        std::ranges::any_of(gang.roles, [&](const RoleMinimum& r) { return falls_below(r.name, r.minimum); });
    if (!broken) continue;
    if (CountIn(left, gang.key, "") > 0) return false;
    const auto stays = [&](const GangSpec& other) {
      return AreLinked(gang, other) && CountIn(left, other.key, "") > 0;
    };
    if (std::ranges::any_of(world_.gangs, stays)) return false;
  }
  for (const PreemptionPolicy& policy : world_.policies) {
    if (policy.rules.max_victims && std::ssize(victims) > *policy.rules.max_victims) return false;
  }
  return !world_.settings.hard_budgets || CostOf(victims).budget_violations == 0;
}

bool BruteForce::Awaited(const Pod& pod) const {
  if (!pod.deadline || *pod.deadline + absl::Seconds(60) <= kNow) return false;
  const absl::Duration waited = std::max(kNow - pod.terminating_since, absl::ZeroDuration());
  if (hopeful_ && waited < patience_) return true;
  return *pod.deadline - kNow <= std::max(patience_ - waited, absl::ZeroDuration()) + patience_ / 10;
}

BruteForce::Pods BruteForce::Staying(const Node& node, const Names& gone, bool wait) const {
  Pods staying;
  for (const std::vector<Pod>* pods : {&world_.pods, &claims_.remnants()}) {
    for (const Pod& pod : *pods) {
      if (pod.node == node.name && !gone.contains(pod.name) && !(wait && Awaited(pod)))
        staying.push_back(&pod);
    }
  }
  return staying;
}

// Whether the victims of the members' own priority may be reclaimed for members that are placed so.
bool BruteForce::EqualsMayGo(const Outlook& outlook) const {
  return std::ranges::all_of(running_, [&](const Pod* pod) {
    return !outlook.victims.contains(pod->name) || *pod->priority < priority_ ||
           teams_.MayReclaim(*pod, outlook);
  });
}

bool BruteForce::MeetsMinimums(const Pods& placed) const {
  if (pending_.front()->groups.empty()) return placed.size() == 1;
  return std::ranges::all_of(world_.gangs, [&](const GangSpec& gang) {
    return CountIn(pending_, gang.key, "") == 0 ||
           (CountIn(placed, gang.key, "") >= gang.minimum &&
            std::ranges::all_of(gang.roles, [&](const RoleMinimum& r) {
              return CountIn(placed, gang.key, r.name) >= r.minimum;
            }));
  });
}

// `nodes` holds the node of each member before `next`, or -1 for none.
bool BruteForce::Place(size_t next, std::vector<int>& nodes, const std::vector<Pods>& staying,
                       Outlook& outlook) {
  const auto on = [&](int node) {
    Pods pods;
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (node < 0 ? nodes[i] >= 0 : nodes[i] == node) pods.push_back(pending_[i]);
    }
    return pods;
  };
  Pods possible = on(-1);
  possible.insert(possible.end(), pending_.begin() + static_cast<ptrdiff_t>(next), pending_.end());
  if (!MeetsMinimums(possible)) return false;
  if (next == pending_.size()) {
    outlook.placed.clear();
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (nodes[i] >= 0) outlook.placed.emplace_back(pending_[i], &world_.nodes[nodes[i]]);
    }
    // A member above the minimum may not be placed just to make a victim count in its queue.
    for (size_t i = 0; i < possible.size(); ++i) {
      Pods fewer = possible;
      fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(i));
      if (MeetsMinimums(fewer)) return false;
    }
    if (!QuotasHold(world_, outlook, preempting_quotas_only_) || !teams_.LimitsHold(outlook)) return false;
    if (!ClaimRules::KeepsSharersTogether(outlook.placed)) return false;
    had_room_ = true;
    return EqualsMayGo(outlook) && (!has_rules_ || RulesHold(world_, outlook, at_once_));
  }
  for (int node = static_cast<int>(staying.size()) - 1; node >= -1; --node) {
    nodes.push_back(node);
    bool fits = node < 0;
    if (!fits) {
      const Pods members = on(node);
      const auto [known, added] = known_.try_emplace({node, outlook.least_card, staying[node], members});
      if (added) {
        const Pods read = claims_.AsReadOn(world_.nodes[node], members);
        Node with_large_cards = world_.nodes[node];
        for (Card& card : with_large_cards.gpus.cards)
          card.healthy = card.healthy && card.memory >= outlook.least_card;
        known->second = NodeHolds(world_.nodes[node], staying[node], read) &&
                        CardsCanBeAssigned(with_large_cards, staying[node], read) &&
                        claims_.CanAllocate(world_.nodes[node], staying[node], members);
      }
      fits = known->second && IsOpen(world_.nodes[node], claims_.AsReadOn(world_.nodes[node], members),
                                     !outlook.victims.empty());
    }
    if (fits && Place(next + 1, nodes, staying, outlook)) return true;
    nodes.pop_back();
  }
  return false;
}

bool BruteForce::Fits(const Names& victims, bool wait) {
  std::vector<Pods> staying;
  staying.reserve(world_.nodes.size());
  for (const Node& node : world_.nodes) staying.push_back(Staying(node, victims, wait));
  std::vector<int> nodes;
  Outlook outlook{.victims = victims, .gone = victims};
  for (const Pod& pod : world_.pods) {
    if (wait && Awaited(pod)) outlook.gone.insert(pod.name);
  }
  had_room_ = false;
  at_once_ = !wait && pending_.front()->groups.empty();
  return std::ranges::any_of(teams_.CardSizes(), [&](int64_t size) {
    nodes.clear();
    outlook.least_card = size;
    return Place(0, nodes, staying, outlook);
  });
}

BruteForce::Answer BruteForce::Solve() {
  patience_ = absl::Minutes(10);
  hopeful_ = true;
  if (Fits({}, false)) return {Outcome::kPlace};
  if (Fits({}, true)) return {Outcome::kWait};
  hopeful_ = false;
  const auto left_out = [&](const Pod& pod) {
    return pod.deadline ? *pod.deadline > kNow && !Awaited(pod) : pod.grace_period > patience_;
  };
  for (;; patience_ *= 10) {
    const Answer answer = SolveOnce();
    if (answer.outcome != Outcome::kUnschedulable || std::ranges::none_of(world_.pods, left_out))
      return answer;
  }
}

BruteForce::Answer BruteForce::SolveOnce() {
  if (Fits({}, false)) return {Outcome::kPlace};
  if (Fits({}, true)) return {Outcome::kWait};
  preempting_quotas_only_ = true;
  const bool only_quota_is_short = Fits({}, true);
  preempting_quotas_only_ = false;
  if (only_quota_is_short) return {};
  Pods lower;
  std::ranges::copy_if(running_, std::back_inserter(lower), [&](const Pod* pod) { return Outranks(*pod); });
  Answer best;
  // From the largest set down: if a set does not make room, none of its subsets does. That is not so for
  // affinity and spread, which one victim too many can break.
  std::vector<unsigned> too_few;
  for (unsigned set = (1U << lower.size()) - 1; set > 0; --set) {
    if (std::ranges::any_of(too_few, [&](unsigned larger) { return (set & larger) == set; })) continue;
    Names victims;
    for (size_t i = 0; i < lower.size(); ++i) {
      if ((set >> i & 1) != 0) victims.insert(lower[i]->name);
    }
    const Cost cost = CostOf(victims);
    const bool cheaper =
        best.outcome != Outcome::kPreempt ||
        std::pair(RankOf(cost), cost.lost_time) < std::pair(RankOf(best.cost), best.cost.lost_time);
    if (!cheaper || !Allowed(victims)) continue;
    if (Fits(victims, true)) {
      best = {Outcome::kPreempt, cost};
    } else if (!had_room_) {
      too_few.push_back(set);
    }
  }
  return best;
}

std::string BruteForce::Check(const Decision& decision) const {
  Pods placed;
  Names all_awaited;
  Outlook outlook;
  for (const Victim& victim : decision.victims) outlook.victims.insert(victim.pod->name);
  for (const Node& node : world_.nodes) {
    Pods members;
    std::vector<const Placement*> placements;
    std::vector<std::vector<CardUse>> records;
    Names gone;
    for (const Placement& placement : decision.placements) {
      if (placement.node != node.name) continue;
      members.push_back(*std::ranges::find(pending_, placement.pod->name, &Pod::name));
      placements.push_back(&placement);
      records.push_back(placement.cards);
      outlook.placed.emplace_back(members.back(), &node);
      for (const PodPtr& pod : placement.awaited_elsewhere) {
        if (!pod->deadline && !outlook.victims.contains(pod->name))
          return "awaits the quota of " + pod->name + ", which stays";
        outlook.gone.insert(pod->name);
      }
      for (const PodPtr& pod : placement.awaited) {
        const auto is_it = [&](const Victim& victim) { return victim.pod == pod; };
        const auto known = std::ranges::find(world_.pods, pod->uid, &Pod::uid);
        const bool leaves =
            known != world_.pods.end() ? known->deadline.has_value() : pod->deadline.has_value();
        if (!leaves && std::ranges::none_of(decision.victims, is_it))
          return "awaits " + pod->name + ", which stays";
        gone.insert(pod->kind == PodKind::kRemnant ? pod->uid : pod->name);
      }
      if (!GetsWhatItAsksFor(node, *claims_.AsReadOn(node, members).back(), placement.cards))
        return placement.pod->name + " does not get what it asked for";
    }
    all_awaited.insert(gone.begin(), gone.end());
    const Pods staying = Staying(node, gone, false);
    if (!members.empty() &&
        !(NodeHolds(node, staying, claims_.AsReadOn(node, members)) && CardsHold(node, staying, records)))
      return node.name + " overflows";
    if (std::string fault = claims_.Check(node, staying, placements); !fault.empty()) return fault;
    if (!IsOpen(node, claims_.AsReadOn(node, members), !decision.victims.empty()))
      return node.name + " is not open after its rest";
    placed.insert(placed.end(), members.begin(), members.end());
  }
  if (!QuotasHold(world_, outlook, /*preempting_only=*/false)) return "a quota is exceeded";
  outlook.least_card = std::numeric_limits<int64_t>::max();
  for (const Placement& placement : decision.placements) {
    const Node& node = *std::ranges::find(world_.nodes, placement.node, &Node::name);
    for (const CardUse& use : placement.cards)
      outlook.least_card =
          std::min(outlook.least_card, std::ranges::find(node.gpus.cards, use.card_id, &Card::id)->memory);
  }
  if (!teams_.LimitsHold(outlook)) return "a team is beyond its max";
  if (!EqualsMayGo(outlook)) return "it reclaims beyond its guarantee";
  outlook.gone.insert(all_awaited.begin(), all_awaited.end());
  if (!RulesHold(world_, outlook, decision.outcome == Outcome::kPlace && pending_.front()->groups.empty()))
    return "a rule of affinity, spread, volumes or domains is broken";
  if (!ClaimRules::KeepsSharersTogether(outlook.placed)) return "a claim is allocated on two nodes";
  if (!MeetsMinimums(placed)) return "too few members are placed";
  for (size_t i = 0; i < placed.size(); ++i) {
    Pods fewer = placed;
    fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(i));
    if (MeetsMinimums(fewer)) return placed[i]->name + " is above the minimum";
  }
  return "";
}

std::string OverCommitment(const std::vector<Node>& nodes, const std::vector<Pod>& pods) {
  for (const Node& node : nodes) {
    int64_t cpu = 0;
    int64_t whole = 0;
    std::vector<std::vector<CardUse>> records;
    for (const Pod& pod : pods) {
      if (pod.node != node.name) continue;
      cpu += pod.requests.cpu_millis;
      whole += pod.gpu.whole_gpus;
      records.push_back(pod.gpu.cards);
    }
    if (cpu > node.allocatable.cpu_millis) return "the CPUs of " + node.name;
    if (node.gpus.dialect == &kPlainGpus && whole > node.gpus.counted.front().count)
      return "the GPUs of " + node.name;
    for (const Card& card : node.gpus.cards) {
      if (Overflows(card, records)) return card.id + " of " + node.name;
    }
  }
  return "";
}

}  // namespace cardroom::testing
