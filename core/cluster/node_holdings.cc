#include "core/cluster/node_holdings.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "core/cluster/table_builder.h"

namespace cardroom {
namespace {

// How long Kubernetes' controller may take to deallocate a claim whose pods have gone.
constexpr absl::Duration kDeallocationTime = absl::Seconds(5);

int32_t NewHolding(Holding holding, const std::vector<AllocatedDevice>& devices, NodeState& state) {
  const DeviceTable& table = *state.dra.table;
  for (const AllocatedDevice& result : devices) {
    const int32_t device = table.Find(result);
    if (device < 0) continue;
    holding.devices.push_back(result);
    table.AddUses(device, result, holding.uses);
  }
  if (holding.devices.empty()) return -1;
  MergeUses(holding.uses);
  state.dra.holdings.push_back(std::move(holding));
  state.now.counters.push_back(0);
  return static_cast<int32_t>(state.dra.holdings.size()) - 1;
}

// -1 if none of its devices is on the node.
int32_t HoldingFor(const Pod& pod, const ClaimGrant& grant, NodeState& state) {
  std::string key = HoldingKey(pod.ns, pod.uid, grant);
  const int32_t known = state.dra.FindHolding(key, grant.devices);
  return known >= 0
             ? known
             : NewHolding({.key = std::move(key), .ns = pod.ns, .claim = grant.claim}, grant.devices, state);
}

void AddDistinct(const HoldingList& more, HoldingList& holdings) {
  for (const int32_t holding : more) {
    if (std::ranges::count(holdings, holding) == 0) holdings.push_back(holding);
  }
}

class HoldingsBuilder {
 public:
  HoldingsBuilder(ClusterState& cluster, NodeState& state) : cluster_(cluster), state_(state) {}

  DeviceUsers Run() {
    std::map<std::string, DeviceClaimPtr> claims;
    for (const std::string& pool : state_.dra.table->pools) {
      for (DeviceClaimPtr& claim : cluster_.store.dra.ClaimsIn(pool)) claims[claim->Key()] = claim;
    }
    for (const auto& [key, claim] : claims) AddClaim(*claim);
    std::vector<PodPtr> pods;
    std::ranges::copy_if(cluster_.store.PodsOn(state_.node->name), std::back_inserter(pods),
                         [](const PodPtr& pod) { return pod->granted || !pod->device_claims.empty(); });
    std::ranges::sort(pods, {}, &Pod::uid);
    for (const PodPtr& pod : pods) AddPod(*pod);
    for (const auto& [holding, users] : users_of_) ShareOut(holding, users);
    for (auto& [pod, own] : users_.pods) {
      for (const int32_t holding : own.holdings)
        std::ranges::copy(state_.dra.holdings[holding].uses, std::back_inserter(own.uses));
      MergeUses(own.uses);
    }
    return std::move(users_);
  }

 private:
  void AddClaim(const DeviceClaim& claim) {
    const std::string key = claim.extended ? HoldingKey(claim.ns, claim.owner, {}) : claim.Key();
    const int32_t holding =
        NewHolding({.key = key, .ns = claim.ns, .claim = claim.name}, claim.devices, state_);
    if (holding < 0) return;
    by_claim_[claim.Key()] = holding;
    bool fixed = claim.other_consumers || !claim.finalizer || claim.pods.empty();
    std::vector<std::string> gone;
    for (const std::string& uid : claim.pods) {
      const PodPtr pod = cluster_.store.FindPodByUid(uid);
      if (pod == nullptr || pod->phase != PodPhase::kActive) {
        gone.push_back(uid);
      } else if (pod->node == state_.node->name) {
        users_of_[holding].insert(pod.get());
      } else {
        fixed = true;
      }
    }
    if (!fixed) {
      for (const std::string& uid : gone) users_of_[holding].insert(&RemnantOf(uid, claim));
      return;
    }
    for (const int32_t own : state_.dra.WithDevices(holding)) state_.dra.holdings[own].fixed = true;
  }

  // It has the pod's UID, so a hold that awaits the pod awaits it.
  const Pod& RemnantOf(const std::string& uid, const DeviceClaim& claim) {
    const absl::Time since = cluster_.orphaned_since.try_emplace(claim.Key(), cluster_.now).first->second;
    const auto known = std::ranges::find(users_.remnants, uid, &Pod::uid);
    if (known != users_.remnants.end()) return **known;
    return *users_.remnants.emplace_back(
        std::make_shared<const Pod>(Pod{.ns = claim.ns,
                                        .name = absl::StrCat(claim.name, " (a claim whose pod has gone)"),
                                        .uid = uid,
                                        .node = state_.node->name,
                                        .kind = PodKind::kRemnant,
                                        .deadline = since + kDeallocationTime}));
  }

  // The controller adds a bound pod to its claims by itself, so it counts before that.
  void AddPod(const Pod& pod) {
    for (const DeviceClaimRef& ref : pod.device_claims) {
      const auto found = by_claim_.find(absl::StrCat(pod.ns, "/", ref.claim));
      if (!ref.anticipated && found != by_claim_.end()) users_of_[found->second].insert(&pod);
    }
    if (!pod.granted) return;
    for (const ClaimGrant& grant : *pod.granted) {
      if (const int32_t holding = HoldingFor(pod, grant, state_); holding >= 0)
        users_of_[holding].insert(&pod);
    }
  }

  void ShareOut(int32_t holding, const std::set<const Pod*>& users) {
    const DeviceTable& table = *state_.dra.table;
    int64_t share = 0;
    for (const AllocatedDevice& result : state_.dra.holdings[holding].devices) {
      const int32_t device = table.Find(result);
      if (table.units[table.devices[device].unit].is_card) share += table.ShareOf(device, result);
    }
    const int64_t pods =
        std::ranges::count_if(users, [](const Pod* p) { return p->kind != PodKind::kRemnant; });
    const HoldingList all = state_.dra.WithDevices(holding);
    for (const Pod* pod : users) {
      PodHoldings& own = users_.pods[pod];
      AddDistinct(all, own.holdings);
      if (pods > 0 && pod->kind == PodKind::kRemnant) continue;
      const int64_t sharers = pods > 0 ? pods : std::ssize(users);
      own.share += static_cast<int32_t>(DivideUp(share, sharers));
      if (cluster_.teams.tree() != nullptr) own.for_team.Add(state_.dra.holdings[holding], sharers, table);
    }
  }

  ClusterState& cluster_;
  NodeState& state_;
  absl::flat_hash_map<std::string, int32_t> by_claim_;
  std::map<int32_t, std::set<const Pod*>> users_of_;
  DeviceUsers users_;
};

std::shared_ptr<const DeviceTable> TableOf(const std::string& node, ClusterState& cluster) {
  if (cluster.store.dra.PoolsOn(node).empty()) return nullptr;
  const auto [entry, added] = cluster.device_tables.try_emplace(node);
  if (added) entry->second = BuildDeviceTable(node, cluster.store.dra);
  return entry->second;
}

// What the resident's holdings take, but for the fixed ones.
std::vector<CounterUse> UsesInReach(const NodeState& state, int resident) {
  std::vector<CounterUse> uses;
  for (const int32_t i : state.dra.of_residents[resident]) {
    const Holding& holding = state.dra.holdings[i];
    if (!holding.fixed) uses.insert(uses.end(), holding.uses.begin(), holding.uses.end());
  }
  MergeUses(uses);
  return uses;
}

void LayOutCounterUsers(NodeState& state) {
  const DeviceTable& table = *state.dra.table;
  std::vector<std::pair<int32_t, CardResident>> all;
  state.device_users.clear();
  for (int i = 0; i < std::ssize(state.residents); ++i) {
    const Resident& resident = state.residents[i];
    const size_t first = all.size();
    int units = 0;
    for (const CounterUse& use : UsesInReach(state, i)) {
      units += int{all.size() == first || table.unit_of[all.back().first] != table.unit_of[use.counter]};
      all.emplace_back(use.counter, CardResident{.load = {.memory = use.amount},
                                                 .priority = resident.priority,
                                                 .share = resident.share,
                                                 .unsaved = resident.unsaved.latest(),
                                                 .resident = static_cast<int16_t>(i),
                                                 .leaving = resident.leaving,
                                                 .guarded = resident.guarded});
    }
    for (size_t k = first; k < all.size(); ++k)
      all[k].second.span = static_cast<uint8_t>(std::min(units, 255));
    if (units > 0) state.device_users.push_back(all.back().second);
  }
  std::ranges::stable_sort(all, {}, &std::pair<int32_t, CardResident>::first);
  state.counter_users.clear();
  state.counter_users.reserve(all.size());
  state.first_counter_user.assign(table.counters.size() + 1, 0);
  for (const auto& [counter, user] : all) {
    state.counter_users.push_back(user);
    state.any_guarded_on_card = state.any_guarded_on_card || user.guarded;
    ++state.first_counter_user[counter + 1];
  }
  for (size_t i = 1; i < state.first_counter_user.size(); ++i)
    state.first_counter_user[i] += state.first_counter_user[i - 1];
}

}  // namespace

DeviceUsers AddHoldings(ClusterState& cluster, NodeState& state) {
  DeviceUsage& dra = state.dra;
  dra.table = TableOf(state.node->name, cluster);
  if (dra.table == nullptr) return {};
  state.has_devices = true;
  state.irregular = state.irregular || state.dialect != &kNoGpus;
  state.device_layout = dra.table->layout;
  for (const DeviceTable::Attribute& attribute : dra.table->attributes)
    state.attribute_values.push_back(attribute.values);
  dra.first_counter = static_cast<int32_t>(state.now.counters.size());
  dra.first_holding = dra.first_counter + static_cast<int32_t>(dra.table->counters.size());
  dra.holdings.resize(dra.table->holdings);
  for (const DeviceTable::Device& device : dra.table->devices) {
    if (device.holding >= 0) dra.holdings[device.holding].uses = device.set_uses;
    state.shares_devices = state.shares_devices || device.published->shareable;
  }
  state.now = state.EmptyRoom();
  DeviceUsers users = HoldingsBuilder(cluster, state).Run();
  for (const ReservationPtr& reservation : cluster.ledger.ReservationsOn(state.node->name)) {
    for (const Hold& hold : reservation->holds) {
      if (hold.placement.node == state.node->name) AddHoldings(hold.placement, state);
    }
  }
  return users;
}

void AddHoldings(const Placement& placement, NodeState& state) {
  if (!state.has_devices) return;
  for (const ClaimGrant& grant : placement.claims) HoldingFor(*placement.pod, grant, state);
}

HoldingList HoldingsOf(const Placement& placement, const NodeState& state) {
  HoldingList holdings;
  for (const ClaimGrant& grant : placement.claims) {
    const Pod& pod = *placement.pod;
    const int32_t holding = state.dra.FindHolding(HoldingKey(pod.ns, pod.uid, grant), grant.devices);
    if (holding >= 0) AddDistinct(state.dra.WithDevices(holding), holdings);
  }
  return holdings;
}

ClaimedCards CardsOfNewHoldings(const Placement& placement, const NodeState& state) {
  ClaimedCards cards;
  for (const int32_t i : HoldingsOf(placement, state)) {
    const auto has_it = [&](const HeldRoom& held) { return std::ranges::count(held.holdings, i) > 0; };
    if (state.dra.holdings[i].residents.empty() && std::ranges::none_of(state.holds, has_it))
      cards.Add(state.dra.holdings[i], 1, *state.dra.table);
  }
  return cards;
}

void SumDeviceUsers(NodeState& state) {
  LayOutCounterUsers(state);
  for (const Holding& holding : state.dra.holdings) {
    int tiers = 0;
    for (const int32_t i : holding.residents) {
      if (!state.residents[i].leaving) tiers = std::max(tiers, state.TiersUpTo(state.residents[i].priority));
    }
    if (holding.fixed || tiers == 0) continue;
    const size_t first = (tiers - 1) * state.now.counters.size() + state.dra.first_counter;
    for (const CounterUse& use : holding.uses) state.counters_freed[first + use.counter] += use.amount;
  }
}

void SumDeviceTiers(NodeState& state) {
  const DeviceTable& table = *state.dra.table;
  state.device_tiers.clear();
  state.device_tiers.reserve(table.devices.size());
  const int most = std::min(static_cast<int>(state.priorities.size()), kManyTiers - 1);
  for (const DeviceTable::Device& device : table.devices) {
    int tiers = 0;
    const auto need = [&](const CounterUse& use) {
      const int32_t counter = state.dra.first_counter + use.counter;
      const int64_t deficit = use.amount - state.now.counters[counter];
      while (tiers <= most && (tiers > 0 ? state.CountersFreedBy(tiers)[counter] : 0) < deficit) ++tiers;
    };
    need({device.counter, table.counters[device.counter]});
    std::ranges::for_each(device.set_uses, need);
    state.device_tiers.push_back(static_cast<uint8_t>(tiers <= most ? tiers : kManyTiers));
  }
}

float CardsTakenByClaims(const NodeState& state) {
  float cards = 0;
  for (int32_t unit = 0; unit < std::ssize(state.dra.table->units); ++unit) {
    if (state.dra.table->units[unit].is_card)
      cards += state.dra.table->PartTaken(unit, &state.now.counters[state.dra.first_counter]);
  }
  return cards;
}

}  // namespace cardroom
