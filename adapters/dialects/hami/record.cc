// A pod's allocation, as HAMi's device plugin reads it.
#include "adapters/dialects/hami/formats.h"
#include "adapters/kube/device_string.h"

namespace cardroom::hami {
namespace {

constexpr std::string_view kAllocated = "hami.io/vgpu-devices-allocated";
constexpr std::string_view kToAllocate = "hami.io/vgpu-devices-to-allocate";
constexpr std::string_view kNode = "hami.io/vgpu-node";

}  // namespace

std::optional<kube::RecordReading> ReadRecord(const kube::PodView& pod, const Options& options) {
  const kube::Field annotation = pod.annotations[kAllocated];
  if (!annotation.present()) {
    // The plugin empties this one as it starts containers, so it shows HAMi's hand but not the cards.
    if (!pod.annotations[kToAllocate].present()) return std::nullopt;
    return kube::RecordReading{std::vector<CardUse>()};
  }
  return kube::ReadDeviceString(annotation, kMiB, pod, ReadRequest(pod, options));
}

bool RecordUnread(const kube::PodView& pod) { return kube::NamesAnyCard(pod.annotations[kToAllocate]); }

kube::Record WriteRecord(const kube::Allocation& allocation) {
  constexpr size_t kMaxLabelValue = 63;
  std::string devices;
  for (const std::string& slot : kube::DeviceSlots(allocation, kMiB)) devices += slot + ";";
  const std::string node(allocation.node);
  const std::string now = std::to_string(absl::ToUnixSeconds(allocation.now));
  kube::Record record{.annotations = {{std::string(kAllocated), devices},
                                      {std::string(kToAllocate), devices},
                                      {std::string(kNode), node},
                                      {"hami.io/vgpu-time", now},
                                      {"hami.io/bind-phase", "allocating"},
                                      {"hami.io/bind-time", now}}};
  // Only HAMi's monitor needs the label, and the API server would refuse a longer one.
  if (node.size() <= kMaxLabelValue) record.labels.emplace(kNode, node);
  return record;
}

}  // namespace cardroom::hami
