// The vendors' names, templates and defaults, as the ConfigMap of HAMi's own install sets them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "adapters/dialects/hami/dialect.h"
#include "adapters/documents/snapshot.h"

namespace cardroom::hami {

inline constexpr std::string_view kDeviceConfigKey = "device-config.yaml";

struct DeviceConfig {
  std::vector<Vendor> vendors = DefaultVendors();
  std::vector<std::string> warnings;  // Each names the ConfigMap. Safe to print.
  // The ConfigMap as JSON with nothing but the vendors' sections, for a snapshot.
  std::string excerpt;  // Empty unless it is readable.
  bool forbidden = false;
};

// Whether it is the ConfigMap that Options::device_config names.
bool IsDeviceConfig(const documents::Object& object, const Options& options);

// A vendor whose section is missing or unreadable keeps its defaults.
DeviceConfig ReadDeviceConfig(simdjson::dom::element config_map, const Options& options);

}  // namespace cardroom::hami
