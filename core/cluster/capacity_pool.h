// The account in which CapacityScheduling limits all quotas together, to the sum of their `min`.
#pragma once

#include <algorithm>
#include <string_view>

#include "core/model/quota.h"

namespace cardroom {

// The pool is kept among the accounts of QuotaKind::kCapacity, under a name that no namespace has.
inline constexpr int32_t kPoolSlot = AccountSlot(QuotaKind::kCapacity, 1);

inline QuotaEntry& PoolEntry(std::string_view resource, QuotaAccount& pool) {
  const auto found =
      std::ranges::find_if(pool, [&](const QuotaEntry& entry) { return entry.limit.resource == resource; });
  if (found != pool.end()) return *found;
  return pool.emplace_back(QuotaEntry{{.kind = QuotaKind::kPooled, .resource = std::string(resource)}});
}

// A resource that no `min` lists has a limit of zero.
inline void ListInPool(const Pod& pod, QuotaAccount& pool) {
  for (const auto* list : {&pod.requests.devices, &pod.requests.extended}) {
    for (const NamedAmount& asked : *list) PoolEntry(asked.name, pool);
  }
}

}  // namespace cardroom
