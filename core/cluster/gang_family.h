// Which pods must start together with a gang's member, and how many of them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/cluster/ledger.h"
#include "core/cluster/store.h"

namespace cardroom {

// A gang with the gangs that are linked to it.
struct GangFamily {
  struct Candidate {
    PodPtr pod;
    std::vector<int32_t> needs;  // Positions in `needs`.
  };

  std::vector<std::string> keys;
  std::optional<Reason> problem;  // What is missing or malformed, if it cannot be planned for.
  std::string no_eviction;        // Why nobody is evicted for it, if one of its specs says so.
  // The minimums that are not met yet, less the members that count toward them. Empty if all are met.
  std::vector<int32_t> needs;
  // The pending members that help to meet one: by task priority, then age, then name.
  std::vector<Candidate> candidates;
  int32_t have =
      0;  // Members that are bound and not terminating, have succeeded, or hold room apart from the pod.
  int32_t priority = 0;                              // The lowest of its members that have not finished.
  absl::Time complete_since = absl::InfinitePast();  // When the last member that it needs was created.
};

// Nothing if the pod's group is no gang. `pod` and `siblings` stand in for stored pods with their UIDs.
std::optional<GangFamily> FindFamily(const PodPtr& pod, absl::Span<const PodPtr> siblings, const Store& store,
                                     const Ledger& ledger);

}  // namespace cardroom
