// Koordinator: cards in Device objects, pod totals as requests, and the `device-allocated` record.
// docs/koordinator.md describes it for users.
#pragma once

#include <memory>

#include "adapters/kube/dialect.h"

namespace cardroom::koordinator {

inline constexpr DialectTraits kTraits{.index = 5, .name = "koordinator"};

std::shared_ptr<const kube::Dialect> MakeDialect();

}  // namespace cardroom::koordinator
