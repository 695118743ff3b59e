#include "core/cluster/node_builder.h"

#include <algorithm>
#include <bit>

#include <map>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "core/cluster/claim_lookup.h"
#include "core/cluster/node_devices.h"
#include "core/cluster/node_holdings.h"
#include "core/packing/workload_mix.h"
#include "core/view/card_usage.h"

namespace cardroom {
namespace {

struct ResidentUsage {
  Resident resident;
  CardUsage usage;
  const PodHoldings* claimed = nullptr;
};

ResidentUsage MeasureResident(const PodPtr& pod, const PodHoldings* claimed, const NodeState& state,
                              ClusterState& cluster) {
  CardUsage usage = UsageOf(pod->gpu.cards, pod->gpu.whole_gpus, *state.gpus);
  AddCountedUses(*pod, state, usage.counters);
  // On a node that advertises none, a claim has stood for them.
  const bool counted = state.counts_whole_gpus && (claimed == nullptr || state.allocatable[kWholeGpus] > 0);
  const int64_t whole_gpus = counted ? pod->gpu.CountedWholeGpus() : 0;
  const Claim* claim = cluster.ledger.FindClaim(pod->uid);
  const GangSpec* job = cluster.store.HonouredSpecOf(*pod);
  DisruptionBudgets::Cover budgets = cluster.budgets.Covering(*pod);
  const int32_t priority = cluster.store.PriorityOf(*pod);
  Resident resident{
      .priority = priority,
      .share =
          ShareOf(*pod, whole_gpus, usage.share + (claimed != nullptr ? claimed->share : 0), *state.gpus),
      .queue = cluster.quotas.IdOf(cluster.store.QueueOf(*pod)),
      .leaving = pod->deadline || claim != nullptr,
      .claimed = claim != nullptr,
      .job_marked = job != nullptr && !job->do_not_preempt.empty() && priority >= job->marked_from,
      .slow = pod->grace_period > cluster.settings.max_wait,
      .two_budgets = cluster.settings.hard_budgets && budgets.selecting > 1,
      .doubted = usage.doubted,
      .cards = usage.mask,
      .scalars = ScalarsOf(*pod, whole_gpus),
      .quota_use = cluster.quotas.UseOf(*pod, cluster.store),
      .started = StartOf(*pod),
      .unsaved = Unsaved::Of(*pod),
      .deadline = pod->deadline.value_or(claim != nullptr ? claim->deadline : absl::InfiniteFuture()),
      .budgets = std::move(budgets.charged),
      .group_refs = cluster.groups.GroupRefsOf(*pod),
      .pod = pod};
  if (state.dialect->resource_quota) resident.quota_use.cards = usage.total;
  if (const TeamTree* teams = cluster.teams.tree()) {
    const ClaimedCards claims = claimed != nullptr ? claimed->for_team : ClaimedCards();
    const int64_t amount = TeamAmountOfCards(pod->gpu.cards, usage, *state.gpus) +
                           TeamAmountOfCounted(*pod, whole_gpus, *state.gpus) + claims.amount;
    resident.quota_use.team = teams->UseOf(*pod, teams->TeamOf(*pod), amount, claims.driver);
    resident.quota_use.team.shares = claims.shared;
  }
  if (resident.leaving) resident.quota_use.account(QuotaKind::kQueue) = kNoAccount;
  resident.guarded = resident.job_marked || resident.slow || resident.two_budgets ||
                     pod->kind != PodKind::kOrdinary || pod->system || pod->unreadable ||
                     !pod->do_not_preempt.empty() || pod->cooldown > absl::ZeroDuration();
  return {std::move(resident), std::move(usage), claimed};
}

bool ComesFirst(const ResidentUsage& first, const ResidentUsage& second) {
  const Resident& a = first.resident;
  const Resident& b = second.resident;
  return std::tie(a.priority, a.share, b.started, a.pod->ns, a.pod->name) <
         std::tie(b.priority, b.share, a.started, b.pod->ns, b.pod->name);
}

bool SameShape(const ResidentUsage& first, const ResidentUsage& second) {
  const Resident& a = first.resident;
  const Resident& b = second.resident;
  const bool same_devices = first.claimed == second.claimed ||
                            (first.claimed && second.claimed && first.claimed->uses == second.claimed->uses);
  return same_devices && a.cards == b.cards && a.scalars == b.scalars &&
         first.usage.cards == second.usage.cards && first.usage.counters == second.usage.counters &&
         a.budgets == b.budgets && a.group_refs == b.group_refs && a.quota_use == b.quota_use &&
         a.pod->ns == b.pod->ns && a.pod->requests == b.pod->requests;
}

// Like residents have equal priority and share, so only one run of the order needs comparing.
void NumberShapes(std::vector<ResidentUsage>& all) {
  std::vector<int> shapes;
  for (int i = 0; i < std::ssize(all); ++i) {
    Resident& resident = all[i].resident;
    if (i > 0 &&
        (all[i - 1].resident.priority != resident.priority || all[i - 1].resident.share != resident.share)) {
      shapes.clear();
    }
    const auto like = std::ranges::find_if(shapes, [&](int other) { return SameShape(all[other], all[i]); });
    resident.shape = like == shapes.end() ? shapes.emplace_back(i) : *like;
  }
}

void LayOutCardResidents(const std::vector<ResidentUsage>& all, NodeState& state) {
  state.first_card_resident = {0};
  size_t count = 0;
  for (const ResidentUsage& measured : all) count += std::popcount(measured.usage.mask);
  state.card_residents.reserve(count);
  for (int card = 0; card < state.card_count(); ++card) {
    for (size_t i = 0; i < all.size(); ++i) {
      const auto& [resident, usage, claimed] = all[i];
      if ((usage.mask & CardBit(card)) == 0) continue;
      state.card_residents.push_back({.load = usage.cards[card],
                                      .priority = resident.priority,
                                      .share = resident.share,
                                      .unsaved = resident.unsaved.latest(),
                                      .resident = static_cast<int16_t>(i),
                                      .span = static_cast<uint8_t>(std::popcount(usage.mask)),
                                      .guarded = resident.guarded});
      if (!usage.doubted) state.used[card] += usage.cards[card];
    }
    state.first_card_resident.push_back(static_cast<int32_t>(state.card_residents.size()));
  }
}

void LayOutCounters(const std::vector<ResidentUsage>& all, NodeState& state) {
  state.first_counter_use.reserve(all.size() + 1);
  state.first_counter_use.push_back(0);
  for (const ResidentUsage& measured : all) {
    std::ranges::copy(measured.usage.counters, std::back_inserter(state.counter_uses));
    state.first_counter_use.push_back(static_cast<int32_t>(state.counter_uses.size()));
    if (!state.has_devices) continue;
    const auto position = static_cast<int32_t>(state.dra.of_residents.size());
    state.dra.of_residents.push_back(measured.claimed != nullptr ? measured.claimed->holdings
                                                                 : HoldingList());
    for (const int32_t holding : state.dra.of_residents.back())
      state.dra.holdings[holding].residents.push_back(position);
  }
}

void SumCounterTiers(NodeState& state) {
  const size_t counters = state.now.counters.size();
  state.counters_freed.assign(state.priorities.size() * counters, 0);
  for (int i = 0; i < std::ssize(state.residents); ++i) {
    if (state.residents[i].leaving) continue;
    const size_t first = (state.TiersUpTo(state.residents[i].priority) - 1) * counters;
    for (const CounterUse& use : state.CountersOf(i)) state.counters_freed[first + use.counter] += use.amount;
  }
  if (state.has_devices) SumDeviceUsers(state);
  for (size_t i = counters; i < state.counters_freed.size(); ++i)
    state.counters_freed[i] += state.counters_freed[i - counters];
}

void SumTiers(NodeState& state) {
  const size_t cards = state.capacity.size();
  state.unguarded_up_to.assign(state.priorities.size(), {});
  state.freed.assign(state.priorities.size() * cards, {});
  for (const Resident& resident : state.residents) {
    if (resident.leaving || resident.guarded) continue;
    Scalars& sum = state.unguarded_up_to[state.TiersUpTo(resident.priority) - 1];
    for (int i = 0; i < kScalarCount; ++i) sum[i] += resident.scalars[i];
  }
  for (int card = 0; card < state.card_count(); ++card) {
    for (const CardResident& on_card : state.ResidentsOn(card)) {
      state.any_guarded_on_card = state.any_guarded_on_card || on_card.guarded;
      if (!on_card.leaving)
        state.freed[(state.TiersUpTo(on_card.priority) - 1) * cards + card] += on_card.load;
    }
  }
  for (size_t tier = 1; tier < state.priorities.size(); ++tier) {
    for (int i = 0; i < kScalarCount; ++i)
      state.unguarded_up_to[tier][i] += state.unguarded_up_to[tier - 1][i];
  }
  for (size_t i = cards; i < state.freed.size(); ++i) state.freed[i] += state.freed[i - cards];
}

void AddResidents(const Store::PodSet& pods, ClusterState& cluster, NodeState& state) {
  const DeviceUsers users = AddHoldings(cluster, state);
  std::vector<ResidentUsage> all;
  all.reserve(pods.size());
  const auto measure = [&](const PodPtr& pod) {
    const auto found = state.has_devices ? users.pods.find(pod.get()) : users.pods.end();
    all.push_back(MeasureResident(pod, found == users.pods.end() ? nullptr : &found->second, state, cluster));
  };
  std::ranges::for_each(pods, measure);
  std::ranges::for_each(users.remnants, measure);
  std::ranges::sort(all, ComesFirst);
  NumberShapes(all);
  LayOutCardResidents(all, state);
  if (state.has_counters()) LayOutCounters(all, state);
  state.residents.reserve(all.size());
  state.signatures.reserve(all.size());
  const bool teams = cluster.teams.tree() != nullptr;
  if (teams) state.team_members.reserve(all.size());
  for (ResidentUsage& measured : all) {
    const Resident& resident = state.residents.emplace_back(std::move(measured.resident));
    NoteHostPorts(*resident.pod, state);
    state.signatures.push_back(resident.pod->signature);
    if (teams) state.team_members.push_back({resident.quota_use.team, resident.priority});
    state.any_doubted = state.any_doubted || resident.doubted;
    state.awaits_exit =
        state.awaits_exit || (resident.pod->deadline && (resident.cards & state.with_instances) != 0);
    state.any_slow = state.any_slow || resident.slow;
    state.any_overlap = state.any_overlap || resident.budgets.size() > 1;
  }
  SumResidents(state);
}

void ApplyRest(ClusterState& cluster, NodeState& state) {
  if (!state.node->rest) return;
  const Rest& rest = *state.node->rest;
  if (cluster.now < rest.until) {
    state.resting = !state.gpus_unusable;
    absl::StrAppend(&state.gpu_problem, state.gpu_problem.empty() ? "" : "; ", "it rests until ",
                    absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", rest.until, absl::UTCTimeZone()),
                    ", because its kubelet rejected a GPU pod: ", rest.cause);
    state.gpus_unusable = true;
    cluster.timed_nodes.emplace(rest.until, state.node->name);
  } else if (cluster.now < rest.until + Rest::kProbeTime) {
    state.awaits_probe = true;
    cluster.timed_nodes.emplace(rest.until + Rest::kProbeTime, state.node->name);
  }
}

int16_t LineAt(const NodeState& state) {
  if (!state.one_at_a_time()) return 0;
  return static_cast<int16_t>(
      std::ranges::count_if(state.residents, [](const Resident& r) { return r.pod->hand_off.awaited; }) +
      std::ranges::count(state.holds, HoldState::kBinding, &HeldRoom::state));
}

float Taken(int64_t free, int64_t capacity) {
  return capacity > 0 ? std::clamp(1 - static_cast<float>(free) / static_cast<float>(capacity), 0.0F, 1.0F)
                      : 0;
}

float FullnessOf(const NodeState& state) {
  float sum = 0;
  auto cards = static_cast<float>(state.card_count());
  for (int card = 0; card < state.card_count(); ++card) {
    sum += std::max(Taken(state.now.cards[card].memory, state.capacity[card].memory),
                    Taken(state.now.cards[card].cores, state.capacity[card].cores));
  }
  for (const CountedDevices& devices : state.gpus->counted) {
    const float size = static_cast<float>(devices.ShareOf(devices.count)) / 1000;
    sum += size * Taken(state.FreeOf(devices, state.now), devices.count);
    cards += size;
  }
  if (state.has_devices) {
    sum += CardsTakenByClaims(state);
    cards += static_cast<float>(state.dra.table->cards);
  }
  return cards > 0 ? sum / cards : Taken(state.now.scalars[kCpu], state.allocatable[kCpu]);
}

void GaugeRoom(NodeState& state) {
  constexpr int64_t kMostIdle = 1 << 20;
  state.fullness = FullnessOf(state);
  const int64_t idle = state.dialect == &kPlainGpus ? state.now.scalars[kWholeGpus] : 0;
  state.idle_cards = static_cast<int32_t>(std::clamp<int64_t>(idle, 0, kMostIdle));
  state.levels.assign(state.capacity.size(), 0);
  ForEachBit(state.usable, [&](int card) {
    state.levels[card] = static_cast<uint8_t>(Gauge(state.capacity[card]).Room(state.now.cards[card]));
    state.idle_cards += int{state.levels[card] == kIdleLevel};
  });
}

// A holding can be joined for nothing only if it is in use in both rooms.
void LowerTo(const NodeState& state, const Room& other, Room& room) {
  for (int i = 0; i < kScalarCount; ++i) room.scalars[i] = std::min(room.scalars[i], other.scalars[i]);
  for (size_t i = 0; i < room.cards.size(); ++i) room.cards[i] = Min(room.cards[i], other.cards[i]);
  for (size_t i = 0; i < room.extended.size(); ++i)
    room.extended[i] = std::min(room.extended[i], other.extended[i]);
  const size_t amounts = room.counters.size() - state.dra.holdings.size();
  for (size_t i = 0; i < room.counters.size(); ++i) {
    const auto [low, high] = std::minmax(room.counters[i], other.counters[i]);
    room.counters[i] = i < amounts ? low : high;
  }
}

}  // namespace

NodeState EmptyNode(std::shared_ptr<const Node> node, std::shared_ptr<const Inventory> gpus, View& view) {
  NodeState state;
  state.unusable = !node->unusable.empty();
  state.allocatable = {node->allocatable.cpu_millis, node->allocatable.memory,
                       node->allocatable.ephemeral_storage, node->max_pods};
  state.node = std::move(node);
  state.gpus = std::move(gpus);
  DescribeDevices(state, view);
  CountDevices(state);
  state.now = state.later = state.EmptyRoom();
  GaugeRoom(state);
  return state;
}

void NoteHostPorts(const Pod& pod, NodeState& state) {
  state.any_ports = state.any_ports || !pod.host_ports.empty();
}

void SumResidents(NodeState& state) {
  state.priorities.clear();
  state.newest = 0;
  for (const Resident& resident : state.residents) {
    if (resident.leaving) {
      state.any_leaving = true;
      state.first_deadline = std::min(state.first_deadline, resident.deadline);
      state.last_deadline = std::max(state.last_deadline, resident.deadline);
      state.terminating_since = std::min(state.terminating_since, resident.pod->terminating_since);
      continue;
    }
    if (state.priorities.empty() || state.priorities.back() != resident.priority)
      state.priorities.push_back(resident.priority);
    if (state.priorities.size() == 1) state.newest = std::max(state.newest, resident.started);
  }
  if (state.any_leaving) {
    for (CardResident& on_card : state.card_residents)
      on_card.leaving = state.residents[on_card.resident].leaving;
  }
  SumTiers(state);
  if (state.has_counters()) SumCounterTiers(state);
}

HeldRoom RoomOf(const Reservation& reservation, const Hold& hold, const NodeState& state) {
  const Placement& placement = hold.placement;
  CardUsage usage = UsageOf(placement.cards, placement.whole_gpus, *state.gpus);
  AddCountedUses(*placement.pod, state, usage.counters);
  const GpuRequest* request = placement.request();
  if (request != nullptr && request->empty_cards) {
    ForEachBit(usage.mask, [&](int card) { usage.cards[card].slots = state.capacity[card].slots; });
  }
  std::vector<int> awaited;
  for (const PodPtr& pod : placement.awaited) {
    const auto found =
        std::ranges::find_if(state.residents, [&](const Resident& r) { return r.pod->uid == pod->uid; });
    if (found != state.residents.end()) awaited.push_back(static_cast<int>(found - state.residents.begin()));
  }
  return {.reservation = reservation.id,
          .priority = reservation.priority,
          .state = hold.state,
          .pinned = reservation.pinned(),
          .cards = std::move(usage.cards),
          .counters = std::move(usage.counters),
          .instances = state.with_instances != 0 ? placement.cards : std::vector<CardUse>(),
          .holdings = HoldingsOf(placement, state),
          .extended_claim = std::ranges::count(placement.claims, "", &ClaimGrant::ref) > 0,
          .scalars = ScalarsOf(*placement.pod, state.counts_whole_gpus ? placement.whole_gpus : 0),
          .quota_use = {.cards = state.dialect->resource_quota ? usage.total : Load{}},
          .awaited = std::move(awaited),
          .pod = placement.pod};
}

TeamUse TeamUseOf(const Placement& placement, const TeamTree& teams, const NodeState& state) {
  const Pod& pod = *placement.pod;
  const CardUsage usage = UsageOf(placement.cards, placement.whole_gpus, *state.gpus);
  const ClaimedCards claims = CardsOfNewHoldings(placement, state);
  const int64_t amount =
      TeamAmountOfCards(placement.cards, usage, *state.gpus) + claims.amount +
      TeamAmountOfCounted(pod, state.counts_whole_gpus ? placement.whole_gpus : 0, *state.gpus);
  return teams.UseOf(pod, teams.TeamOf(pod), amount, claims.driver);
}

void SumRooms(NodeState& state) {
  state.now = state.EmptyRoom();
  for (int i = 0; i < std::ssize(state.residents); ++i) state.Free(i, state.now, -1);
  Room promised = state.now;
  std::vector<bool> awaited(state.residents.size());
  for (const HeldRoom& held : state.holds) {
    state.any_held_terms = state.any_held_terms || !held.pod->terms.empty();
    state.Free(held, promised, -1);
    if (held.state != HoldState::kWaiting) {
      state.Free(held, state.now, -1);
      continue;
    }
    for (const int i : held.awaited) awaited[i] = true;
  }
  state.later = promised;
  for (int i = 0; i < std::ssize(state.residents); ++i) {
    if (!state.residents[i].leaving) continue;
    state.Free(i, state.later);
    if (awaited[i]) state.Free(i, promised);
  }
  LowerTo(state, promised, state.now);
  if (state.has_devices) SumDeviceTiers(state);
  GaugeRoom(state);
}

NodeState BuildNode(std::shared_ptr<const Node> node, ClusterState& cluster) {
  const std::string& name = node->name;
  const auto devices = cluster.store.devices.find(name);
  const Store::PodSet& pods = cluster.store.PodsOn(name);
  std::shared_ptr<const Inventory> gpus =
      InventoryOf(node, devices == cluster.store.devices.end() ? nullptr : devices->second);
  if (!node->dialect_pinned) gpus = WithoutDoubtedDevices(std::move(gpus), pods);
  NodeState state = EmptyNode(std::move(node), WithoutJammedCards(std::move(gpus), pods), cluster.next);
  if (std::ssize(pods) > kMaxPodsPerNode) {
    state.unusable = true;
  } else {
    AddResidents(pods, cluster, state);
  }
  CountDevices(state);
  ApplyRest(cluster, state);
  for (const ReservationPtr& reservation : cluster.ledger.ReservationsOn(name)) {
    for (const Hold& hold : reservation->holds) {
      if (hold.placement.node != name) continue;
      HeldRoom held = RoomOf(*reservation, hold, state);
      held.queue = cluster.quotas.IdOf(cluster.store.QueueOf(*held.pod));
      held.quota_use.accounts = cluster.quotas.UseOf(*held.pod, cluster.store).accounts;
      if (const TeamTree* teams = cluster.teams.tree())
        held.quota_use.team = TeamUseOf(hold.placement, *teams, state);
      state.holds.push_back(std::move(held));
      NoteHostPorts(*hold.placement.pod, state);
    }
  }
  state.id = cluster.node_ids.at(name);
  state.line = LineAt(state);
  CountAttachedVolumes(cluster.store.rules, state);
  SumRooms(state);
  return state;
}

std::shared_ptr<const NodeIndex> BuildIndex(const View& view) {
  auto index = std::make_shared<NodeIndex>();
  for (NodeId id = 0; id < view.nodes.size(); ++id) {
    if (view.nodes[id] != nullptr) index->order.push_back(id);
  }
  std::ranges::sort(index->order, {},
                    [&](NodeId id) -> const std::string& { return view.nodes[id]->node->name; });
  index->rank.resize(view.nodes.size());
  std::map<Taint, std::vector<NodeId>> tainted;
  for (int32_t rank = 0; rank < std::ssize(index->order); ++rank) {
    const NodeId id = index->order[rank];
    const Node& node = *view.nodes[id]->node;
    index->rank[id] = rank;
    index->by_name.emplace(node.name, id);
    for (const auto& [key, value] : node.labels.Pairs())
      index->by_label[Absl(key)][Absl(value)].push_back(id);
    index->by_label[Absl(kNodeNameField)][node.name].push_back(id);
    for (const Taint& taint : node.taints) tainted[taint].push_back(id);
    if (node.cordoned) index->cordoned.push_back(id);
  }
  for (auto& [taint, nodes] : tainted) index->taints.push_back({taint, std::move(nodes)});
  return index;
}

}  // namespace cardroom
