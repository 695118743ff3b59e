#include "core/fit/fit.h"

#include <algorithm>
#include <numeric>

#include "core/fit/device_picker.h"
#include "core/fit/search_rules.h"

namespace cardroom {
namespace {

constexpr int64_t kStepsForOneLateFit = 500;  // Once the search's own step limit has run out.

void AddNamedNeeds(const NodeState& node, ClassSpan classes, NodeNeed::Kind kind, NodeNeeds& needs) {
  const bool devices = kind == NodeNeed::Kind::kDevice;
  for (const MemberClass* member_class : classes) {
    for (const NamedAmount& wanted :
         devices ? member_class->pod->requests.devices : member_class->pod->requests.extended) {
      const int at = node.FindExtended(wanted.name);
      if ((devices && at < 0) || (member_class->claims && member_class->claims->On(node).Serves(wanted.name)))
        continue;
      auto* need =
          std::ranges::find_if(needs, [&](const NodeNeed& w) { return w.kind == kind && w.index == at; });
      if (need == needs.end()) need = &needs.emplace_back(NodeNeed{kind, at});
      need->amount += wanted.amount;
    }
  }
}

void AddCountedNeeds(const NodeState& node, ClassSpan classes, NodeNeeds& needs) {
  for (const CountedName& devices : node.counted) {
    int64_t amount = 0;
    for (const MemberClass* member_class : classes) {
      for (const MemberClass::Count& count : member_class->counts)
        amount += count.name == devices.name ? count.amount : 0;
    }
    if (amount > 0) needs.push_back({NodeNeed::Kind::kCounter, devices.counter, amount});
  }
}

// Nearly every pod has one GPU container, and for that the preferred choice is exact.
Cause FitOneContainer(const SearchContext& search, const NodeState& node, const MemberClass& member_class,
                      const Loads& room, Assignment& cards) {
  const GpuRequest& request = *member_class.On(node);
  const ContainerRequest& container = request.containers.front();
  const CardMask passing = member_class.AllowedCards(node) & CardsWithRoom(node, room, request, container);
  const CardMask chosen = ChooseCards(node, room, request, container, passing, search.request());
  if (chosen == 0) return CardCause(node, member_class, container, room);
  cards.push_back({chosen});
  return Cause::kFits;
}

Cause FitCards(SearchContext& search, const NodeState& node, ClassSpan classes, const Room& all,
               Assignment& cards, int64_t steps) {
  const Loads& room = all.cards;
  const GpuRequest* first = classes.front()->On(node);
  if (classes.size() == 1 && (first == nullptr || first->containers.size() <= 1)) {
    if (first == nullptr || first->containers.empty()) return Cause::kFits;
    if (node.with_instances == 0) return FitOneContainer(search, node, *classes.front(), room, cards);
  }
  Assigner assigner(search, node, classes, room, all.counters);
  bool found = assigner.Plausible() && assigner.Prefer();
  if (!found && assigner.Plausible()) {
    CardOrder order(node.card_count());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int card) { return std::pair(room[card].memory, card); });
    const int64_t deadline = search.used() + (search.left() > 0 ? steps : kStepsForOneLateFit);
    found = assigner.Enumerate(order, 0, deadline,
                               {[](const Assigner::Progress&) { return true; }, [] { return true; }});
    if (assigner.gave_up()) search.GiveUpProof();
  }
  if (found) {
    cards = assigner.assignment();
    return Cause::kFits;
  }
  Cause cause = Cause::kCardLayout;
  if (classes.size() > 1) return cause;
  if ((classes.front()->AllowedCards(node) & ~node.with_instances) == 0) return Cause::kCardSlices;
  for (const ContainerRequest& container : first->containers) {
    cause = std::min(cause, CardCause(node, *classes.front(), container, room));
  }
  return cause;
}

}  // namespace

Cause CardCause(const NodeState& node, const MemberClass& member_class, const ContainerRequest& container,
                const Loads& room) {
  int with_memory = 0;
  int with_cores = 0;
  int with_all = 0;
  const CardMask allowed = member_class.AllowedCards(node);
  const Load* free = room.data();
  Load need;
  for (int card = 0, count = node.card_count(); card < count; ++card) {
    if (card == 0 || !node.uniform)
      need = RoomFor(node, card, NeedOn(node, card, *member_class.On(node), container));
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

int64_t NodeNeed::In(const Room& room) const {
  if (kind == Kind::kScalar) return room.scalars[index];
  if (kind == Kind::kCounter) return room.counters[index];
  return index < 0 ? 0 : room.extended[index];
}

int64_t NodeNeed::FreedBy(const NodeState& node, const Resident& resident) const {
  if (kind == Kind::kScalar) return resident.scalars[index];
  if (kind == Kind::kCounter) {
    const absl::Span<const CounterUse> uses =
        node.CountersOf(static_cast<int>(&resident - node.residents.data()));
    const auto* use = std::ranges::find(uses, index, &CounterUse::counter);
    return use == uses.end() ? 0 : use->amount;
  }
  const Resources& requests = resident.pod->requests;
  for (const NamedAmount& held : kind == Kind::kExtended ? requests.extended : requests.devices) {
    if (index >= 0 && held.name == node.node->allocatable.extended[index].name) return held.amount;
  }
  return 0;
}

Cause NodeNeed::cause() const {
  static constexpr std::array<Cause, kScalarCount> kCauses = {Cause::kCpu, Cause::kMemory, Cause::kStorage,
                                                              Cause::kPodCount, Cause::kWholeGpus};
  if (kind == Kind::kScalar) return kCauses[index];
  if (kind == Kind::kCounter) return Cause::kWholeGpus;
  return kind == Kind::kDevice ? Cause::kAllocatable : Cause::kExtended;
}

NodeNeeds NodeNeedsOn(const NodeState& node, ClassSpan classes) {
  Scalars sum = {};
  for (const MemberClass* member_class : classes) {
    for (int i = 0; i < kScalarCount; ++i) sum[i] += member_class->scalars[i];
    if (node.counts_whole_gpus && member_class->On(node) != nullptr)
      sum[kWholeGpus] += member_class->On(node)->whole_gpus;
  }
  NodeNeeds needs;
  if (node.has_counters()) AddCountedNeeds(node, classes, needs);
  for (const Scalar scalar : {kWholeGpus, kCpu, kMemory, kStorage, kPodCount}) {
    if (sum[scalar] > 0) needs.push_back({NodeNeed::Kind::kScalar, scalar, sum[scalar]});
  }
  AddNamedNeeds(node, classes, NodeNeed::Kind::kExtended, needs);
  if (node.counts_devices) AddNamedNeeds(node, classes, NodeNeed::Kind::kDevice, needs);
  return needs;
}

Cause Together(const SearchContext& search, const NodeState& node, ClassSpan classes) {
  if (classes.size() < 2) return Cause::kFits;
  for (size_t a = 0; a < classes.size(); ++a) {
    for (size_t b = 0; b < a && !classes[a]->pod->host_ports.empty(); ++b) {
      if (PortsClash(*classes[a]->pod, *classes[b]->pod)) return Cause::kHostPort;
    }
  }
  return search.rules() == nullptr ? Cause::kFits : search.rules()->Clash(node.id, classes);
}

Cause Fit(SearchContext& search, const NodeState& node, ClassSpan classes, const Room& room,
          Assignment& cards, int64_t steps) {
  cards.clear();
  if (const Cause cause = classes.size() > 1 ? Together(search, node, classes) : Cause::kFits;
      cause != Cause::kFits)
    return cause;
  if (const Cause cause = FitCards(search, node, classes, room, cards, steps); cause != Cause::kFits)
    return cause;
  if (node.has_devices && HaveClaims(classes) &&
      !DevicesFit(search, node, classes, room, search.left() > 0 ? steps : kStepsForOneLateFit))
    return Cause::kDevices;
  if (classes.size() == 1 && SurelyEnough(node, *classes.front(), room.scalars)) return Cause::kFits;
  for (const NodeNeed& need : NodeNeedsOn(node, classes)) {
    if (need.amount > need.In(room)) return need.cause();
  }
  return Cause::kFits;
}

Cause FitAt(SearchContext& search, NodeId id, ClassSpan classes, Horizon horizon, Assignment& cards) {
  const NodeState& node = search.node(id);
  bool obstacles = false;
  for (const MemberClass* member_class : classes) {
    if (const Cause cause = member_class->Admit(id, node); cause != Cause::kFits) return cause;
    obstacles = obstacles || search.MayHaveObstacles(node, *member_class);
  }
  if (const Cause cause = obstacles ? search.ObstaclesOn(node, classes, horizon).cause : Cause::kFits;
      cause != Cause::kFits)
    return cause;
  if (horizon == Horizon::kNow) return Fit(search, node, classes, node.now, cards);
  Room scratch;
  return Fit(search, node, classes, search.RoomAt(node, horizon, scratch), cards);
}

Cause AdmitAlone(SearchContext& search, NodeId id, const MemberClass& member_class, Horizon horizon) {
  const Cause cause = member_class.Admit(id, search.node(id));
  if (cause != Cause::kFits || search.rules() == nullptr) return cause;
  return search.rules()->Alone(horizon).CauseFor({member_class.id, id});
}

}  // namespace cardroom
