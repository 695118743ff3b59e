// HAMi's formats for NVIDIA cards. docs/hami.md describes them.
#pragma once

#include <memory>

#include "adapters/dialects/hami/options.h"
#include "adapters/kube/dialect.h"

namespace cardroom::hami {

// `options` must pass Validate.
std::shared_ptr<const kube::Dialect> MakeDialect(Options options);

}  // namespace cardroom::hami
