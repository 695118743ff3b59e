// Which devices a pod's claims would rather have, and the grants that follow.
#pragma once

#include <optional>
#include <vector>

#include "core/fit/search_context.h"

namespace cardroom {

// For each member in turn, beside `classes`: the grants of its claims. Nothing if they do not fit the room.
std::optional<std::vector<std::vector<ClaimGrant>>> GrantDevices(const Request& request,
                                                                 const NodeState& node, ClassSpan classes,
                                                                 absl::Span<const Member* const> members,
                                                                 const Room& room);

// The grants of the request's first member as GrantDevices would write them for these devices, whoever is on
// them now. Nothing if its claims do not allow them.
std::optional<std::vector<ClaimGrant>> RegrantDevices(const SearchContext& search, const NodeState& node,
                                                      const std::vector<ClaimGrant>& stored);

// From 0 to 1: how well the member's claims suit the node. The earliest alternatives come first. Then, unless
// it `spreads`, a node where it leaves whole cards whole, and then the fullest.
float MeritOfDevices(const NodeState& node, const MemberClass& member_class, bool spreads);

}  // namespace cardroom
