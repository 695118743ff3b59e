// HAMi's formats for NVIDIA cards. docs/hami.md describes them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "adapters/kube/dialect.h"

namespace cardroom::hami {

inline constexpr DialectTraits kTraits{.index = 2, .name = "hami", .resource_quota = true};

// The defaults are those of HAMi's chart.
struct Options {
  std::string count_resource = "nvidia.com/gpu";
  std::string memory_resource = "nvidia.com/gpumem";
  std::string memory_percentage_resource = "nvidia.com/gpumem-percentage";
  std::string cores_resource = "nvidia.com/gpucores";
  std::string priority_resource = "nvidia.com/priority";  // Has no bearing on placement.

  // For a container that asks for memory or cores but names no count. 0: it has no GPU request.
  int32_t default_cards = 1;
  // For a container that names no memory. 0: the whole card.
  int32_t default_memory_mib = 0;
  // For a container that names no cores and asks for part of a card.
  int32_t default_cores = 0;
  // How many MiB one unit of `memory_resource` is, in requests and quotas.
  int32_t memory_factor = 1;
  absl::Duration node_lock_timeout = absl::Minutes(5);

  // Whether HAMi's library holds a container to its cores: always ("force"), never ("disable"), or only
  // while the card is contended ("default").
  std::string core_policy = "default";
  // Whether the webhook hides the node's cards from containers that ask for none.
  bool overwrite_env = false;
};

// InvalidArgument names the first setting that is out of range.
absl::Status Validate(const Options& options);

// `options` must pass Validate.
std::shared_ptr<const kube::Dialect> MakeDialect(const Options& options);

// The rest is for the dialect's own files.

inline constexpr std::string_view kLockAnnotation = "hami.io/mutex.lock";

kube::NodeReading ReadNode(const kube::NodeView& node, const Options& options);
kube::RequestReading ReadRequest(const kube::PodView& pod, const Options& options);

// What a resource stands for, such as "AMD devices", if Cardroom does not allocate it; else empty.
std::string_view ForeignDevices(std::string_view resource);

}  // namespace cardroom::hami
