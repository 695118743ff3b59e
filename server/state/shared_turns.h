// Works out which cards the pods got that shared a turn at a node. See turns.h.
//
// Volcano sends the Bindings of a gang's members all at once, so they reach a node in any order. Its device
// plugin gives the first pod that the kubelet admits the first record for as many cards, and so on. Once the
// kubelet has reported on them all, each pod is charged, and its record corrected, with what it really has.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/cluster/cluster.h"

namespace cardroom::server {

// Not thread-safe.
class SharedTurns {
 public:
  // The pod's record is being written. It comes after those that its node's turn has so far.
  void NoteRecord(const Placement& placement);
  // A bound pod, in the order of the watch, which is also the kubelet's.
  void NotePod(const Pod& pod);

  // Ends the turns that are over. Pods that have other cards than were planned are charged with those, and
  // added to `corrections`.
  void Finish(Cluster& cluster);

  bool empty() const { return turns_.empty(); }
  bool IsOpen(const std::string& node) const { return turns_.contains(node); }

  // By UID: what each pod really has, until that is written on it.
  std::map<std::string, Placement> corrections;

 private:
  struct Member {
    Placement placement;
    int64_t arrival = 0;  // 0 until it is seen bound.
    HandOff hand_off;     // As last seen.
  };
  using Turn = std::vector<Member>;  // In the order of their records.

  static bool IsOver(const Turn& turn, const Cluster& cluster);
  void Match(const Turn& turn, size_t card_count, Cluster& cluster);

  std::map<std::string, Turn> turns_;  // By node.
  int64_t arrivals_ = 0;
};

}  // namespace cardroom::server
