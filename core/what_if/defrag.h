// The cheapest moves that make room for a pod, without leaving any pod pending.
//
// A move evicts a movable pod (movable.h) of any priority, so that its controller creates it again in free
// room. The sets of moves that count are those that make the room, need each of their pods for that, stay
// within every disruption budget, and leave each gang at its minimum or move it whole. They have the Cost of
// their evictions.
//
// The search for victims yields such sets from the cheapest up: when one fails, it is asked again with each
// of the set's pods spared in turn. The first set that works in a rehearsal (rehearsal.h) is the answer. It
// is proven cheapest if the pods of each cheaper set could not have fitted anywhere.
#pragma once

#include <string>
#include <vector>

#include "core/plan/explain.h"
#include "core/what_if/rehearsal.h"

namespace cardroom {

struct Defrag {
  Decision decision;  // Its placements are the room that is made, and its victims the pods that move.
  std::string gang;
  std::vector<Move> moves;
  std::vector<std::string> cordoned;  // While the moves are made.
  std::vector<NotedPod> fixed;        // If there is no way: what is in the way on the nearest node.
};

// A pod that wants so many whole cards of a model that contains `model`, on a node that takes GPU pods.
// `cluster` must be published. It is given what the pod's claim names, if the pod has one.
PodPtr PodForWholeCards(Cluster& cluster, int32_t count, const Selector& nodes, const std::string& model);

// `goal` is pending. The pods of `cluster` must have their Pod::replacement. It is changed, and put back.
Defrag PlanDefrag(Cluster& cluster, absl::Time now, const PodPtr& goal);

}  // namespace cardroom
