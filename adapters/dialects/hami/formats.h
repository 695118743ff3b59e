// Internal: the parts of the HAMi dialect.
#pragma once

#include "adapters/dialects/hami/dialect.h"
#include "adapters/dialects/hami/options.h"
#include "adapters/kube/dialect.h"
#include "adapters/kube/views.h"

namespace cardroom::hami {

inline constexpr std::string_view kLockAnnotation = "hami.io/mutex.lock";

kube::NodeReading ReadNode(const kube::NodeView& node, const Options& options);
kube::RequestReading ReadRequest(const kube::PodView& pod, const Options& options);
std::optional<kube::RecordReading> ReadRecord(const kube::PodView& pod, const Options& options);
bool RecordUnread(const kube::PodView& pod);
kube::Record WriteRecord(const kube::Allocation& allocation);

// What a resource stands for, such as "AMD devices", if Cardroom does not allocate it; else empty.
std::string_view ForeignDevices(std::string_view resource);
std::vector<std::string> ForeignResourceNames();  // Those resources, as prefixes that end in "*".

// Likewise for the node annotation in which another vendor's plugin lists its devices.
bool IsForeignRegistration(std::string_view annotation);

}  // namespace cardroom::hami
