// A quick choice of one domain for each of several groups of members, whose combinations are too many to try.
//
// The groups choose in turn. Each takes the domain where it adds the least, beside those that are there
// already.
#pragma once

#include <optional>
#include <vector>

#include "core/search/candidate_plan.h"

namespace cardroom {

struct Domain {
  std::vector<NodeId> nodes;  // By name.
  Cost bound;
  float liking = 0;
  float free = 0;  // About how many cards.
};

// The domains that are worth a try for some classes, the most promising first.
struct DomainList {
  std::vector<int> classes;                            // In order.
  std::shared_ptr<const std::vector<Domain>> domains;  // Groups that are alike share them.
};

bool ShareANode(const View& view, const std::vector<NodeId>& some, const std::vector<NodeId>& others);

// Whether the list's members could have no place in the domain, since the confinement keeps them all
// elsewhere.
bool KeepsOut(const View& view, const Confinement& confinement, const DomainList& list, const Domain& domain);

// For the lists in their order, within the search's confinements. With a `horizon` it looks for room, and
// otherwise for victims of a priority up to `limit`. Empty if it finds nothing.
std::vector<Confinement> GuessDomains(SearchContext& search, absl::Span<const DomainList> lists,
                                      std::optional<Horizon> horizon, int64_t limit);

}  // namespace cardroom
