// What a request's claims say about the whole cluster, and not about one node.
#pragma once

#include <optional>

#include "core/fit/search_context.h"

namespace cardroom {

struct ClaimFindings {
  std::optional<Decision> refusal;  // A selector fails, or a request needs what Cardroom does not allocate.
  // A request matches a device that Cardroom does not allocate. That may be free, so nobody is evicted.
  std::optional<Reason> no_eviction;
};

ClaimFindings CheckClaims(const SearchContext& search);

}  // namespace cardroom
