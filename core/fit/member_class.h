// What one kind of member asks for, compiled against a view so that checking a node compares no strings.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/view/request.h"

namespace cardroom {

// Members that can stand in for each other share one MemberClass, so that they do not multiply a search.
struct MemberClass {
  int id = 0;                  // Its position among the request's member classes.
  const Pod* pod = nullptr;    // The first of its members.
  std::vector<int> members;    // Positions in Request::members.
  std::vector<int32_t> needs;  // As in Member.
  int most = 1;                // No plan needs more of them.
  Scalars scalars = {};        // Without whole GPUs, which depend on the node.
  bool wants_gpu = false;
  bool apart = false;          // It has anti-affinity by host name.
  bool filters_cards = false;  // AllowedCards has more to check than health.
  std::array<const GpuRequest*, kMaxDialects> gpu = {};
  std::vector<Cause> barred;                                  // By NodeId: what its labels and taints say.
  std::array<std::vector<bool>, kMaxDialects> kinds_allowed;  // By position in View::card_kinds.

  // Null for a pod that wants no GPU, and on a node that does not admit it.
  const GpuRequest* On(const NodeState& node) const { return gpu[node.dialect->index]; }

  // The checks that no eviction can change: up to Cause::kCardFilter.
  Cause Admit(NodeId at, const NodeState& node) const;
  CardMask AllowedCards(const NodeState& node) const {
    return filters_cards ? FilterCards(node) : node.usable;
  }

 private:
  CardMask FilterCards(const NodeState& node) const;
};

// All of the request's members, or that one alone.
std::vector<MemberClass> CompileClasses(const Request& request, std::optional<int> only_member);

// Whether either pod's anti-affinity by host name matches the other.
bool Repel(const Pod& a, const Pod& b);
bool PortsClash(const Pod& a, const Pod& b);

// Calls `visit` for each node that the selector matches.
void ForEachMatch(const NodeIndex& index, const Selector& selector, absl::FunctionRef<void(NodeId)> visit);

}  // namespace cardroom
