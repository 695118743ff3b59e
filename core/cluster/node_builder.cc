#include "core/cluster/node_builder.h"

#include <algorithm>
#include <bit>

#include <map>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "core/cluster/claim_lookup.h"
#include "core/packing/workload_mix.h"
#include "core/view/card_usage.h"

namespace cardroom {
namespace {

struct ResidentUsage {
  Resident resident;
  CardUsage usage;
};

uint16_t KindOf(const CardKind& kind, View& view) {
  const std::vector<CardKind>& known = *view.card_kinds;
  const auto at = static_cast<size_t>(std::ranges::find(known, kind) - known.begin());
  if (at == known.size()) {
    auto more = std::make_shared<std::vector<CardKind>>(known);
    more->push_back(kind);
    view.card_kinds = std::move(more);
  }
  return static_cast<uint16_t>(at);
}

std::shared_ptr<const Inventory> InventoryOn(const Node& node,
                                             const std::shared_ptr<const Devices>& devices) {
  std::shared_ptr<Inventory> changed;
  for (const PartitionRule& rule : devices->by_node) {
    if (!rule.nodes.Matches(node.labels)) continue;
    if (changed == nullptr) changed = std::make_shared<Inventory>(devices->gpus);
    changed->partitions.insert(changed->partitions.end(), rule.partitions.begin(), rule.partitions.end());
    changed->partitions_required = changed->partitions_required || rule.required;
  }
  if (changed != nullptr) return changed;
  return {devices, &devices->gpus};
}

ResidentUsage MeasureResident(const PodPtr& pod, const NodeState& state, ClusterState& cluster) {
  CardUsage usage = UsageOf(pod->gpu.cards, pod->gpu.whole_gpus, *state.gpus);
  const Claim* claim = cluster.ledger.FindClaim(pod->uid);
  const GangSpec* job = cluster.store.HonouredSpecOf(*pod);
  DisruptionBudgets::Cover budgets = cluster.budgets.Covering(*pod);
  const int32_t priority = cluster.store.PriorityOf(*pod);
  Resident resident{
      .priority = priority,
      .share = usage.share,
      .queue = cluster.quotas.IdOf(cluster.store.QueueOf(*pod)),
      .leaving = pod->deadline || claim != nullptr,
      .claimed = claim != nullptr,
      .job_marked = job != nullptr && !job->do_not_preempt.empty() && priority >= job->marked_from,
      .slow = pod->grace_period > cluster.settings.max_wait,
      .two_budgets = cluster.settings.hard_budgets && budgets.selecting > 1,
      .doubted = usage.doubted,
      .cards = usage.mask,
      .scalars = ScalarsOf(*pod, state.dialect == &kPlainGpus ? pod->gpu.whole_gpus : 0),
      .quota_use = cluster.quotas.UseOf(*pod, cluster.store),
      .started = StartOf(*pod),
      .unsaved = Unsaved::Of(*pod),
      .deadline = pod->deadline.value_or(claim != nullptr ? claim->deadline : absl::InfiniteFuture()),
      .budgets = std::move(budgets.charged),
      .group_refs = cluster.groups.GroupRefsOf(*pod),
      .pod = pod};
  if (state.dialect->resource_quota) resident.quota_use.cards = usage.total;
  if (resident.leaving) resident.quota_use.account(QuotaKind::kQueue) = kNoAccount;
  resident.guarded = resident.job_marked || resident.slow || resident.two_budgets ||
                     pod->kind != PodKind::kOrdinary || pod->system || pod->unreadable ||
                     !pod->do_not_preempt.empty() || pod->cooldown > absl::ZeroDuration();
  return {std::move(resident), std::move(usage)};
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
  return a.cards == b.cards && a.scalars == b.scalars && first.usage.cards == second.usage.cards &&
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
      const auto& [resident, usage] = all[i];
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
  std::vector<ResidentUsage> all;
  all.reserve(pods.size());
  for (const PodPtr& pod : pods) all.push_back(MeasureResident(pod, state, cluster));
  std::ranges::sort(all, ComesFirst);
  NumberShapes(all);
  LayOutCardResidents(all, state);
  state.residents.reserve(all.size());
  state.signatures.reserve(all.size());
  for (ResidentUsage& measured : all) {
    const Resident& resident = state.residents.emplace_back(std::move(measured.resident));
    NoteHostPorts(*resident.pod, state);
    state.signatures.push_back(resident.pod->signature);
    state.any_doubted = state.any_doubted || resident.doubted;
    state.any_slow = state.any_slow || resident.slow;
    state.any_overlap = state.any_overlap || resident.budgets.size() > 1;
  }
  SumResidents(state);
}

// A sharing plugin advertises its slots before its cards. Its records show that these are no whole GPUs.
void DoubtPlainNode(NodeState& state) {
  if (state.dialect != &kPlainGpus || state.node->dialect_pinned || state.gpus_unusable) return;
  for (const Resident& resident : state.residents) {
    const DialectId recorded_by = resident.pod->gpu.recorded_by;
    if (recorded_by == &kNoGpus || recorded_by == &kPlainGpus) continue;
    state.gpus_unusable = true;
    state.gpu_problem = absl::StrCat("GPUs are not ready: pods have ", Absl(recorded_by->name),
                                     " allocation records, but no plugin that shares cards is live");
    return;
  }
}

// Whether a pod that fits the cards could still go beyond one of the kubelet's sums. Nearly nowhere it can,
// and a search is quicker for not adding them up.
bool SumsMayRunOut(const NodeState& state) {
  const std::vector<NamedAmount>& totals = state.gpus->totals;
  for (const NamedAmount& listed : state.node->allocatable.devices) {
    const auto total = std::ranges::find(totals, listed.name, &NamedAmount::name);
    if (total != totals.end() && listed.amount < total->amount) return true;
  }
  for (int card = 0; card < state.card_count(); ++card) {
    if (state.OverCommitted(card)) return true;
  }
  return std::ranges::any_of(state.residents, [](const Resident& r) { return r.pod->gpu.init_ended; });
}

// Call it before any Room is summed up.
void CountDevices(NodeState& state) {
  if (state.counts_devices || state.card_count() == 0 || !SumsMayRunOut(state)) return;
  auto node = std::make_shared<Node>(*state.node);
  std::ranges::copy(node->allocatable.devices, std::back_inserter(node->allocatable.extended));
  state.node = std::move(node);
  state.counts_devices = true;
}

void ApplyRest(ClusterState& cluster, NodeState& state) {
  if (!state.node->rest) return;
  const Rest& rest = *state.node->rest;
  if (cluster.now < rest.until) {
    state.resting = !state.gpus_unusable;
    absl::StrAppend(&state.gpu_problem, state.resting ? "" : "; ", "it rests until ",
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
  if (state.card_count() == 0) {
    const Scalar which = state.allocatable[kWholeGpus] > 0 ? kWholeGpus : kCpu;
    return Taken(state.now.scalars[which], state.allocatable[which]);
  }
  float sum = 0;
  for (int card = 0; card < state.card_count(); ++card) {
    sum += std::max(Taken(state.now.cards[card].memory, state.capacity[card].memory),
                    Taken(state.now.cards[card].cores, state.capacity[card].cores));
  }
  return sum / static_cast<float>(state.card_count());
}

void GaugeRoom(NodeState& state) {
  constexpr int64_t kMostIdle = 1 << 20;
  state.fullness = FullnessOf(state);
  state.idle_cards = static_cast<int32_t>(std::clamp<int64_t>(state.now.scalars[kWholeGpus], 0, kMostIdle));
  state.levels.assign(state.capacity.size(), 0);
  ForEachBit(state.usable, [&](int card) {
    state.levels[card] = static_cast<uint8_t>(Gauge(state.capacity[card]).Room(state.now.cards[card]));
    state.idle_cards += int{state.levels[card] == kIdleLevel};
  });
}

void LowerTo(const Room& other, Room& room) {
  for (int i = 0; i < kScalarCount; ++i) room.scalars[i] = std::min(room.scalars[i], other.scalars[i]);
  for (size_t i = 0; i < room.cards.size(); ++i) room.cards[i] = Min(room.cards[i], other.cards[i]);
  for (size_t i = 0; i < room.extended.size(); ++i)
    room.extended[i] = std::min(room.extended[i], other.extended[i]);
}

}  // namespace

NodeState EmptyNode(std::shared_ptr<const Node> node, const std::shared_ptr<const Devices>& devices,
                    View& view) {
  NodeState state;
  const bool replaced = node->accepts_devices && devices != nullptr &&
                        (!devices->gpus.cards.empty() || !devices->gpus.unusable.empty());
  state.gpus = replaced ? InventoryOn(*node, devices) : std::shared_ptr<const Inventory>(node, &node->gpus);
  if (std::ssize(state.gpus->cards) > kMaxCardsPerNode) {
    state.gpus = std::make_shared<const Inventory>(Inventory{
        .dialect = state.gpus->dialect, .unusable = absl::StrCat("more than ", kMaxCardsPerNode, " cards")});
  }
  const Inventory& gpus = *state.gpus;
  state.dialect = gpus.dialect;
  state.unusable = !node->unusable.empty();
  state.gpu_problem = gpus.unusable;
  state.gpus_unusable = !gpus.unusable.empty();
  state.strict_cores = gpus.strict_cores;
  state.any_partitions = gpus.partitions_required || !gpus.partitions.empty();
  state.memory_unit = std::max<int64_t>(gpus.memory_unit, 1);
  const std::string product(node->labels.Get(kProductLabel).value_or(""));
  for (const Card& card : gpus.cards) {
    if (card.healthy && !card.cordoned && !card.unsupported && card.memory > 0) {
      state.usable |= CardBit(state.card_count());
    }
    state.capacity.push_back({card.memory, card.cores, card.slots});
    state.uniform = state.uniform && state.capacity.back() == state.capacity.front();
    state.card_kinds.push_back(KindOf({card.model, card.mode, product, card.memory, card.cores}, view));
    state.one_kind = state.one_kind && state.card_kinds.back() == state.card_kinds.front();
  }
  if (state.usable != 0) state.lead_kind = state.card_kinds[std::countr_zero(state.usable)];
  if (gpus.dialect == &kPlainGpus) state.lead_kind = KindOf({.product = product}, view);
  state.used.resize(state.capacity.size());
  state.first_card_resident.resize(state.capacity.size() + 1);
  state.allocatable = {node->allocatable.cpu_millis, node->allocatable.memory,
                       node->allocatable.ephemeral_storage, node->max_pods,
                       gpus.dialect == &kPlainGpus ? gpus.whole_gpus : 0};
  state.node = std::move(node);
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
}

HeldRoom RoomOf(const Reservation& reservation, const Hold& hold, const NodeState& state) {
  const Placement& placement = hold.placement;
  CardUsage usage = UsageOf(placement.cards, placement.whole_gpus, *state.gpus);
  const GpuRequest* request = RequestIn(*placement.pod, placement.dialect);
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
          .scalars = ScalarsOf(*placement.pod, state.dialect == &kPlainGpus ? placement.whole_gpus : 0),
          .quota_use = {.cards = state.dialect->resource_quota ? usage.total : Load{}},
          .awaited = std::move(awaited),
          .pod = placement.pod};
}

void SumRooms(NodeState& state) {
  state.now = state.EmptyRoom();
  for (int i = 0; i < std::ssize(state.residents); ++i) state.Free(i, state.now, -1);
  Room promised = state.now;
  std::vector<bool> awaited(state.residents.size());
  for (const HeldRoom& held : state.holds) {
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
  LowerTo(promised, state.now);
  GaugeRoom(state);
}

NodeState BuildNode(std::shared_ptr<const Node> node, ClusterState& cluster) {
  const std::string& name = node->name;
  const auto devices = cluster.store.devices.find(name);
  NodeState state = EmptyNode(
      std::move(node), devices == cluster.store.devices.end() ? nullptr : devices->second, cluster.next);
  const Store::PodSet& pods = cluster.store.PodsOn(name);
  if (std::ssize(pods) > kMaxPodsPerNode) {
    state.unusable = true;
  } else {
    AddResidents(pods, cluster, state);
  }
  DoubtPlainNode(state);
  CountDevices(state);
  ApplyRest(cluster, state);
  for (const ReservationPtr& reservation : cluster.ledger.ReservationsOn(name)) {
    for (const Hold& hold : reservation->holds) {
      if (hold.placement.node != name) continue;
      HeldRoom held = RoomOf(*reservation, hold, state);
      held.queue = cluster.quotas.IdOf(cluster.store.QueueOf(*held.pod));
      held.quota_use.accounts = cluster.quotas.UseOf(*held.pod, cluster.store).accounts;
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
