#include "adapters/kube/device_string.h"

#include <algorithm>

#include "adapters/documents/printable.h"
#include "adapters/kube/text.h"

namespace cardroom::kube {
namespace {

// One container's cards.
using Slot = std::vector<CardUse>;

std::optional<CardUse> ParseEntry(std::string_view text, int64_t unit) {
  const std::vector<std::string_view> parts = Split(text, ',');
  if (parts.size() < 4) return std::nullopt;
  const std::optional<int32_t> memory = ParseCount(parts[2]);
  const std::optional<int32_t> cores = ParseCount(parts[3]);
  if (!memory || !cores) return std::nullopt;
  // The library in the container takes a limit of 0 for no limit.
  return CardUse{.card_id = std::string(parts[0]),
                 .memory = *memory * unit,
                 .memory_percent = *memory == 0 ? 100 : 0,
                 .cores = *cores};
}

// The slots that hold cards. Whether empty ones were written depends on the release.
std::optional<std::vector<Slot>> ReadSlots(const Field& annotation, int64_t unit) {
  std::vector<Slot> slots;
  for (const std::string_view container : Split(annotation.Text(), ';')) {
    Slot slot;
    for (const std::string_view piece : Split(container, ':')) {
      const std::string_view text = Trim(piece);
      // Some releases write ",,0,0" for a container without cards.
      if (text.empty() || text == ",,0,0") continue;
      std::optional<CardUse> entry = ParseEntry(text, unit);
      if (!entry) {
        annotation.Warn("expected uuid,vendor,MiB,cores, found " + documents::Quoted(text));
        return std::nullopt;
      }
      slot.push_back(*std::move(entry));
    }
    if (!slot.empty()) slots.push_back(std::move(slot));
  }
  return slots;
}

// For slots that cannot be matched with containers: all run at once, and none is ever given back.
std::vector<CardUse> AllAtOnce(std::vector<Slot> slots, int32_t first_position) {
  std::vector<CardUse> cards;
  for (Slot& slot : slots) {
    for (CardUse& card : slot) {
      card.position = first_position;
      cards.push_back(std::move(card));
    }
    ++first_position;
  }
  return cards;
}

// Gives the slots, in order, to the containers that ask for cards. Up to v2.8 init containers got none.
std::vector<CardUse> Assign(std::vector<Slot> slots, const std::vector<ContainerRequest>& containers,
                            const Field& annotation) {
  const bool apps_only = slots.size() < containers.size();
  std::vector<CardUse> cards;
  size_t next = 0;
  for (const ContainerRequest& container : containers) {
    const bool expects_slot = !apps_only || container.kind == ContainerKind::kApp;
    Slot slot = expects_slot && next < slots.size() ? std::move(slots[next++]) : Slot();
    if (std::ssize(slot) < container.cards) {
      if (expects_slot) annotation.Warn("lists fewer cards than the pod asks for");
      slot.push_back(OnUnknownCard(container));
    }
    for (CardUse& card : slot) {
      card.position = container.position;
      card.kind = container.kind;
      cards.push_back(std::move(card));
    }
  }
  return cards;
}

// Whether every slot has a container to go to.
bool CanAssign(size_t slot_count, const std::vector<ContainerRequest>& containers) {
  const auto apps = std::ranges::count(containers, ContainerKind::kApp, &ContainerRequest::kind);
  return slot_count == containers.size() || slot_count <= static_cast<size_t>(apps);
}

}  // namespace

RecordReading ReadDeviceString(const Field& annotation, int64_t unit, const PodView& pod,
                               const RequestReading& reading) {
  std::optional<std::vector<Slot>> slots = ReadSlots(annotation, unit);
  if (!slots) return {};
  if (reading.request && reading.invalid.empty() && CanAssign(slots->size(), reading.request->containers)) {
    return {Assign(*std::move(slots), reading.request->containers, annotation)};
  }
  const auto first_app = std::ranges::find(pod.containers, ContainerKind::kApp, &ContainerView::kind);
  return {AllAtOnce(*std::move(slots), static_cast<int32_t>(first_app - pod.containers.begin()))};
}

bool NamesAnyCard(const Field& annotation) { return annotation.Text().find(',') != std::string_view::npos; }

std::vector<std::string> DeviceSlots(const Allocation& allocation,
                                     absl::FunctionRef<DeviceEntry(const CardUse&)> entry_of) {
  std::vector<std::string> slots(
      allocation.pod.pending ? static_cast<size_t>(allocation.pod.pending->container_count) : 0);
  for (const CardUse& card : allocation.cards) {
    const auto position = static_cast<size_t>(card.position);
    if (position >= slots.size()) slots.resize(position + 1);
    const DeviceEntry entry = entry_of(card);
    slots[position] += card.card_id + "," + entry.type + "," + std::to_string(entry.memory) + "," +
                       std::to_string(entry.cores) + ":";
  }
  return slots;
}

DeviceEntry NvidiaEntry(const CardUse& card, int64_t unit) {
  return {"NVIDIA", std::max<int64_t>((card.memory + unit - 1) / unit, 1), card.cores};
}

}  // namespace cardroom::kube
