// Keeps a plan within every quota of its members.
//
// If the cheapest plan fits them, it is the answer. Otherwise each variant of the request (quota_variants.h)
// is searched. Where what is left, what terminating pods give back and the holds that it may take over are
// not enough for a variant, its victims must give the rest back, and the search counts that (quota_cover.h).
#pragma once

#include "absl/functional/function_ref.h"
#include "core/model/decision.h"
#include "core/view/request.h"

namespace cardroom {

// `search` heeds Request::shortfall and no other part of a quota.
Decision WithinQuotas(const Request& request, absl::FunctionRef<Decision(const Request&)> search);

// The request with no eviction, and without the quotas that nobody is evicted for.
Request RoomAlone(Request request);

// The first of the ways to get room that the plan needs; eviction comes after them all.
int StageOf(const Decision& plan);

}  // namespace cardroom
