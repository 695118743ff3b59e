#include "adapters/dialects/hami/records.h"

#include <nlohmann/json.hpp>

#include "adapters/dialects/hami/dialect.h"
#include "adapters/kube/views.h"
#include "core/view/card_usage.h"

namespace cardroom::hami {

std::optional<kube::RecordReading> RecordKeys::Read(const kube::PodView& pod,
                                                    absl::FunctionRef<kube::RequestReading()> request) const {
  const kube::Field annotation = pod.annotations[allocated_];
  if (annotation.present()) return kube::ReadDeviceString(annotation, kMiB, pod, request());
  // The plugin empties this one as it starts containers, so it shows HAMi's hand but not the cards.
  if (!pod.annotations[to_allocate_].present()) return std::nullopt;
  return kube::RecordReading{std::vector<CardUse>()};
}

bool RecordKeys::Unread(const kube::PodView& pod) const {
  return kube::NamesAnyCard(pod.annotations[to_allocate_]);
}

kube::Record RecordKeys::Write(const kube::Allocation& allocation,
                               absl::FunctionRef<kube::DeviceEntry(const CardUse&)> entry_of) const {
  constexpr size_t kMaxLabelValue = 63;
  constexpr char kNode[] = "hami.io/vgpu-node";
  std::string devices;
  for (const std::string& slot : kube::DeviceSlots(allocation, entry_of)) devices += slot + ";";
  const std::string node(allocation.node);
  const std::string now = std::to_string(absl::ToUnixSeconds(allocation.now));
  kube::Record record{.annotations = {{allocated_, devices},
                                      {to_allocate_, devices},
                                      {kNode, node},
                                      {"hami.io/vgpu-time", now},
                                      {"hami.io/bind-phase", "allocating"},
                                      {"hami.io/bind-time", now}}};
  // Only HAMi's monitor needs the label, and the API server would refuse a longer one.
  if (node.size() <= kMaxLabelValue) record.labels.emplace(kNode, node);
  return record;
}

kube::DeviceEntry VendorEntry(const Vendor& vendor, const Inventory& inventory, const CardUse& use) {
  if (vendor.sharing == Sharing::kSlots) return {vendor.word};
  kube::DeviceEntry entry{vendor.word, DivideUp(use.memory, kMiB), use.cores};
  if (const int position = FindCard(inventory, use);
      position >= 0 && vendor.sharing == Sharing::kComputeUnits) {
    const Card& card = inventory.cards[position];
    if (card.model.find_first_of(",:;") == std::string::npos) entry.type = card.model;
    entry.cores = LoadOn(card, use.memory, use.cores).cores;
  }
  return entry;
}

void AddChipRecord(const Vendor& vendor, const kube::Allocation& allocation, kube::Record& record) {
  const GpuRequest* request = RequestIn(allocation.pod, &kTraits);
  const bool soft_split = request != nullptr && request->filter.modes == kSoftSplit;
  nlohmann::ordered_json entries = nlohmann::ordered_json::array();
  for (const CardUse& use : allocation.cards) {
    nlohmann::ordered_json entry = {{"UUID", use.card_id}};
    const int64_t memory_mib = DivideUp(use.memory, kMiB);
    const std::optional<Template> size = soft_split ? std::nullopt : RoundUp(*vendor.chip, memory_mib);
    if (size && !size->name.empty()) entry["temp"] = size->name;
    entry["memory"] = memory_mib;
    if (use.cores > 0) entry["core"] = use.cores;
    entries.push_back(std::move(entry));
  }
  record.annotations["huawei.com/" + vendor.word] = entries.dump();
  record.annotations["predicate-time"] = std::to_string(absl::ToUnixSeconds(allocation.now));
}

}  // namespace cardroom::hami
