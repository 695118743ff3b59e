#include "adapters/kube/resource_names.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "core/base/text.h"

namespace cardroom::kube {
namespace {

void Merge(const ResourceRole& more, ResourceRole& role) {
  role.owners |= more.owners;
  role.counted = role.counted || more.counted;
  if (role.unserved.empty()) role.unserved = more.unserved;
  if (role.owners != 0 || role.counted) role.unserved = {};
}

}  // namespace

void ResourceNames::Add(std::string_view name, const ResourceRole& role) {
  if (name.ends_with('*')) {
    prefixes_.emplace_back(name.substr(0, name.size() - 1), role);
  } else {
    Merge(role, exact_[Absl(name)]);
  }
}

ResourceRole ResourceNames::RoleOf(std::string_view name) const {
  // Every device has a domain, and most names that come by have none.
  if (name.find('/') == std::string_view::npos) return {};
  const auto found = exact_.find(Absl(name));
  ResourceRole role = found == exact_.end() ? ResourceRole{} : found->second;
  if (role.owners != 0) return role;
  for (const auto& [prefix, more] : prefixes_) {
    if (name.starts_with(prefix)) Merge(more, role);
  }
  return role;
}

std::vector<std::string> ResourceNames::All() const {
  std::set<std::string> names;
  for (const auto& [name, role] : exact_) names.insert(name);
  for (const auto& [prefix, role] : prefixes_) names.insert(prefix + "*");
  return {names.begin(), names.end()};
}

void AddUnservedVendors(ResourceNames& names) {
  // With the vendors that are served, for the chips and the names that their tables lack.
  for (const auto& [name, vendor] : std::initializer_list<std::pair<std::string_view, std::string_view>>{
           {"amd.com/gpu*", "AMD"},
           {"aws.amazon.com/neuron*", "AWS Neuron"},
           {"birentech.com/*", "Biren"},
           {"cambricon.com/*", "Cambricon"},
           {"enflame.com/*", "Enflame"},
           {"huawei.com/Ascend*", "Ascend"},
           {"hygon.com/dcu*", "Hygon"},
           {"iluvatar.ai/*", "Iluvatar"},
           {"kunlunxin.com/*", "Kunlunxin"},
           {"metax-tech.com/*", "MetaX"},
           {"mthreads.com/*", "Moore Threads"},
           {"nvidia.com/mig-*", "NVIDIA MIG"},
           {"vastaitech.com/*", "Vastai"}})
    names.Add(name, {.unserved = vendor});
}

std::string DescribeUnserved(std::string_view vendor, std::string_view resource) {
  return absl::StrCat(Absl(vendor), " devices (", documents::Printable(resource),
                      "), which Cardroom does not allocate under that name");
}

}  // namespace cardroom::kube
