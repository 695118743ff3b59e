// A pod's request for another vendor's cards, as HAMi's webhook completes it and its scheduler reads it.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/dialects/hami/dialect.h"
#include "adapters/documents/printable.h"
#include "adapters/kube/text.h"
#include "adapters/kube/views.h"
#include "core/base/text.h"

namespace cardroom::hami {
namespace {

// Keeps the first fault in `reading`.
class ContainerReader {
 public:
  ContainerReader(const kube::ContainerView& container, const Vendor& vendor, kube::RequestReading& reading)
      : container_(container), vendor_(vendor), reading_(reading) {}

  std::optional<ContainerRequest> Read(bool soft_split) {
    count_ = Amount(vendor_.count_resource, kMaxCardUnits, "counts whole cards");
    memory_ = Amount(vendor_.memory_resource, kMaxCardMemory / kMiB / vendor_.memory_factor,
                     kube::MemoryRule(vendor_.memory_factor));
    cores_ = Amount(vendor_.cores_resource, kube::kTooMuch, "is a whole percentage");
    if (!count_ && (memory_ > 0 || cores_ > 0))
      Refuse(vendor_.count_resource, "is missing, so the container would get no card; set it to 1");
    if (count_.value_or(0) == 0) return std::nullopt;

    ContainerRequest request{
        .position = container_.position,
        .kind = container_.kind,
        .cards = static_cast<int32_t>(*count_),
        .memory = memory_.value_or(0) * vendor_.memory_factor * kMiB,
        .cores = static_cast<int32_t>(std::min<int64_t>(cores_.value_or(vendor_.default_cores), 100))};
    if (vendor_.several_are_whole && request.cards > 1) request.cores = 100;
    if (vendor_.sharing == Sharing::kComputeUnits && (cores_ == 0 || cores_ > 100))
      Refuse(vendor_.cores_resource,
             absl::StrCat("is a percentage from 1 to 100, so it cannot be ", *cores_));
    if (vendor_.chip) FitToChip(*vendor_.chip, soft_split, request);
    if (request.memory == 0 && vendor_.sharing != Sharing::kSlots) request.memory_percent = 100;
    if (memory_ > 0 || (cores_ > 0 && cores_ < 100)) reading_.needs_cards = true;
    return request;
  }

 private:
  std::optional<int64_t> Amount(const std::string& name, int64_t most, std::string_view rule) {
    return name.empty() ? std::nullopt
                        : kube::ReadWholeAmount(container_.Resource(name), most, rule, reading_);
  }

  void Refuse(const std::string& name, const std::string& why) {
    const kube::Field stated = container_.Resource(name);
    if (reading_.invalid.empty())
      reading_.invalid = (stated.present() ? stated : container_.limits[name]).Describe(why);
  }

  void FitToChip(const Chip& chip, bool soft_split, ContainerRequest& request) {
    if (chip.in_pairs && request.cards > 1 && request.cards % 2 != 0)
      Refuse(vendor_.count_resource,
             absl::StrCat("is 1 or even, since the chips come in pairs, so it cannot be ", request.cards));
    if (!memory_) request.memory = chip.memory_mib * kMiB;
    if (soft_split) return;
    if (cores_ > 0) {
      Refuse(vendor_.cores_resource,
             absl::StrCat("needs the soft split; remove it, or annotate the pod with ",
                          Absl(kSplitAnnotation), ": ", Absl(kSoftSplit)));
    }
    if (!memory_) return;
    const std::optional<Template> size = RoundUp(chip, request.memory / kMiB);
    if (!size)
      return Refuse(vendor_.memory_resource,
                    absl::StrCat("is more than the ", chip.most_memory_mib, " MiB of a chip"));
    request.memory = size->memory_mib * kMiB;
    // The webhook makes two of one, whatever its memory.
    if (size->memory_mib != chip.memory_mib && request.cards > (chip.in_pairs && chip.one_means_two ? 2 : 1))
      Refuse(vendor_.memory_resource,
             "asks for a part of a chip, and several chips come only whole; remove it, or ask for one chip");
  }

  const kube::ContainerView& container_;
  const Vendor& vendor_;
  kube::RequestReading& reading_;
  std::optional<int64_t> count_;
  std::optional<int64_t> memory_;
  std::optional<int64_t> cores_;
};

CardFilter ReadVendorFilter(const kube::Field& annotations, const Vendor& vendor) {
  const auto list = [&](const std::string& key) {
    return key.empty() ? std::vector<std::string>() : kube::CommaList(annotations[key].Text());
  };
  return {.models = list(vendor.models.use),
          .not_models = list(vendor.models.no_use),
          .ids = list(vendor.ids.use),
          .not_ids = list(vendor.ids.no_use)};
}

}  // namespace

std::optional<Template> RoundUp(const Chip& chip, int64_t memory_mib) {
  for (const Template& size : chip.templates) {
    if (memory_mib <= size.memory_mib) return size;
  }
  if (memory_mib > std::max(chip.most_memory_mib, chip.memory_mib)) return std::nullopt;
  return Template{.memory_mib = chip.memory_mib};
}

kube::RequestReading ReadRequest(const kube::PodView& pod, const Vendor& vendor) {
  kube::RequestReading reading;
  GpuRequest request{.dialect = &kTraits};
  const bool soft_split = vendor.chip && pod.annotations[kSplitAnnotation].Text() == kSoftSplit;
  bool several = false;
  for (const kube::ContainerView& container : pod.containers) {
    if (const auto asked = ContainerReader(container, vendor, reading).Read(soft_split)) {
      request.containers.push_back(*asked);
      several = several || asked->cards > 1;
    }
  }
  if (request.containers.empty()) return reading;
  request.filter = ReadVendorFilter(pod.annotations, vendor);
  if (soft_split) request.filter.modes = kSoftSplit;
  if (request.filter != CardFilter{}) reading.needs_cards = true;
  request.filter.family = vendor.word;
  request.preference.topology_aware = several && !vendor.group_key.empty();
  request.in_pairs = request.partition_required = several && vendor.chip && vendor.chip->in_pairs;
  // Its plugin looks a container's share up by the chip alone.
  request.unequal_apart = vendor.chip.has_value();
  reading.request = std::move(request);
  ReadPolicies(pod.annotations, reading);
  return reading;
}

}  // namespace cardroom::hami
