#include "core/fit/team_need.h"

#include <algorithm>

#include "core/fit/instance_choice.h"
#include "core/view/card_usage.h"

namespace cardroom {
namespace {

// Zero if even the whole card is too small.
int64_t MostOfCard(const NodeState& node, int position, const ContainerRequest& container) {
  const int64_t capacity = node.capacity[position].memory;
  if (!node.HasInstances(position)) {
    int64_t memory = MemoryOn(capacity, node.memory_unit, container.memory, container.memory_percent);
    if (!node.by_amounts) memory = LoadOn(node.gpus->cards[position], memory, container.cores).memory;
    return memory > capacity ? 0 : ShareOfCard(capacity, memory, container.cores);
  }
  int64_t most = 0;
  if (const Geometry::Offer* offer = OfferOn(node, position, container)) {
    for (const int i : offer->instances) {
      const Instance& instance = node.GeometryOf(position).instances()[i];
      most = std::max(most, ShareOfCard(capacity, instance.memory, instance.cores));
    }
  }
  return most;
}

int64_t MostOfCards(const NodeState& node, const MemberClass& member_class, const GpuRequest& request) {
  if (request.containers.empty()) return 0;
  CardMask cards = member_class.AllowedCards(node);
  if (node.uniform && node.with_instances == 0) cards &= ~(cards - 1);
  Peak peak;
  for (const ContainerRequest& container : request.containers) {
    int64_t most = 0;
    ForEachBit(cards, [&](int card) { most = std::max(most, MostOfCard(node, card, container)); });
    // An instance outlasts its init container.
    peak.Add(node.with_instances != 0 ? ContainerKind::kApp : container.kind, container.position,
             {.memory = most * container.cards});
  }
  return peak.Total().memory;
}

int64_t ShareOfOption(const DeviceTable& table, const DeviceOption& option) {
  const DeviceTable::Device& device = table.devices[option.device];
  if (!table.units[option.unit].is_card || option.uses.empty()) return 0;
  const auto capacities = static_cast<int32_t>(device.published->capacity.size());
  if (!option.shared || capacities == 0) return device.share;
  int64_t share = 0;
  for (const CounterUse& use : option.uses) {
    const int64_t all = table.counters[use.counter];
    if (use.counter > device.counter && use.counter <= device.counter + capacities && all > 0)
      share = std::max(share, DivideUp(device.share * use.amount, all));
  }
  return share;
}

// A claim that is allocated already adds nothing, and the members that share a new one split it.
int64_t MostOfDevices(const Request& request, const MemberClaims& claims, const NodeState& node) {
  int64_t sum = 0;
  for (const RequestOptions& wanted : claims.On(node).requests) {
    int64_t most = 0;
    for (const AlternativeOptions& alternative : wanted.alternatives) {
      for (const DeviceOption& option : alternative.options)
        most = std::max(most, alternative.count * ShareOfOption(*node.dra.table, option));
    }
    const auto shares_it = [&](const Member& member) {
      return std::ranges::count(member.devices.claims, claims.wanted().claims[wanted.claim].key,
                                &WantedClaim::key) > 0;
    };
    // Where the gang can do without some members, one may have it alone.
    const bool split = wanted.shared && std::ranges::max(request.needs) >= std::ssize(request.members);
    sum += split ? DivideUp(most, std::ranges::count_if(request.members, shares_it)) : most;
  }
  return sum;
}

}  // namespace

TeamUse TeamNeedOn(const Request& request, const MemberClass& member_class, const NodeState& node) {
  constexpr int64_t kMostShare = 1 << 20;
  const GpuRequest* gpu = member_class.On(node);
  int64_t share = gpu == nullptr ? 0 : MostOfCards(node, member_class, *gpu);
  if (member_class.claims != nullptr && node.has_devices)
    share += MostOfDevices(request, *member_class.claims, node);
  const int64_t whole_gpus = gpu != nullptr && node.counts_whole_gpus ? gpu->whole_gpus : 0;
  const Pod& pod = *member_class.pod;
  TeamUse use = request.members[member_class.members.front()].quota_use.team;
  share = std::min(share, kMostShare);
  // The usual nodes are answered without a look at their inventory.
  const bool simple =
      node.counted.empty() && !node.counts_parts && use.vendor != kNoVendor && whole_gpus <= kMaxCardsPerNode;
  use.share = static_cast<int32_t>(
      simple ? share + 1000 * whole_gpus : ShareOf(pod, whole_gpus, static_cast<int32_t>(share), *node.gpus));
  if (use.vendor == kNoVendor) use = request.view->teams->UseOf(pod, use.team, use.share, node);
  use.asks = true;
  return use;
}

}  // namespace cardroom
