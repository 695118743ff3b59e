// Tries moves out on a cluster, and puts everything back.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/cluster/cluster.h"

namespace cardroom {

struct Move {
  int32_t step = 0;  // From 1. The pods of a step are evicted together.
  Victim victim;
  Placement placement;
  bool needs_uncordon =
      false;  // Its only place is on a cordoned node, which is opened once the old pod is gone.
};

// Moves that work, with the room that they leave.
struct Rehearsed {
  std::vector<Move> moves;
  std::vector<std::string> cordoned;
  Decision room;  // For the goal, once they are made.
  PodPtr rival;   // A pending pod that would take some of that room first, if any.
};

// Nobody can tell a replacement where to go: it gets the place that the placement policy likes best. So moves
// are rehearsed as they would happen, one step after the other, each with the decision that a server would
// make.
class Rehearsal {
 public:
  using Step = std::vector<Victim>;

  // `goal` is the pending pod that needs the room. It need not be in the cluster.
  Rehearsal(Cluster& cluster, absl::Time now, PodPtr goal)
      : cluster_(cluster), now_(now), goal_(std::move(goal)) {}

  // Nothing unless every replacement finds free room, and then the goal does. The nodes `cordoned` are opened
  // only for a replacement that would otherwise stay pending.
  std::optional<Rehearsed> Run(const std::vector<Step>& steps, const std::vector<std::string>& cordoned);

  // False if it is proven that the plan's pods and its victims' replacements cannot all start, wherever they
  // are put.
  bool MayFitTogether(const Plan& plan);

  // A pod that waits, would go to one of the room's nodes and is not behind the goal in line. May be null.
  PodPtr FindRival(const Decision& room);

  int64_t passes() const { return passes_; }  // Over all nodes, so far.
  int64_t steps() const { return steps_; }    // Of the searches, so far.

 private:
  Decision FindRoom(const PodPtr& pod, Reach reach, const std::vector<std::string>& ruled_out = {},
                    absl::Span<const PodPtr> siblings = {});
  Decision FindRoomEarly(const Pod& old, const std::vector<std::string>& cordoned);
  bool Make(const Step& step, Rehearsed& rehearsed);
  bool Start(const PodPtr& pod, const Step& step, Rehearsed& rehearsed);
  void Evict(const PodPtr& pod);
  void PutBack();

  Cluster& cluster_;
  const absl::Time now_;
  const PodPtr goal_;
  std::vector<PodPtr> evicted_;
  std::vector<DeviceClaimPtr> released_;  // As each was before an eviction, in turn.
  int64_t passes_ = 0;
  int64_t steps_ = 0;
};

}  // namespace cardroom
