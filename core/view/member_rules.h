// The rules that bind one pending pod, with the objects that they name looked up.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/model/pod.h"
#include "core/model/topology.h"

namespace cardroom {

// A claim that is bound only once its pod has a node, to a volume that exists or else to a new one.
struct UnboundClaim {
  std::string name;  // Empty if only one member of a gang uses it.
  int64_t bytes = 0;
  std::vector<std::shared_ptr<const Volume>> volumes;  // That it may take, the smallest first.
  std::optional<NodeTerms> provisioned;                // Where one can be made. Unset: nowhere.

  bool operator==(const UnboundClaim&) const = default;
};

// Topology spread needs no look-up, so it stays in the pod's PendingSpec.
struct MemberRules {
  // Its own, with every namespace listed by name.
  std::vector<PodTerm> affinity;
  std::vector<PodTerm> terms;
  std::vector<PodTerm> foreign_terms;  // The distinct terms of bound pods that match it.
  Labels namespace_labels;

  std::vector<NodeTerms> volume_nodes;  // A node must match each.
  std::vector<UnboundClaim>
      unbound_claims;  // The smallest first. Only those that may take a volume that exists.
  // For a member of a gang, what it alone uses has no handle here and is not listed as exclusive. So members
  // with a volume each are alike.
  std::vector<Attachment> attachments;
  std::vector<std::string> exclusive_claims;  // ReadWriteOncePod.

  bool operator==(const MemberRules&) const = default;
};

// One way to divide the nodes into domains.
struct DomainLevel {
  std::string name;                   // For people.
  std::vector<Topology::Level> path;  // Nodes that agree on all of these share a domain.
  std::optional<int32_t> tier;        // If set, the domains are instead the HyperNodes up to this tier.

  bool operator==(const DomainLevel&) const = default;
};

// Some members belong into one domain.
struct Gathering {
  std::vector<DomainLevel> levels;  // The narrowest first, and each is preferred to the next.
  bool required = false;            // The last level is a must.
  std::vector<std::string> beside;  // The nodes of those that are bound, or hold room, already.
};

}  // namespace cardroom
