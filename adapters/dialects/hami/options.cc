#include "adapters/dialects/hami/options.h"

#include <set>

#include "core/model/gpu.h"

namespace cardroom::hami {

absl::Status Validate(const Options& options) {
  const std::set<std::string> names = {options.count_resource, options.memory_resource,
                                       options.memory_percentage_resource, options.cores_resource,
                                       options.priority_resource};
  if (names.size() != 5 || names.contains("")) {
    return absl::InvalidArgumentError("HAMi's five resource names must differ, and none may be empty");
  }
  struct Range {
    const char* name;
    int64_t value, min, max;
  };
  for (const Range& range : {Range{"default number of cards", options.default_cards, 0, kMaxCardsPerNode},
                             Range{"default memory", options.default_memory_mib, 0, kMaxCardMemory / kMiB},
                             Range{"default cores", options.default_cores, 0, 100},
                             Range{"memory factor", options.memory_factor, 1, kMaxCardMemory / kMiB}}) {
    if (range.value < range.min || range.value > range.max) {
      return absl::InvalidArgumentError(std::string("HAMi's ") + range.name + " must be from " +
                                        std::to_string(range.min) + " to " + std::to_string(range.max));
    }
  }
  if (options.node_lock_timeout <= absl::ZeroDuration()) {
    return absl::InvalidArgumentError("HAMi's node lock timeout must be positive");
  }
  return absl::OkStatus();
}

}  // namespace cardroom::hami
