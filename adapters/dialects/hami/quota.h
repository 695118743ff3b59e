// What a ResourceQuota says of HAMi's cards.
#pragma once

#include "adapters/dialects/hami/dialect.h"

namespace cardroom::hami {

Quota ReadQuota(const kube::Field& object, const Options& options);

}  // namespace cardroom::hami
