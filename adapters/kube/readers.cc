#include "adapters/kube/readers.h"

#include <algorithm>

namespace cardroom::kube {

bool Context::IsGpuResource(std::string_view name) const {
  return name == options.whole_gpu_resource ||
         std::ranges::any_of(dialects, [&](const auto& dialect) { return dialect->OwnsResource(name); });
}

const Dialect* Context::Find(DialectId id) const {
  const auto found = std::ranges::find(dialects, id, &Dialect::id);
  return found == dialects.end() ? nullptr : found->get();
}

Resources Context::ToResources(const Amounts& amounts, int64_t most) const {
  Resources resources;
  for (const auto& [name, stated] : amounts) {
    const int64_t amount = std::min(stated, most);
    if (name == "cpu") {
      resources.cpu_millis = amount;
    } else if (name == "memory") {
      resources.memory = amount;
    } else if (name == "ephemeral-storage") {
      resources.ephemeral_storage = amount;
    } else if (IsGpuResource(name)) {
      resources.devices.push_back({std::string(name), amount});
    } else if (amount > 0 && name != "pods") {
      resources.extended.push_back({std::string(name), amount});
    }
  }
  return resources;
}

}  // namespace cardroom::kube
