// What a pod asks of GPUs, across the dialects and plain device plugins.
#include <algorithm>
#include <bit>

#include "adapters/documents/printable.h"
#include "adapters/kube/readers.h"

namespace cardroom::kube {
namespace {

std::string ListOf(const GpuNames& asked) {
  std::string list;
  for (const auto& [name, role] : asked.names) list.append(list.empty() ? "" : ", ").append(name);
  return documents::Printable(list);
}

// Empty unless a container asks for a fraction of a device.
std::string CheckCounted(const PodView& view, std::string_view name, std::vector<std::string>& several) {
  bool more_than_one = false;
  for (const ContainerView& container : view.containers) {
    const Field count = container.Resource(name);
    const std::optional<Quantity> quantity = count.Amount();
    if (quantity && !quantity->whole)
      return count.Describe("counts whole cards, so it cannot be " + documents::Quoted(count.Text()));
    more_than_one = more_than_one || (quantity && quantity->value > 1);
  }
  if (more_than_one) several.emplace_back(name);
  return "";
}

// The readings of the dialects that own all of the pod's names that any dialect owns.
std::vector<RequestReading> ReadRequests(const PodView& view, const Context& context, const GpuNames& asked) {
  std::vector<RequestReading> readings;
  if (asked.families.size() != 1) return readings;
  ForEachBit(asked.ReadersOf(asked.families.front(), context),
             [&](int i) { readings.push_back(context.dialects[i]->ReadRequest(view)); });
  return readings;
}

// Whether plain plugins could give the pod some of each family that it asks for.
bool CountsEachFamily(const GpuNames& asked, const Context& context) {
  return std::ranges::all_of(asked.families, [&](std::string_view family) {
    return std::ranges::any_of(asked.names, [&](const GpuNames::Name& name) {
      if (name.role.owners == 0) return family.empty() && name.name == context.options.whole_gpu_resource;
      return name.role.counted && context.dialects[std::countr_zero(name.role.owners)]->family() == family;
    });
  });
}

void AddReading(RequestReading reading, bool wanted, const Context& context, PendingSpec& pending) {
  if (reading.request && reading.request->containers.size() > kMaxGpuContainers) {
    reading.invalid = "more than " + std::to_string(kMaxGpuContainers) + " of its containers ask for GPUs";
  }
  if (pending.invalid.empty()) pending.invalid = reading.invalid;
  if (pending.invalid.empty() && !context.for_requests) pending.invalid = reading.missing_count;
  if (pending.unsupported.empty()) pending.unsupported = reading.unsupported;
  if (!pending.node_policy) pending.node_policy = reading.node_policy;
  if (reading.request && wanted) pending.gpu.push_back(*std::move(reading.request));
}

// The request to plain plugins, and the counted devices that the pod needs beside any dialect's cards.
GpuRequest ReadCounts(const PodView& view, const Context& context, const GpuNames& asked,
                      PendingSpec& pending) {
  GpuRequest plain{.dialect = &kPlainGpus, .whole_gpus = WholeGpus(view, context)};
  for (const auto& [name, role] : asked.names) {
    if (!role.counted) continue;
    const std::string fraction = CheckCounted(view, name, plain.several);
    if (pending.invalid.empty()) pending.invalid = fraction;
    if (name == context.options.whole_gpu_resource) continue;
    plain.counted.emplace_back(name);
    if (role.owners != 0) continue;
    for (GpuRequest& request : pending.gpu) request.counted.emplace_back(name);
  }
  for (GpuRequest& request : pending.gpu) {
    if (!request.filter.family.empty()) request.whole_gpus = plain.whole_gpus;
    if (!request.counted.empty() || request.whole_gpus > 0) request.several = plain.several;
  }
  return plain;
}

}  // namespace

GpuNames::GpuNames(const PodView& view, const Context& context) {
  for (const auto& [name, amount] : view.requests) {
    const ResourceRole role = amount > 0 ? context.names.RoleOf(name) : ResourceRole{};
    if (role.any()) names.push_back({name, role});
    owners |= role.owners;
  }
  ForEachBit(owners, [&](int i) {
    const std::string& family = context.dialects[i]->family();
    if (std::ranges::count(families, family) == 0) families.push_back(family);
  });
}

uint64_t GpuNames::ReadersOf(std::string_view family, const Context& context) const {
  uint64_t of_family = 0;
  ForEachBit(owners, [&](int i) { of_family |= uint64_t{context.dialects[i]->family() == family} << i; });
  uint64_t readers = of_family;
  for (const auto& [name, role] : names) {
    // No other dialect would see to whole GPUs that have a name of their own.
    const bool whole_gpus = family.empty() && name == context.options.whole_gpu_resource;
    if (whole_gpus || (role.owners & of_family) != 0) readers &= role.owners;
  }
  return readers;
}

int64_t WholeGpus(const PodView& view, const Context& context) {
  const int64_t count =
      view.requests_unknown ? kTooMuch : AmountOf(view.requests, context.options.whole_gpu_resource);
  return std::min<int64_t>(count, kMaxCardUnits + 1);
}

std::optional<int64_t> ReadWholeAmount(const Field& resource, int64_t most, std::string_view rule,
                                       RequestReading& reading) {
  if (!resource.present()) return std::nullopt;
  const std::optional<Quantity> quantity = resource.Amount();
  if (quantity && quantity->whole && quantity->value <= most) return quantity->value;
  if (reading.invalid.empty()) {
    reading.invalid =
        resource.Describe(std::string(rule) + ", so it cannot be " + documents::Quoted(resource.Text()));
  }
  return std::nullopt;
}

void NoteMissingCount(const ContainerView& container, std::string_view count, int64_t cards,
                      RequestReading& reading) {
  if (!reading.missing_count.empty()) return;
  reading.missing_count = container.limits[count].Describe(
      "is missing, so the kubelet would not call the device plugin and the container would get no card; set "
      "it to " +
      std::to_string(cards) + ", or let Cardroom's webhook see the pod");
}

std::string MemoryRule(int32_t factor) {
  if (factor == 1) return "is a plain number in MiB (write 4096 for 4 GiB)";
  return "is a plain number in units of " + std::to_string(factor) + " MiB";
}

bool NamesGpuResource(const PodView& view, const Context& context) {
  return !GpuNames(view, context).names.empty();
}

void ReadGpuDemand(const PodView& view, const Context& context, PendingSpec& pending) {
  const GpuNames asked(view, context);
  if (asked.names.empty()) return;
  std::vector<RequestReading> readings = ReadRequests(view, context, asked);
  const bool only_counts =
      std::ranges::all_of(asked.names, [](const auto& name) { return name.role.counted; });
  const auto* const unserved =
      std::ranges::find_if(asked.names, [](const auto& name) { return !name.role.unserved.empty(); });
  if (unserved != asked.names.end()) {
    pending.unsupported = "it asks for " + DescribeUnserved(unserved->role.unserved, unserved->name);
  } else if (asked.families.size() > 1 && !only_counts) {
    pending.unsupported = "it asks for the cards of several vendors (" + ListOf(asked) +
                          "); Cardroom shares those of one vendor with a pod";
  } else if (readings.empty() && !only_counts) {
    pending.invalid =
        "its resources belong to different device plugins (" + ListOf(asked) + "); ask one plugin only";
  }

  // What a pod demands of its cards in one dialect, the others and plain nodes would disregard.
  const bool particular = std::ranges::any_of(readings, &RequestReading::needs_cards);
  for (RequestReading& reading : readings) {
    const bool wanted = reading.needs_cards == particular;
    AddReading(std::move(reading), wanted, context, pending);
  }
  GpuRequest plain = ReadCounts(view, context, asked, pending);
  if (!particular && CountsEachFamily(asked, context) && (plain.whole_gpus > 0 || !plain.counted.empty()))
    pending.gpu.push_back(std::move(plain));
  if (!pending.invalid.empty() || !pending.unsupported.empty()) pending.gpu.clear();
}

}  // namespace cardroom::kube
