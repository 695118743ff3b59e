#include "core/fit/quota_need.h"

#include "core/view/card_usage.h"

namespace cardroom {
namespace {

Load CardsNeededOn(const NodeState& node, const MemberClass& member_class) {
  if (!node.dialect->resource_quota || member_class.On(node) == nullptr) return {};
  int64_t largest = 0;
  ForEachBit(member_class.AllowedCards(node),
             [&](int card) { largest = std::max(largest, node.capacity[card].memory); });
  Peak peak;
  for (const ContainerRequest& c : member_class.On(node)->containers) {
    const int64_t memory =
        std::min(MemoryOn(largest, node.memory_unit, c.memory, c.memory_percent), kMaxCardMemory);
    peak.Add(c.kind, c.position, {memory * c.cards, c.cores * c.cards, 0});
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
