// What a pod asks for. Amounts are totals of the whole pod, divided evenly over distinct cards.
#include <algorithm>

#include "adapters/dialects/koordinator/formats.h"

namespace cardroom::koordinator {
namespace {

constexpr std::string_view kIsolationLabel = "koordinator.sh/gpu-isolation-provider";

// The current name of one of Koordinator's resources; else empty.
std::string_view CurrentName(std::string_view resource) {
  if (resource == kWholeGpu) return kWholeGpu;
  if (resource == kShared) return kShared;
  for (const auto& [name, old_name] : kRenamed) {
    if (resource == name || resource == old_name) return name;
  }
  return {};
}

std::string Stated(const Amounts& own, std::string_view name) {
  return std::string(name) + " is " + std::to_string(AmountOf(own, name));
}

std::string InvalidSet(const Amounts& own) {
  std::string names;
  int count = 0;
  for (const auto& [name, amount] : own) {
    if (name != kRdma && name != kFpga) names.append(count++ == 0 ? "" : ", ").append(name);
  }
  const bool sole = own.contains(kWholeGpu) || own.contains(kGpu);
  if (count == 0 || (sole ? count == 1 : own.contains(kRatio) != own.contains(kMemory))) return "";
  return "it asks for " + names +
         "; Koordinator takes nvidia.com/gpu alone, koordinator.sh/gpu alone, or one of gpu-memory and "
         "gpu-memory-ratio, with or without gpu-core and gpu.shared";
}

std::string InvalidAmount(const Amounts& own) {
  const int64_t shared = AmountOf(own, kShared);
  for (const std::string_view name : {kGpu, kCore, kRatio}) {
    const int64_t amount = AmountOf(own, name);
    if (shared == 0 && amount > 100 && amount % 100 != 0)
      return Stated(own, name) + "; it is a percentage, so at most 100 or a multiple of 100";
    if (shared > 0 && (amount % shared != 0 || amount / shared > 100)) {
      return Stated(own, name) + " and " + Stated(own, kShared) +
             "; the total must divide evenly over that many cards, with at most 100 on each";
    }
  }
  return "";
}

void ReadPartitionSpec(const Field& annotation, kube::RequestReading& reading) {
  if (annotation.Text().empty()) return;
  GpuRequest& request = *reading.request;
  const auto problem = annotation.ReadJson([&](const Field& spec) {
    if (const Field policy = spec["allocatePolicy"]; !policy.Text().empty()) {
      request.first_tier_only =
          policy.OneOf<bool>({{"BestEffort", false}, {"Restricted", true}}).value_or(false);
    }
    request.min_partition_bandwidth = spec["ringBusBandwidth"].Amount().value_or(kube::Quantity{}).value;
  });
  if (problem) reading.invalid = annotation.Describe(*problem);
  request.partition_required = request.containers.front().memory_percent == 100;
  reading.needs_cards = true;
}

// Hints for other types of device come with a request for them.
void ReadHints(const Field& annotation, kube::RequestReading& reading) {
  if (annotation.Text().empty()) return;
  const bool several = reading.request->containers.front().cards > 1;
  const auto problem = annotation.ReadJson([&](const Field& hints) {
    for (const Field& hint : hints["gpu"].Members()) {
      const bool met = hint.key() == "requiredTopologyScope" && (!several || hint.Text() == "Node");
      if (hint.present() && !met)
        reading.unsupported = annotation.Describe("Cardroom does not follow the hint " + hint.Path());
    }
  });
  if (problem) reading.invalid = annotation.Describe(*problem);
}

// What the pod needs beside cards and only DeviceShare allocates; else empty.
std::string_view Unallocated(const kube::PodView& pod, const Amounts& own) {
  const auto has = [&](std::string_view key) { return !pod.annotations[key].Text().empty(); };
  if (own.contains(kRdma)) return "RDMA devices (koordinator.sh/rdma)";
  if (own.contains(kFpga)) return "FPGA devices (koordinator.sh/fpga)";
  if (has("scheduling.koordinator.sh/device-joint-allocate"))
    return "a joint allocation (scheduling.koordinator.sh/device-joint-allocate)";
  if (has("scheduling.koordinator.sh/reservation-affinity"))
    return "a Reservation's cards (scheduling.koordinator.sh/reservation-affinity)";
  if (pod.annotations["scheduling.koordinator.sh/reserve-pod"].Text() == "true")
    return "cards for a Reservation";
  if (AmountOf(pod.requests, "huawei.com/npu-core") > 0) return "Huawei NPUs (huawei.com/npu-core)";
  return "";
}

}  // namespace

Amounts OwnAmounts(const Amounts& amounts) {
  Amounts own;
  for (const auto& [resource, amount] : amounts) {
    const std::string_view name = CurrentName(resource);
    if (!name.empty() && amount > 0) own[name] += amount;
  }
  return own;
}

Share ShareOf(const Amounts& own) {
  if (std::string problem = InvalidSet(own); !problem.empty()) return {.invalid = std::move(problem)};
  if (std::string problem = InvalidAmount(own); !problem.empty()) return {.invalid = std::move(problem)};
  const int64_t both = 100 * AmountOf(own, kWholeGpu) + AmountOf(own, kGpu);
  const int64_t ratio = both + AmountOf(own, kRatio);
  const int64_t memory = AmountOf(own, kMemory);
  if (ratio == 0 && memory == 0) return {};
  const int64_t cards = own.contains(kShared) ? own.at(kShared) : std::max<int64_t>(ratio / 100, 1);
  const int64_t cores = (both + AmountOf(own, kCore)) / cards;
  // What is cut to a limit here still fits no node.
  return {
      ContainerRequest{.cards = static_cast<int32_t>(std::min<int64_t>(cards, kMaxCardsPerNode + 1)),
                       .memory = memory == 0 ? 0 : std::clamp<int64_t>(memory / cards, 1, kMaxCardMemory + 1),
                       .memory_percent = static_cast<int32_t>(ratio / cards),
                       .cores = static_cast<int32_t>(std::min<int64_t>(cores, kMaxCardUnits + 1))}};
}

kube::RequestReading ReadRequest(const kube::PodView& pod) {
  const Amounts own = OwnAmounts(pod.requests);
  const Share share = ShareOf(own);
  kube::RequestReading reading{.invalid = share.invalid};
  if (share.request) {
    reading.request = {.dialect = &kTraits, .containers = {*share.request}};
    reading.needs_cards = !own.contains(kWholeGpu);
    ReadPartitionSpec(pod.annotations["scheduling.koordinator.sh/gpu-partition-spec"], reading);
    ReadHints(pod.annotations["scheduling.koordinator.sh/device-allocate-hint"], reading);
    // Only a node that runs the provider enforces the share.
    if (pod.labels[kIsolationLabel].Text() == "HAMi-core" && share.request->memory_percent < 100) {
      reading.request->node_selector = {{{.key = std::string(kIsolationLabel), .values = {"HAMi-core"}}}};
    }
  }
  if (const std::string_view need = Unallocated(pod, own); !need.empty()) {
    reading.unsupported = "it needs " + std::string(need) +
                          ", which Cardroom does not allocate; use a koord-scheduler with DeviceShare for it";
  }
  return reading;
}

}  // namespace cardroom::koordinator
