// Room that is kept for starved jobs as it comes free. A keep is no reservation: it names no cards, and its
// job takes whatever place fits first. core/plan/keeper.h makes keeps, and core/fit/kept_room.h says whom
// they bar.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "core/model/amounts.h"
#include "core/model/pod.h"

namespace cardroom {

struct KeptNode {
  std::string name;
  int32_t cards = 0;  // All that it has. They count against Settings::max_kept_percent.
  // Others may come as long as so many idle cards, and `scalars`, stay free. It equals `cards` where a count
  // does not say what the job needs.
  int32_t wanted_cards = 0;
  Scalars scalars = {};

  bool operator==(const KeptNode&) const = default;
};

struct Keep {
  PodPtr pod;                        // The keep ends when this one no longer waits.
  std::string gang;                  // "namespace/name" of its gang or job; empty for a single pod.
  std::vector<std::string> members;  // The UIDs of the job's pods, in order.
  int32_t priority = 0;
  absl::Time waiting_since;
  absl::Time since;
  absl::Time until;
  // By name. Empty while the job has a hold or no place, which does not stop its time from running.
  std::vector<KeptNode> nodes;
  bool over = false;  // Its time is up. It is remembered for a while, since its job and its nodes rest.

  std::string job() const { return gang.empty() ? pod->Key() : gang; }
  bool InForce(absl::Time now) const { return !over && !nodes.empty() && now < until; }
  int64_t cards() const {
    int64_t sum = 0;
    for (const KeptNode& node : nodes) sum += node.cards;
    return sum;
  }
  bool operator==(const Keep&) const = default;
};

struct KeptRoom {
  std::vector<Keep> keeps;  // The oldest first. No two that are in force share a node.
};

}  // namespace cardroom
