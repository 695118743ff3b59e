#include "core/plan/nearest_miss.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/fit/device_picker.h"
#include "core/fit/fit.h"

namespace cardroom {
namespace {

struct Miss {
  double part = 0;  // Of the need that is missing.
  std::string text;
};

Miss MissOf(int64_t need, int64_t free, std::string text) {
  return {
      1 - static_cast<double>(std::max<int64_t>(free, 0)) / static_cast<double>(std::max<int64_t>(need, 1)),
      std::move(text)};
}

// For the container that is the furthest from fitting, the last of the cards that it would need.
std::optional<Miss> CardMiss(const NodeState& node, const MemberClass& member_class, Cause cause) {
  std::optional<Miss> worst;
  for (const ContainerRequest& container : member_class.On(node)->containers) {
    std::vector<std::pair<int64_t, int64_t>> cards;  // Free, and needed.
    ForEachBit(member_class.AllowedCards(node), [&](int card) {
      const Load need = RoomFor(node, card, NeedOn(node, card, *member_class.On(node), container));
      const Load& free = node.now.cards[card];
      if (cause == Cause::kCardMemory) cards.emplace_back(free.memory / kMiB, DivideUp(need.memory, kMiB));
      const Card& own = node.gpus->cards[card];
      if (cause == Cause::kCardCores && need.memory <= free.memory)
        cards.emplace_back(CoresPercent(own, free.cores), CoresPercent(own, need.cores));
    });
    std::ranges::sort(cards, {}, [](const auto& card) { return card.second - card.first; });
    if (std::ssize(cards) < container.cards) continue;
    const auto [free, need] = cards[container.cards - 1];
    const bool several = container.cards > 1;
    const Miss miss =
        MissOf(need, free,
               absl::StrCat("needs ", need, cause == Cause::kCardMemory ? " MiB" : "% of the cores",
                            several ? absl::StrCat(" on each of ", container.cards,
                                                   " cards; the last of the ", container.cards, " roomiest")
                                    : "; the roomiest card",
                            cause == Cause::kCardMemory ? " has " : " with the memory has ",
                            std::max<int64_t>(free, 0)));
    if (!worst || miss.part > worst->part) worst = miss;
  }
  return worst;
}

std::optional<Miss> ScalarMiss(const NodeState& node, const MemberClass* member_class, Cause cause) {
  for (const NodeNeed& need : NodeNeedsOn(node, {&member_class, 1})) {
    const int64_t free = std::max<int64_t>(need.In(node.now), 0);
    const bool named = need.kind != NodeNeed::Kind::kExtended;
    if (need.cause() != cause || need.amount <= free || !named || cause == Cause::kPodCount) continue;
    const auto amount = [&](int64_t value) {
      if (cause == Cause::kAllocatable)
        return absl::StrCat(value, " of the allocatable ", node.node->allocatable.extended[need.index].name);
      if (need.kind == NodeNeed::Kind::kCounter) {
        const CountedName& own = *std::ranges::find(node.counted, need.index, &CountedName::counter);
        return absl::StrCat(value, " of ", node.gpus->counted[own.devices].resource);
      }
      if (cause == Cause::kCpu) return absl::StrCat(static_cast<double>(value) / 1000, " CPUs");
      if (cause == Cause::kWholeGpus) return Counted(value, "GPU");
      return absl::StrCat(value / kMiB,
                          cause == Cause::kMemory ? " MiB of memory" : " MiB of ephemeral storage");
    };
    return MissOf(need.amount, free,
                  absl::StrCat("needs ", amount(need.amount), "; the node has ", amount(free), " free"));
  }
  return std::nullopt;
}

std::optional<Miss> CardCountMiss(const NodeState& node, const Pod& pod, const GpuRequest& request) {
  for (const CountedDevices& devices : node.gpus->counted) {
    const int64_t need = DevicesOf(pod, request.whole_gpus, devices);
    if (need <= devices.count) continue;
    const bool cards = devices.as_whole_gpus && devices.are_cards();
    return MissOf(
        need, devices.count,
        absl::StrCat("needs ", cards ? Counted(need, "card") : absl::StrCat(need, " of ", devices.resource),
                     "; the node has ", devices.count));
  }
  int64_t need = 0;
  for (const ContainerRequest& container : request.containers)
    need = std::max<int64_t>(need, container.cards);
  const int64_t has = std::ranges::count(node.gpus->cards, request.filter.family, &Card::family);
  return MissOf(need, has, absl::StrCat("needs ", Counted(need, "card"), "; the node has ", has));
}

// For kNoProfile and kCardSlices, of the container that asks for the most.
std::optional<Miss> InstanceMiss(const NodeState& node, const MemberClass& member_class, Cause cause) {
  int64_t need = 0;
  const Instance* largest = nullptr;
  const bool all_memory =
      std::ranges::count(member_class.On(node)->containers, 100, &ContainerRequest::memory_percent) > 0;
  ForEachBit(member_class.AllowedCards(node) & node.with_instances, [&](int card) {
    for (const ContainerRequest& c : member_class.On(node)->containers)
      need =
          std::max(need, MemoryOn(node.capacity[card].memory, node.memory_unit, c.memory, c.memory_percent));
    for (const Instance& instance : node.GeometryOf(card).instances()) {
      const bool counts =
          cause == Cause::kNoProfile || instance.FitsIn(&node.now.counters[node.first_counter[card]]);
      if (counts && (largest == nullptr || instance.memory > largest->memory)) largest = &instance;
    }
  });
  const std::string needs = absl::StrCat("needs a MIG instance of ", DivideUp(need, kMiB), " MiB; ");
  if (largest == nullptr) return Miss{1, needs + "none is free"};
  if (largest->memory >= need) return std::nullopt;
  return MissOf(need, largest->memory,
                absl::StrCat(needs, "the largest ", cause == Cause::kNoProfile ? "profile" : "that is free",
                             ", ", largest->profile, ", has ", largest->memory / kMiB,
                             all_memory && cause == Cause::kNoProfile
                                 ? "; a container that names no amount of memory asks for all of the card's"
                                 : ""));
}

std::optional<Miss> ModelMiss(const NodeState& node) {
  std::set<std::string> models;
  for (const Card& card : node.gpus->cards) models.insert(card.model);
  if (models.empty()) return std::nullopt;
  return Miss{
      1, absl::StrCat(Describe(Cause::kCardFilter, node), "; the node has ", absl::StrJoin(models, ", "))};
}

std::optional<Miss> ExtendedMiss(const NodeState& node, const Pod& pod) {
  for (const auto& [name, need] : pod.requests.extended) {
    const int at = node.FindExtended(name);
    const int64_t free = at < 0 ? 0 : std::max<int64_t>(node.now.extended[at], 0);
    if (free < need)
      return MissOf(need, free, absl::StrCat("needs ", need, " of ", name, "; the node has ", free, " free"));
  }
  return std::nullopt;
}

// Of the shareable device that is the nearest to having room: "; the roomiest has 90 of cores free, not 100".
std::string WhatIsShort(const DeviceRoom& room, const AlternativeOptions& own) {
  std::optional<Miss> least;
  for (const DeviceOption& option : own.options) {
    const DeviceTable::Device& device = room.node.dra.table->devices[option.device];
    Miss worst;
    for (const CounterUse& use : option.uses) {
      const int32_t position = use.counter - device.counter - 1;
      if (!option.shared || position < 0 || position >= std::ssize(device.published->capacity)) continue;
      const std::string& name = device.published->capacity[position].key;
      const bool named = std::ranges::count(own.alternative->capacity, name, &NamedAmount::name) > 0;
      const int64_t free = std::max<int64_t>(room.Of(use.counter), 0);
      const Miss miss = MissOf(
          use.amount, free,
          absl::StrCat("; the roomiest has ", AsQuantity(free), " of ", name, " free, not ",
                       AsQuantity(use.amount), named ? "" : ", which a claim gets if it names no amount"));
      if (miss.part > worst.part) worst = miss;
    }
    if (worst.part > 0 && (!least || worst.part < least->part)) least = worst;
  }
  return least ? least->text : "";
}

// Names a claim that is in the way and that no eviction frees.
std::string WhatStays(const DeviceRoom& room, const AlternativeOptions& own) {
  for (const Holding& holding : room.node.dra.holdings) {
    const auto blocks = [&](const CounterUse& use) {
      return use.amount > room.Of(use.counter) &&
             std::ranges::count(holding.uses, use.counter, &CounterUse::counter) > 0;
    };
    const auto blocked = [&](const DeviceOption& option) { return std::ranges::any_of(option.uses, blocks); };
    if (holding.fixed && !holding.claim.empty() && std::ranges::any_of(own.options, blocked))
      return "; " + DescribeFixed(holding);
  }
  return "";
}

// Of the first request that has too few free devices by itself.
std::optional<Miss> DeviceMiss(const NodeState& node, const Member& member, const ClaimOptions& options) {
  if (!options.lack.empty()) return Miss{options.lack_part, options.lack};
  const DeviceRoom room(node, node.now.counters);
  for (const RequestOptions& request : options.requests) {
    const auto serves = [&](const AlternativeOptions& own) { return room.MayServe(own, 1); };
    if (std::ranges::any_of(request.alternatives, serves)) continue;
    const AlternativeOptions& own = request.alternatives.front();
    int64_t free = 0;
    for (const UnitOptions& unit : own.units) free += room.CopiesOn(own, unit, 1);
    return MissOf(own.count, free,
                  absl::StrCat(NameOfRequest(member, request.claim, *own.alternative), " needs ",
                               Counted(own.count, "device"), "; the node has room on ", free, " of ",
                               Counted(std::ssize(own.options), "matching device"), WhatIsShort(room, own),
                               WhatStays(room, own)));
  }
  return std::nullopt;
}

bool Advertises(const NodeState& node, const std::string& resource) {
  return node.node->allocatable.DeviceAmount(resource) > 0;
}

std::optional<Miss> CountedNameMiss(const NodeState& node, const MemberClass& member_class) {
  const GpuRequest* request = member_class.gpu[kPlainGpus.index];
  if (request == nullptr) return std::nullopt;
  for (const std::string& name : request->counted) {
    if (node.FindCounted(name) != nullptr) continue;
    return Miss{1, absl::StrCat("needs ", name,
                                Advertises(node, name)
                                    ? "; that is not counted here, since a plugin may share the same cards"
                                    : "; the node has none")};
  }
  return std::nullopt;
}

// Whether the node lists none of the devices that the pod asks for, even with an amount of 0.
bool IsOfOtherVendor(const NodeState& node, const Pod& pod) {
  return std::ranges::none_of(pod.requests.devices, [&](const NamedAmount& wanted) {
    return std::ranges::count(node.node->allocatable.devices, wanted.name, &NamedAmount::name) > 0;
  });
}

Miss MissOn(const NodeState& node, const Member& member, const MemberClass& member_class, Cause cause) {
  std::optional<Miss> miss;
  if (cause == Cause::kNoDevices || cause == Cause::kDevices) {
    miss = DeviceMiss(node, member, member_class.claims->On(node));
  } else if (cause == Cause::kCardMemory || cause == Cause::kCardCores) {
    miss = CardMiss(node, member_class, cause);
  } else if (cause == Cause::kTooFewCards) {
    miss = CardCountMiss(node, *member_class.pod, *member_class.On(node));
  } else if (cause == Cause::kNoProfile || cause == Cause::kCardSlices) {
    miss = InstanceMiss(node, member_class, cause);
  } else if (cause == Cause::kCardFilter) {
    miss = ModelMiss(node);
  } else if (cause == Cause::kOtherDialect) {
    miss = node.dialect == &kNoGpus
               ? Miss{1,
                      "its cards are given out by resource claims, and no DeviceClass stands "
                      "for all that the pod asks of them"}
               : CountedNameMiss(node, member_class);
  } else if (cause == Cause::kCardLayout && member_class.On(node)->unequal_apart) {
    miss = Miss{1,
                "its cards cannot hold all containers together, since those with unequal shares need "
                "different cards"};
  } else if (cause == Cause::kExtended) {
    miss = ExtendedMiss(node, *member_class.pod);
  } else if (cause >= Cause::kAntiAffinity) {
    miss = ScalarMiss(node, &member_class, cause);
  }
  return miss.value_or(Miss{1, Describe(cause, node)});
}

// As kubectl's -l writes it.
std::string InWords(const Requirement& requirement) {
  constexpr std::array kOperators = {" in ", " notin ", "", "", ">", "<"};
  const std::string key = requirement.key == kNodeNameField ? "metadata.name" : requirement.key;
  const std::string values = absl::StrJoin(requirement.values, ",");
  if (requirement.op == Requirement::Op::kDoesNotExist) return "!" + key;
  if (requirement.op > Requirement::Op::kNotIn)
    return key + kOperators[static_cast<int>(requirement.op)] + values;
  if (requirement.values.size() == 1)
    return key + (requirement.op == Requirement::Op::kIn ? "=" : "!=") + values;
  return key + kOperators[static_cast<int>(requirement.op)] + "(" + values + ")";
}

std::vector<std::string> UnmetIn(const Selector& selector, const Node& node) {
  if (selector.matches_nothing) return {"the pod's node affinity has a term that matches no node"};
  std::vector<std::string> unmet;
  for (const Requirement& requirement : selector.requirements) {
    if (node.Matches(Selector{{requirement}})) continue;
    const std::optional<std::string_view> value = node.labels.Get(requirement.key);
    unmet.push_back(absl::StrCat("needs ", InWords(requirement),
                                 requirement.key == kNodeNameField ? ""
                                 : value ? absl::StrCat(", but the node has ", Absl(*value))
                                         : ", but the node has no such label"));
  }
  return unmet;
}

// Its cordon, its taints and its labels.
std::vector<std::string> BarsOf(const Node& node, const PendingSpec& pending) {
  std::vector<std::string> bars = UnmetIn(pending.node_selector, node);
  std::optional<std::vector<std::string>> fewest;
  for (const Selector& term : pending.node_affinity) {
    if (std::vector<std::string> unmet = UnmetIn(term, node); !fewest || unmet.size() < fewest->size())
      fewest = std::move(unmet);
  }
  if (fewest) bars.insert(bars.end(), fewest->begin(), fewest->end());
  if (node.cordoned && !ToleratesCordon(pending)) bars.emplace_back("the node is cordoned");
  for (const Taint& taint : node.taints) {
    if (taint.effect == TaintEffect::kPreferNoSchedule || Tolerates(pending, taint) ||
        (node.cordoned && taint.key == kCordonTaint))
      continue;
    bars.push_back("needs a toleration for the taint " + taint.key +
                   (taint.value.empty() ? "" : "=" + taint.value));
  }
  return bars;
}

// The request with the member free to go to nodes of any label and taint.
Request Unbarred(Request request, int member) {
  Pod pod = *request.members[member].pod;
  PendingSpec pending = *pod.pending;
  pending.node_selector = {};
  pending.node_affinity = {};
  pending.tolerations = {{.op = Toleration::Op::kExists}};
  pod.pending = std::make_shared<const PendingSpec>(std::move(pending));
  request.members[member].pod = std::make_shared<const Pod>(std::move(pod));
  return request;
}

bool IsBar(Cause cause) { return cause >= Cause::kCordoned && cause <= Cause::kNodeSelector; }

}  // namespace

std::optional<NearestMiss> FindNearestMiss(const Request& request, int member,
                                           const std::vector<Verdict>& verdicts) {
  if (std::ranges::count(verdicts, Cause::kFits, &Verdict::cause) > 0) return std::nullopt;
  const bool room_only =
      std::ranges::any_of(verdicts, [](const Verdict& v) { return v.cause >= Cause::kAntiAffinity; });
  const Request unbarred = Unbarred(request, member);
  const std::vector<Verdict> behind_bars = room_only ? verdicts : JudgeFit(unbarred, member);
  const SearchContext search(request, member);

  std::optional<NearestMiss> nearest;
  std::tuple<bool, size_t, double, bool> nearest_distance;
  for (const NodeId id : request.view->index->order) {
    if (room_only && verdicts[id].cause < Cause::kAntiAffinity) continue;
    const NodeState& node = search.node(id);
    const bool barred = IsBar(verdicts[id].cause);
    const Cause cause = barred ? behind_bars[id].cause : verdicts[id].cause;
    std::vector<std::string> lacks =
        barred ? BarsOf(*node.node, *request.members[member].pod->pending) : std::vector<std::string>();
    const Miss miss = cause == Cause::kFits
                          ? Miss{}
                          : MissOn(node, request.members[member], search.classes().front(), cause);
    if (cause != Cause::kFits) lacks.push_back(miss.text);
    const bool hopeless = cause == Cause::kNoGpu || (cause == Cause::kNoDevices && !node.has_devices) ||
                          cause == Cause::kNotCandidate;
    const std::tuple distance(hopeless, lacks.size(), miss.part,
                              IsOfOtherVendor(node, *request.members[member].pod));
    if (nearest && distance >= nearest_distance) continue;
    nearest = {node.node->name, absl::StrJoin(lacks, "; also ")};
    nearest_distance = distance;
  }
  return nearest;
}

}  // namespace cardroom
