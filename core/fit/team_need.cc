#include "core/fit/team_need.h"

#include <algorithm>

#include "core/fit/instance_choice.h"
#include "core/view/team_amounts.h"

namespace cardroom {
namespace {

// Zero if even the whole card is too small.
int64_t MostOfCard(const NodeState& node, int position, const ContainerRequest& container) {
  const int64_t capacity = node.capacity[position].memory;
  if (!node.HasInstances(position)) {
    int64_t memory = MemoryOn(capacity, node.memory_unit, container.memory, container.memory_percent);
    if (!node.by_amounts) memory = LoadOn(node.gpus->cards[position], memory, container.cores).memory;
    return memory > capacity ? 0 : TeamAmountOnCard(capacity, memory, container.cores);
  }
  int64_t most = 0;
  if (const Geometry::Offer* offer = OfferOn(node, position, container)) {
    for (const int i : offer->instances) {
      const Instance& instance = node.GeometryOf(position).instances()[i];
      most = std::max(most, TeamAmountOnCard(capacity, instance.memory, instance.cores));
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

// A claim that is allocated already adds nothing, and the members that share a new one split it.
ClaimedCards MostOfDevices(const Request& request, const MemberClaims& claims, const NodeState& node) {
  const DeviceTable& table = *node.dra.table;
  ClaimedCards sum;
  for (const RequestOptions& wanted : claims.On(node).requests) {
    int64_t most = 0;
    for (const AlternativeOptions& alternative : wanted.alternatives) {
      for (const DeviceOption& option : alternative.options) {
        most = std::max(most, alternative.count * table.TeamAmountFor(option.device, option.uses));
        if (most > 0 && sum.driver.empty()) sum.driver = table.devices[option.device].published->driver;
      }
    }
    const auto shares_it = [&](const Member& member) {
      return std::ranges::count(member.devices.claims, claims.wanted().claims[wanted.claim].key,
                                &WantedClaim::key) > 0;
    };
    // Where the gang can do without some members, one may have it alone.
    const bool split = wanted.shared && std::ranges::max(request.needs) >= std::ssize(request.members);
    sum.amount += split ? most / std::ranges::count_if(request.members, shares_it) : most;
  }
  return sum;
}

}  // namespace

TeamUse TeamNeedOn(const Request& request, const MemberClass& member_class, const NodeState& node) {
  const GpuRequest* gpu = member_class.On(node);
  const Pod& pod = *member_class.pod;
  const ClaimedCards claims = member_class.claims != nullptr && node.has_devices
                                  ? MostOfDevices(request, *member_class.claims, node)
                                  : ClaimedCards();
  const int64_t whole_gpus = gpu != nullptr && node.counts_whole_gpus ? gpu->whole_gpus : 0;
  // The usual nodes are answered without a look at their inventory, or at any name.
  const bool only_cards = node.counted.empty() && !node.counts_parts;
  const int64_t amount = claims.amount + (gpu == nullptr ? 0 : MostOfCards(node, member_class, *gpu)) +
                         (only_cards ? std::min<int64_t>(whole_gpus, kMaxCardUnits) * kTeamCard
                                     : TeamAmountOfCounted(pod, whole_gpus, *node.gpus));
  TeamUse use = request.members[member_class.members.front()].quota_use.team;
  if (use.vendor != kNoVendor && amount <= kMaxCardsPerNode * kTeamCard) {
    use.cards = static_cast<int32_t>(amount);
  } else {
    use = request.view->teams->UseOf(pod, use.team, amount, claims.driver);
  }
  use.asks = true;
  return use;
}

}  // namespace cardroom
