// Internal: the reading and writing of each of Koordinator's formats.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "adapters/dialects/koordinator/dialect.h"
#include "adapters/kube/views.h"

namespace cardroom::koordinator {

using kube::AmountOf;
using kube::Amounts;
using kube::Field;

inline constexpr std::string_view kWholeGpu = "nvidia.com/gpu";
inline constexpr std::string_view kGpu = "koordinator.sh/gpu";
inline constexpr std::string_view kShared = "koordinator.sh/gpu.shared";
inline constexpr std::string_view kCore = "koordinator.sh/gpu-core";
inline constexpr std::string_view kMemory = "koordinator.sh/gpu-memory";
inline constexpr std::string_view kRatio = "koordinator.sh/gpu-memory-ratio";
inline constexpr std::string_view kRdma = "koordinator.sh/rdma";
inline constexpr std::string_view kFpga = "koordinator.sh/fpga";

// With the names that they had before.
inline constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kRenamed = {{
    {kGpu, "kubernetes.io/gpu"},
    {kCore, "kubernetes.io/gpu-core"},
    {kMemory, "kubernetes.io/gpu-memory"},
    {kRatio, "kubernetes.io/gpu-memory-ratio"},
    {kRdma, "kubernetes.io/rdma"},
    {kFpga, "kubernetes.io/fpga"},
}};

inline constexpr std::string_view kRecordAnnotation = "scheduling.koordinator.sh/device-allocated";

// Koordinator's resources among `amounts`, by their current names and without zeros.
Amounts OwnAmounts(const Amounts& amounts);

// What a pod's totals come to on each card.
struct Share {
  std::optional<ContainerRequest> request;  // Unset if they name no GPU, or are invalid.
  std::string invalid;
};
Share ShareOf(const Amounts& own);

kube::RequestReading ReadRequest(const kube::PodView& pod);

// From the annotations of a pod or a Reservation. nullopt if there is no record, or it lists no GPU.
std::optional<kube::RecordReading> ReadRecord(const Field& annotations);
kube::Record WriteRecord(const kube::Allocation& allocation);

// Warns if it is absent.
int32_t ReadMinor(const Field& minor);

// The id of a card whose Device entry has none.
std::string StandInId(int32_t minor);

Devices ReadDevice(const Field& object);

// A placeholder for the room that it holds. It has finished if the Reservation holds none.
Pod ReadReservation(const Field& object);

}  // namespace cardroom::koordinator
