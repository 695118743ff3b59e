// Reads manifests, checks their objects, and sorts those by what they mean to a plan.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "adapters/manifests/kinds.h"
#include "adapters/manifests/object.h"

namespace cardroom::manifests {

inline constexpr int64_t kMaxObjects = 20'000;
inline constexpr size_t kMaxBytesOfOne = size_t{3} << 19;  // As JSON. etcd stores no more by default.
inline constexpr size_t kMaxBytesOfAll = size_t{32} << 20;

struct File {
  std::string name;
  std::string_view text;
};

// Each list is in the order of the files. Of two objects with one name, the later has replaced the earlier.
struct Contents {
  std::vector<Object> workloads;
  std::vector<Object> runtimes;
  std::vector<Object> cluster_objects;
  Remarks remarks;
};

// InvalidArgument names the file, the object and the field, or says that nothing in the files bears on a
// plan.
absl::StatusOr<Contents> ReadFiles(const std::vector<File>& files, const std::string& default_namespace,
                                   const kube::Converter& converter);

}  // namespace cardroom::manifests
