// Volcano's two ways to share cards. docs/volcano.md lists the formats.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "adapters/kube/dialect.h"

namespace cardroom::volcano {

inline constexpr DialectTraits kVgpuTraits{.index = 3, .name = "volcano", .one_gpu_container = true};
inline constexpr DialectTraits kGpuShareTraits{.index = 4, .name = "volcano-gpu-share"};

struct Options {
  // How many MiB one unit of memory is, on nodes, in requests and in records: the device plugin's
  // gpuMemoryFactor.
  int32_t memory_factor = 1;

  int64_t memory_unit() const { return memory_factor * kMiB; }
};

// InvalidArgument names the first setting that is out of range.
absl::Status Validate(const Options& options);

// The limit that the webhook sets to 1, since the kubelet would not call the device plugin for this container
// without it. Empty if the container lacks none.
std::string_view MissingCount(const kube::ContainerView& container);

// volcano.sh/vgpu-*. It also reads Volcano's Queue objects.
std::shared_ptr<const kube::Dialect> MakeVgpuDialect(const Options& options);

// The older volcano.sh/gpu-memory and volcano.sh/gpu-number.
std::shared_ptr<const kube::Dialect> MakeGpuShareDialect(const Options& options);

}  // namespace cardroom::volcano
