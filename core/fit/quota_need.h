// What members need of their quotas, and what can be had of those without a victim.
#pragma once

#include "core/fit/search_context.h"

namespace cardroom {

// What one such member takes on that node. A percentage counts as of the largest card that it may use there.
QuotaAmounts QuotaNeedOn(const Request& request, const MemberClass& member_class, const NodeState& node);

// What is left of each quota at that horizon.
QuotaAmounts QuotaRoomAt(const SearchContext& search, Horizon horizon);

// What `need` lacks of `room`. Empty if nothing. A quota that is exceeded does not bar what needs none of it.
QuotaAmounts Shortfall(const QuotaAmounts& need, const QuotaAmounts& room);

// False if all of the limits are those of teams, and none has the pod. It spares a look at the resident.
inline bool MayCountIn(const std::vector<QuotaLimit>& limits, const TeamMember& member) {
  return std::ranges::any_of(limits, [&](const QuotaLimit& limit) {
    return !limit.of_team() || (member.use.team >= limit.account && member.use.team < limit.end);
  });
}

QuotaAmounts LeftOf(const Request& request);

// `who` is a Resident or a HeldRoom.
template <typename Who>
void AddUse(const Request& request, const Who& who, QuotaAmounts& sum) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += request.quotas[i].AmountOf(*who.pod, who.quota_use);
}

}  // namespace cardroom
