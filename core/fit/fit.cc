#include "core/fit/fit.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace cardroom {
namespace {

constexpr int64_t kStepsForOneFit = 50'000;
constexpr int64_t kStepsForOneLateFit = 500;  // Once the search's own budget has run out.

void AddNamedWants(const NodeState& node, Asks asks, Want::Kind kind, Wants& wants) {
  const bool devices = kind == Want::Kind::kDevice;
  for (const Ask* ask : asks) {
    for (const NamedAmount& wanted : devices ? ask->pod->requests.devices : ask->pod->requests.extended) {
      const int at = node.FindExtended(wanted.name);
      if (devices && at < 0) continue;
      auto* want =
          std::ranges::find_if(wants, [&](const Want& w) { return w.kind == kind && w.index == at; });
      if (want == wants.end()) want = &wants.emplace_back(Want{kind, at});
      want->amount += wanted.amount;
    }
  }
}

// Nearly every pod has one GPU container, and for that the preferred choice is exact.
Cause FitOneContainer(const Search& search, const NodeState& node, const Ask& ask, const Loads& room,
                      Assignment& cards) {
  const GpuRequest& request = *ask.On(node);
  const ContainerRequest& container = request.containers.front();
  const CardMask passing = ask.AllowedCards(node) & CardsWithRoom(node, room, request, container);
  const CardMask chosen = ChooseCards(node, room, request, container, passing, search.request());
  if (chosen == 0) return CardCause(node, ask, container, room);
  cards.push_back(chosen);
  return Cause::kFits;
}

Cause FitCards(Search& search, const NodeState& node, Asks asks, const Loads& room, Assignment& cards) {
  const GpuRequest* first = asks.front()->On(node);
  if (asks.size() == 1 && (first == nullptr || first->containers.size() <= 1)) {
    if (first == nullptr || first->containers.empty()) return Cause::kFits;
    return FitOneContainer(search, node, *asks.front(), room, cards);
  }
  Assigner assigner(search, node, asks, room);
  bool found = assigner.Plausible() && assigner.Prefer();
  if (!found && assigner.Plausible()) {
    CardOrder order(node.card_count());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int card) { return std::pair(room[card].memory, card); });
    const int64_t deadline = search.used() + (search.left() > 0 ? kStepsForOneFit : kStepsForOneLateFit);
    found = assigner.Enumerate(order, 0, deadline,
                               {[](const Assigner::Progress&) { return true; }, [] { return true; }});
    if (assigner.gave_up()) search.GiveUpProof();
  }
  if (found) {
    cards = assigner.assignment();
    return Cause::kFits;
  }
  Cause cause = Cause::kCardLayout;
  if (asks.size() > 1) return cause;
  for (const ContainerRequest& container : first->containers) {
    cause = std::min(cause, CardCause(node, *asks.front(), container, room));
  }
  return cause;
}

}  // namespace

Cause CardCause(const NodeState& node, const Ask& ask, const ContainerRequest& container, const Loads& room) {
  int with_memory = 0;
  int with_cores = 0;
  int with_all = 0;
  const CardMask allowed = ask.AllowedCards(node);
  const Load* free = room.data();
  Load need;
  for (int card = 0, count = node.card_count(); card < count; ++card) {
    if (card == 0 || !node.uniform) need = RoomFor(node, card, NeedOn(node, card, *ask.On(node), container));
    const int memory = static_cast<int>(allowed >> card & 1) & int{need.memory <= free[card].memory};
    const int cores = memory & int{need.cores <= free[card].cores};
    with_memory += memory;
    with_cores += cores;
    with_all += cores & int{need.slots <= free[card].slots};
  }
  if (with_memory < container.cards) return Cause::kCardMemory;
  if (with_cores < container.cards) return Cause::kCardCores;
  return with_all < container.cards ? Cause::kCardSlots : Cause::kCardLayout;
}

int64_t Want::In(const Room& room) const {
  if (kind == Kind::kScalar) return room.scalars[index];
  return index < 0 ? 0 : room.extended[index];
}

int64_t Want::FreedBy(const NodeState& node, const Resident& resident) const {
  if (kind == Kind::kScalar) return resident.scalars[index];
  const Resources& requests = resident.pod->requests;
  for (const NamedAmount& held : kind == Kind::kDevice ? requests.devices : requests.extended) {
    if (index >= 0 && held.name == node.node->allocatable.extended[index].name) return held.amount;
  }
  return 0;
}

Cause Want::cause() const {
  static constexpr std::array<Cause, kScalarCount> kCauses = {Cause::kCpu, Cause::kMemory, Cause::kStorage,
                                                              Cause::kPodCount, Cause::kWholeGpus};
  if (kind == Kind::kScalar) return kCauses[index];
  return kind == Kind::kDevice ? Cause::kAllocatable : Cause::kExtended;
}

Wants WantsOn(const NodeState& node, Asks asks) {
  Scalars sum = {};
  for (const Ask* ask : asks) {
    for (int i = 0; i < kScalarCount; ++i) sum[i] += ask->scalars[i];
    if (node.dialect == DialectId::kPlain && ask->On(node) != nullptr)
      sum[kWholeGpus] += ask->On(node)->whole_gpus;
  }
  Wants wants;
  for (const Scalar scalar : {kWholeGpus, kCpu, kMemory, kStorage, kPodCount}) {
    if (sum[scalar] > 0) wants.push_back({Want::Kind::kScalar, scalar, sum[scalar]});
  }
  AddNamedWants(node, asks, Want::Kind::kExtended, wants);
  if (node.counts_devices) AddNamedWants(node, asks, Want::Kind::kDevice, wants);
  return wants;
}

Cause Together(Asks asks) {
  for (size_t a = 0; a < asks.size(); ++a) {
    const Ask& ask = *asks[a];
    if (!ask.apart && ask.pod->host_ports.empty()) continue;
    for (size_t b = 0; b < asks.size(); ++b) {
      if (a != b && Repel(*ask.pod, *asks[b]->pod)) return Cause::kAntiAffinity;
      if (a != b && PortsClash(*ask.pod, *asks[b]->pod)) return Cause::kHostPort;
    }
  }
  return Cause::kFits;
}

Cause Fit(Search& search, const NodeState& node, Asks asks, const Room& room, Assignment& cards) {
  cards.clear();
  if (const Cause cause = asks.size() > 1 ? Together(asks) : Cause::kFits; cause != Cause::kFits)
    return cause;
  if (const Cause cause = FitCards(search, node, asks, room.cards, cards); cause != Cause::kFits)
    return cause;
  if (asks.size() == 1 && SurelyEnough(node, *asks.front(), room.scalars)) return Cause::kFits;
  for (const Want& want : WantsOn(node, asks)) {
    if (want.amount > want.In(room)) return want.cause();
  }
  return Cause::kFits;
}

Cause FitAt(Search& search, NodeId id, Asks asks, Horizon horizon, Assignment& cards) {
  const NodeState& node = search.node(id);
  bool obstacles = false;
  for (const Ask* ask : asks) {
    if (const Cause cause = ask->Admit(id, node); cause != Cause::kFits) return cause;
    obstacles = obstacles || search.MayHaveObstacles(node, *ask);
  }
  if (const Cause cause = obstacles ? search.ObstaclesOn(node, asks, horizon).cause : Cause::kFits;
      cause != Cause::kFits)
    return cause;
  if (horizon == Horizon::kNow) return Fit(search, node, asks, node.now, cards);
  Room scratch;
  return Fit(search, node, asks, search.RoomAt(node, horizon, scratch), cards);
}

}  // namespace cardroom
