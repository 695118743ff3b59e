// What each resource name that asks for devices means to the converter.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace cardroom::kube {

inline constexpr size_t kMaxDialectObjects = 64;

struct ResourceRole {
  uint64_t owners = 0;   // Bit i: the converter's dialect i.
  bool counted = false;  // A plain device plugin may advertise it.
  // If none of the above holds: whose devices these are, such as "Cambricon". Cardroom does not allocate
  // them.
  std::string_view unserved;

  bool any() const { return owners != 0 || counted || !unserved.empty(); }
};

class ResourceNames {
 public:
  // A final "*" in `name` stands for any text.
  void Add(std::string_view name, const ResourceRole& role);

  ResourceRole RoleOf(std::string_view name) const;
  std::vector<std::string> All() const;  // As they were added, but sorted and distinct.

 private:
  absl::flat_hash_map<std::string, ResourceRole> exact_;
  std::vector<std::pair<std::string, ResourceRole>> prefixes_;
};

// The devices of the vendors whose sharing plugins have rules that Cardroom does not know.
void AddUnservedVendors(ResourceNames& names);

// "Cambricon devices (cambricon.com/vmlu), which Cardroom does not allocate".
std::string DescribeUnserved(std::string_view vendor, std::string_view resource);

}  // namespace cardroom::kube
