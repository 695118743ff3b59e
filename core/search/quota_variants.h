// Splits a request into variants whose need of quota is fixed.
//
// What a plan takes of a quota depends on which members it places, and on the kind of node: a whole card is
// more memory on one than on another. A variant names the members, and for each the nodes on which it needs
// the same. Every plan is a plan of exactly one variant. Like members on like nodes make a single variant.
#pragma once

#include "absl/functional/function_ref.h"
#include "core/fit/search_context.h"

namespace cardroom {

// Calls `visit(variant, need)` for each, roughly from the least need up, until that returns false. Returns
// whether all were visited.
bool ForEachQuotaVariant(const SearchContext& search,
                         absl::FunctionRef<bool(Request, const QuotaAmounts&)> visit);

}  // namespace cardroom
