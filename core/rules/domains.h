// Which nodes a selector picks, and which share a rack, a zone or any other domain.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/view/request.h"

namespace cardroom {

inline constexpr int32_t kNoDomain = -1;

// The numbers of the domains mean nothing, and differ from one process to the next.
struct Domains {
  std::vector<int32_t> of_node;  // By NodeId.
  std::vector<int32_t> sizes;    // By domain: how many nodes it has. That may be none.

  int32_t count() const { return static_cast<int32_t>(sizes.size()); }
  bool operator==(const Domains&) const = default;
};

// Calls `visit` for each node that the selector matches, in no particular order.
void ForEachMatch(const View& view, const Selector& selector, absl::FunctionRef<void(NodeId)> visit);

// By NodeId: whether the node matches.
std::vector<bool> NodesMatching(const View& view, const NodeTerms& terms);
// The same for a pod's node selector and required node affinity. Empty if it has neither.
std::vector<bool> NodesSelectedBy(const View& view, const PendingSpec& pending);
// Calls `visit` for the nodes of each taint that keeps the pod off.
void ForEachTainted(const NodeIndex& index, const PendingSpec& pending,
                    absl::FunctionRef<void(NodeId)> visit);

Domains DomainsByLabel(const NodeIndex& index, std::string_view key);

// The domains of a level that the gathering may use: all, or those where its placed members are. Their nodes
// are in order of name, and they are in the order of their first nodes.
std::vector<std::vector<NodeId>> DomainsFor(const View& view, const Gathering& gathering,
                                            const DomainLevel& level);

}  // namespace cardroom
