#include "core/fit/quota_need.h"

#include "core/fit/instance_choice.h"
#include "core/fit/team_need.h"
#include "core/view/card_usage.h"

namespace cardroom {
namespace {

// The most that the container may get of a card with a geometry.
Load LargestInstance(const NodeState& node, int card, const ContainerRequest& container) {
  Load most;
  if (const Geometry::Offer* offer = OfferOn(node, card, container)) {
    for (const int i : offer->instances) {
      const Instance& instance = node.GeometryOf(card).instances()[i];
      most = Max(most, {instance.memory, instance.cores});
    }
  }
  return most;
}

Load CardsNeededOn(const NodeState& node, const MemberClass& member_class) {
  if (!node.dialect->resource_quota || member_class.On(node) == nullptr) return {};
  const CardMask allowed = member_class.AllowedCards(node);
  int64_t largest = 0;
  ForEachBit(allowed & ~node.with_instances,
             [&](int card) { largest = std::max(largest, node.capacity[card].memory); });
  Peak peak;
  for (const ContainerRequest& c : member_class.On(node)->containers) {
    Load each = {std::min(MemoryOn(largest, node.memory_unit, c.memory, c.memory_percent), kMaxCardMemory),
                 c.cores};
    if (allowed != 0 && largest == 0) each = {};
    ForEachBit(allowed & node.with_instances,
               [&](int card) { each = Max(each, LargestInstance(node, card, c)); });
    peak.Add(c.kind, c.position, {each.memory * c.cards, each.cores * c.cards, 0});
  }
  return peak.Total();
}

}  // namespace

QuotaAmounts LeftOf(const Request& request) {
  QuotaAmounts left;
  for (const QuotaLimit& limit : request.quotas) left.push_back(limit.left);
  return left;
}

QuotaAmounts QuotaNeedOn(const Request& request, const MemberClass& member_class, const NodeState& node) {
  QuotaUse use = request.members[member_class.members.front()].quota_use;
  if (use.account(QuotaKind::kNamespace) != kNoAccount) use.cards = CardsNeededOn(node, member_class);
  if (use.team.team != kNoTeam) use.team = TeamNeedOn(request, member_class, node);
  QuotaAmounts need;
  for (const QuotaLimit& limit : request.quotas) need.push_back(limit.AmountOf(*member_class.pod, use));
  return need;
}

QuotaAmounts QuotaRoomAt(const SearchContext& search, Horizon horizon) {
  const Request& request = search.request();
  QuotaAmounts room = LeftOf(request);
  if (horizon == Horizon::kNow) return room;
  for (const NodeId id : search.view().nodes_in_flux) {
    for (const Resident& resident : search.node(id).residents) {
      if (search.WorthWaitingFor(resident)) AddUse(request, resident, room);
    }
    for (const HeldRoom& held : search.node(id).holds) {
      if (horizon == Horizon::kTakeover && search.MayTakeOver(held)) AddUse(request, held, room);
    }
  }
  return room;
}

QuotaAmounts Shortfall(const QuotaAmounts& need, const QuotaAmounts& room) {
  QuotaAmounts missing;
  for (size_t i = 0; i < need.size(); ++i) {
    if (need[i] <= 0 || need[i] <= room[i]) continue;
    missing.resize(need.size());
    missing[i] = need[i] - room[i];
  }
  return missing;
}

}  // namespace cardroom
