// HAMi's formats for NVIDIA cards. docs/hami.md describes them.
#pragma once

#include <memory>

#include "adapters/dialects/hami/options.h"
#include "adapters/kube/dialect.h"

namespace cardroom::hami {

inline constexpr DialectTraits kTraits{.index = 2, .name = "hami", .resource_quota = true};

// `options` must pass Validate.
std::shared_ptr<const kube::Dialect> MakeDialect(Options options);

}  // namespace cardroom::hami
