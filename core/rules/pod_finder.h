// Finds the pods that rules count, in one pass over the signatures of all.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/rules/rule_book.h"

namespace cardroom {

// The pods that meet all of this.
struct PodQuery {
  std::vector<PodSelection> selections;
  std::optional<PodTerm> with_term;
  std::string with_claim;
  bool without_terminating = false;

  bool Matches(const Pod& pod) const;
  bool operator==(const PodQuery&) const = default;
};

// Calls `visit(neighbour, position of the query)` for each match, by node name.
void FindPods(const View& view, absl::Span<const PodQuery> queries,
              absl::FunctionRef<void(const Neighbour&, size_t)> visit);

}  // namespace cardroom
