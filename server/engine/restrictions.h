// Builds the request for a question, restricted by what the server remembers about its pods.
#pragma once

#include <string>
#include <vector>

#include "adapters/kube/converter.h"
#include "server/state/state.h"
#include "server/state/watched_cluster.h"

namespace cardroom::server {

// From this many failed binds on a node, another place is looked for.
inline constexpr int kBindsBeforeMoving = 3;

struct Restricted {
  Request request;
  // Members that the scheduler must offer (more) nodes for before anybody is evicted.
  std::vector<PodPtr> need_offers;
  // Some member has a constraint that only its scheduler can check.
  bool unmodelled = false;

  // For each member, nodes that it keeps failing to bind to. Empty if no member has any.
  std::vector<std::vector<std::string>> troubled;
};

// Whether only the nodes that its scheduler passes count for this pod.
bool NeedsOffers(const State& state, const PodPtr& pod);

// Where a constraint is not modelled, a scheduler's pod may only go to nodes that the scheduler has passed.
// A member that has had no offer borrows that of a sibling with equal constraints. Nobody is evicted on the
// strength of a sample, or while an offer is missing. Nodes that the scheduler has declined do not count, nor
// do victims whose eviction was refused, and a workload that is backing off evicts nobody.
Restricted Restrict(State& state, const Question& question);

// The same for the pod alone, with its own hold left out. It cannot be committed.
Request RestrictAlone(State& state, const Question& question);

// Makes the request no more lenient than the config's mode. Narrow does this too.
void ApplyMode(PreemptionMode mode, Request& request);

// Why nobody is evicted for a member whose scheduler has not said where it may go.
Reason AwaitsOffer(const Member& member);

// Forbids eviction while the watches are in doubt.
void ApplyHealth(const Health& health, Request& request);

// For Volcano's pods, which it binds itself and so without a node's lock.
void RuleOutLockedNodes(const kube::Converter& converter, Request& request);

}  // namespace cardroom::server
