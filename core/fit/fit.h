// Whether some members fit one node's room together, and on which cards.
#pragma once

#include <cstdint>

#include "core/fit/assigner.h"
#include "core/fit/search_context.h"

namespace cardroom {

// One node-wide amount that the members need.
struct NodeNeed {
  enum class Kind : uint8_t { kScalar, kExtended, kDevice, kCounter };

  Kind kind = Kind::kScalar;
  // A Scalar; for kCounter a position in Room::counters; else one in Room::extended (-1: the node has none).
  int index = 0;
  int64_t amount = 0;

  int64_t In(const Room& room) const;
  int64_t FreedBy(const NodeState& node, const Resident& resident) const;  // One of `node.residents`.
  Cause cause() const;
};
using NodeNeeds = absl::InlinedVector<NodeNeed, 6>;

// In the order of their causes, without zeros.
NodeNeeds NodeNeedsOn(const NodeState& node, ClassSpan classes);

// A quick way to tell, for most pods, that one member would lack nothing of NodeNeedsOn.
[[gnu::always_inline]] inline bool SurelyEnough(const NodeState& node, const MemberClass& member_class,
                                                const Scalars& free) {
  int enough = int{node.dialect != &kPlainGpus && !node.counts_devices && !node.counts_whole_gpus &&
                   member_class.counts.empty() && member_class.pod->requests.extended.empty()};
  for (int i = 0; i < kScalarCount; ++i) enough &= int{member_class.scalars[i] <= free[i]};
  return enough != 0;
}

inline bool HaveClaims(ClassSpan classes) {
  return std::ranges::any_of(classes,
                             [](const MemberClass* member_class) { return member_class->claims != nullptr; });
}

// Whether any cards that have room would do: it has one container, and no rule on their layout.
inline bool AnyCardsWillDo(const NodeState& node, const GpuRequest* request) {
  return request != nullptr && request->containers.size() == 1 && !request->same_numa && !node.has_devices &&
         node.with_instances == 0 && !node.any_partitions && !request->partition_required;
}

// Why one container finds too few cards, or kCardLayout if it would find enough alone.
Cause CardCause(const NodeState& node, const MemberClass& member_class, const ContainerRequest& container,
                const Loads& room);

// Why the members cannot share a node, if they cannot.
Cause Together(const SearchContext& search, const NodeState& node, ClassSpan classes);

// The node must admit each member class; obstacles are not looked at. If they fit, sets `cards` to the
// assignment that their policies prefer or, where that fails, to any. The search for one is exact, up to a
// limit of `steps` past which it answers kCardLayout and gives up the proof.
inline constexpr int64_t kStepsForOneFit = 50'000;
inline constexpr int64_t kStepsForAQuickFit = 400;  // For a search that asks very often.
Cause Fit(SearchContext& search, const NodeState& node, ClassSpan classes, const Room& room,
          Assignment& cards, int64_t steps = kStepsForOneFit);

// All that the node itself has to say, as it stands at `horizon`.
Cause FitAt(SearchContext& search, NodeId id, ClassSpan classes, Horizon horizon, Assignment& cards);

// For a member that is placed alone: the checks up to its affinity, spread and volumes.
Cause AdmitAlone(SearchContext& search, NodeId id, const MemberClass& member_class, Horizon horizon);

// Those, and FitAt.
inline Cause FitAlone(SearchContext& search, NodeId id, const MemberClass* member_class, Horizon horizon,
                      Assignment& cards) {
  const Cause cause =
      search.rules() == nullptr ? Cause::kFits : AdmitAlone(search, id, *member_class, horizon);
  return cause != Cause::kFits ? cause : FitAt(search, id, {&member_class, 1}, horizon, cards);
}

}  // namespace cardroom
