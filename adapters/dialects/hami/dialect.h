// HAMi's formats. docs/hami.md describes those for NVIDIA's cards, and docs/devices.md the rest.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "adapters/dialects/hami/vendors.h"
#include "adapters/kube/dialect.h"

namespace cardroom::hami {

inline constexpr DialectTraits kTraits{.index = 2, .name = "hami", .resource_quota = true, .instances = true};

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

  // "namespace/name" of the ConfigMap that may change `vendors`. Empty for none.
  std::string device_config = "kube-system/hami-scheduler-device";
  std::vector<Vendor> vendors = DefaultVendors();
};

// InvalidArgument names the first setting that is out of range.
absl::Status Validate(const Options& options);

// For NVIDIA's cards, and then one for each vendor. `options` must pass Validate.
std::vector<std::shared_ptr<const kube::Dialect>> MakeDialects(const Options& options);

// The pod annotation by which a pod asks for Ascend's soft split, and the mode of the chips that offer it.
inline constexpr std::string_view kSplitAnnotation = "huawei.com/vnpu-mode";
inline constexpr std::string_view kSoftSplit = "hami-core";

// The rest is for the dialect's own files.

inline constexpr std::string_view kLockAnnotation = "hami.io/mutex.lock";

std::vector<std::string_view> ResourceNamesOf(const Options& options);
std::vector<std::string_view> ResourceNamesOf(const Vendor& vendor);

kube::NodeReading ReadNode(const kube::NodeView& node, const Options& options);
kube::NodeReading ReadNode(const kube::NodeView& node, const Vendor& vendor);
kube::RequestReading ReadRequest(const kube::PodView& pod, const Options& options);
kube::RequestReading ReadRequest(const kube::PodView& pod, const Vendor& vendor);

// Reads the policies and weights that apply to every vendor's cards into `reading`, which has a request.
void ReadPolicies(const kube::Field& annotations, kube::RequestReading& reading);

// The size that Ascend's hard split gives for that much memory: a template, or else the whole chip, which has
// no name. Nothing if it is more than the chip has.
std::optional<Template> RoundUp(const Chip& chip, int64_t memory_mib);

}  // namespace cardroom::hami
