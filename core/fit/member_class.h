// What one kind of member asks for, compiled against a view so that checking a node compares no strings.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/fit/claim_options.h"
#include "core/fit/instance_request.h"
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
  bool wants_gpu = false;      // Cards or counted devices, whatever its claims ask for.
  bool needs_counted = false;  // Counted devices, beside cards.
  bool filters_cards = false;  // AllowedCards has more to check than health.
  std::array<const GpuRequest*, kMaxDialects> gpu = {};
  // What it takes of counted devices, but for whole GPUs: by position in View::counted_names, or -1 if no
  // node has them. A card's dialect may own some of these names, and then its request does not need them
  // counted.
  struct Count {
    int name = -1;
    int64_t amount = 0;
    bool beside_cards = false;
  };
  absl::InlinedVector<Count, 1> counts;
  // In the one dialect whose cards may have instances. Null where no card has.
  std::shared_ptr<const InstanceRequest> instances;
  std::shared_ptr<const MemberClaims> claims;  // Null if it has none.
  std::vector<Cause> barred;                   // By NodeId: what its labels and taints say.
  // While a search keeps it to some domains: how many, and by NodeId in how many of them the node is.
  uint8_t confinements = 0;
  std::vector<uint8_t> within;
  std::array<std::vector<bool>, kMaxDialects> kinds_allowed;  // By position in View::card_kinds.

  // Null for a pod that wants no GPU, and on a node that does not admit it.
  const GpuRequest* On(const NodeState& node) const {
    if (node.irregular) [[unlikely]]
      return OnIrregular(node);
    return gpu[node.dialect->index];
  }
  bool SplitOn(const NodeState& node) const {
    return instances != nullptr && On(node) == &instances->request;
  }

  // Whether a device plugin of the node would have to admit it.
  bool MeetsPlugin(const NodeState& node) const {
    return wants_gpu && (claims == nullptr || !claims->On(node).for_cards);
  }

  // The checks that no eviction can change: up to Cause::kNoDevices.
  Cause Admit(NodeId at, const NodeState& node) const;
  CardMask AllowedCards(const NodeState& node) const {
    return filters_cards ? FilterCards(node) : node.usable;
  }

 private:
  const GpuRequest* OnIrregular(const NodeState& node) const;
  std::optional<Cause> AdmitClaims(const NodeState& node) const;
  bool IsCountedOn(const NodeState& node, const GpuRequest& request) const;
  Cause AdmitCounted(const NodeState& node, const GpuRequest& request) const;
  Cause AdmitToCards(const NodeState& node, const GpuRequest& request, Cause cause) const;
  Cause WhyTooFewCards(const NodeState& node, int wanted) const;
  CardMask FilterCards(const NodeState& node) const;
};

// All of the request's members, or that one alone.
std::vector<MemberClass> CompileClasses(const Request& request, std::optional<int> only_member);

// See MemberClass::most.
int MostOf(const MemberClass& member_class, const Request& request);

bool PortsClash(const Pod& a, const Pod& b);

}  // namespace cardroom
