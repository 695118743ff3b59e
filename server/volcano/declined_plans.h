// What a scheduler's silence teaches. It never says why it does not follow a plan, so a plan that comes to
// nothing round after round is taken for one that it will not follow, and is avoided for a while.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/state/question.h"

namespace cardroom::server {

// How one round went for one pod.
struct RoundResult {
  enum class Setback : uint8_t {
    kNone,
    kNodeNotOffered,  // The scheduler asked about other nodes, but not about the planned one.
    kNotPlaced,       // It asked for the victims there, and then did not place the pod.
  };

  Setback setback = Setback::kNone;
  std::string node;                     // The planned one.
  std::vector<std::string> not_listed;  // The victims there that it did not offer.
  NodeList passed;                      // The nodes that it asked about; null if that does not matter.
  bool reclaim_failed = false;          // It tried to reclaim for the pod, and did not place it.
};

// Not thread-safe.
class DeclinedPlans {
 public:
  // A setback counts once it has lasted for a few rounds and for `grace`: the scheduler's picture of the
  // cluster may be behind ours by that much.
  explicit DeclinedPlans(absl::Duration grace) : grace_(grace) {}

  // Returns whether the pod's plan is to be given up.
  bool Learn(const std::string& uid, RoundResult result, absl::Time now);

  // Keeps the request to what the scheduler may accept. A member with a constraint that is not modelled goes
  // only to nodes that the scheduler passed in an earlier round.
  void Apply(Request& request) const;

  bool NeedsPassedNodes(const std::string& uid, absl::Time now) const;
  int FailedReclaims(const std::string& uid) const;

  // Forgets the pods that have not been asked about for a while.
  void Prune(absl::Time now);

 private:
  using Until = std::map<std::string, absl::Time>;
  struct History {
    absl::Time updated;
    int setbacks = 0;  // In a row, on `node`, since `since`.
    std::string node;
    absl::Time since;
    int failed_reclaims = 0;

    NodeList passed;
    absl::Time only_passed_until = absl::InfinitePast();
    Until ruled_out;
    Until spared;
  };

  const History* Find(const std::string& uid) const;

  const absl::Duration grace_;
  absl::flat_hash_map<std::string, History> declined_;  // By UID.
};

}  // namespace cardroom::server
