// The device string: `uuid,NVIDIA,MiB,cores:` for each card, and `;` after each container.
#include <algorithm>

#include "adapters/documents/printable.h"
#include "adapters/hami/formats.h"
#include "adapters/kube/text.h"

namespace cardroom::hami {
namespace {

constexpr std::string_view kAllocated = "hami.io/vgpu-devices-allocated";
constexpr std::string_view kToAllocate = "hami.io/vgpu-devices-to-allocate";
constexpr std::string_view kNode = "hami.io/vgpu-node";

// One container's cards.
using Slot = std::vector<CardUse>;

std::optional<CardUse> ParseEntry(std::string_view text) {
  const std::vector<std::string_view> parts = kube::Split(text, ',');
  if (parts.size() < 4) return std::nullopt;
  const std::optional<int32_t> memory = kube::ParseCount(parts[2]);
  const std::optional<int32_t> cores = kube::ParseCount(parts[3]);
  if (!memory || !cores) return std::nullopt;
  // The library in the container takes a limit of 0 for no limit.
  return CardUse{.card_id = std::string(parts[0]),
                 .memory = *memory * kMiB,
                 .memory_percent = *memory == 0 ? 100 : 0,
                 .cores = *cores};
}

// The slots that hold cards. Whether empty ones were written depends on the release.
std::optional<std::vector<Slot>> ReadSlots(const kube::Field& annotation) {
  std::vector<Slot> slots;
  for (const std::string_view container : kube::Split(annotation.Text(), ';')) {
    Slot slot;
    for (const std::string_view piece : kube::Split(container, ':')) {
      const std::string_view text = kube::Trim(piece);
      // Some releases write ",,0,0" for a container without cards.
      if (text.empty() || text == ",,0,0") continue;
      std::optional<CardUse> entry = ParseEntry(text);
      if (!entry) {
        annotation.Warn("expected uuid,NVIDIA,MiB,cores, found " + documents::Quoted(text));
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
                            const kube::Field& annotation) {
  const bool apps_only = slots.size() < containers.size();
  std::vector<CardUse> cards;
  size_t next = 0;
  for (const ContainerRequest& container : containers) {
    const bool expects_slot = !apps_only || container.kind == ContainerKind::kApp;
    Slot slot = expects_slot && next < slots.size() ? std::move(slots[next++]) : Slot();
    if (std::ssize(slot) < container.cards) {
      if (expects_slot) annotation.Warn("lists fewer cards than the pod asks for");
      slot.push_back(kube::OnUnknownCard(container));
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

std::string DeviceString(const kube::Allocation& allocation) {
  std::vector<std::string> slots(
      allocation.pod.demand ? static_cast<size_t>(allocation.pod.demand->container_count) : 0);
  for (const CardUse& card : allocation.cards) {
    const auto position = static_cast<size_t>(card.position);
    if (position >= slots.size()) slots.resize(position + 1);
    const int64_t mib = std::max<int64_t>((card.memory + kMiB - 1) / kMiB, 1);
    slots[position] +=
        card.card_id + ",NVIDIA," + std::to_string(mib) + "," + std::to_string(card.cores) + ":";
  }
  std::string text;
  for (const std::string& slot : slots) text += slot + ";";
  return text;
}

}  // namespace

std::optional<kube::RecordReading> ReadRecord(const kube::PodView& pod, const Options& options) {
  const kube::Field annotation = pod.annotations[kAllocated];
  if (!annotation.present()) {
    // The plugin empties this one as it starts containers, so it shows HAMi's hand but not the cards.
    if (!pod.annotations[kToAllocate].present()) return std::nullopt;
    return kube::RecordReading{std::vector<CardUse>()};
  }
  std::optional<std::vector<Slot>> slots = ReadSlots(annotation);
  if (!slots) return kube::RecordReading{};
  const kube::RequestReading reading = ReadRequest(pod, options);
  if (reading.request && reading.invalid.empty() && CanAssign(slots->size(), reading.request->containers)) {
    return kube::RecordReading{Assign(*std::move(slots), reading.request->containers, annotation)};
  }
  const auto first_app = std::ranges::find(pod.containers, ContainerKind::kApp, &kube::ContainerView::kind);
  return kube::RecordReading{
      AllAtOnce(*std::move(slots), static_cast<int32_t>(first_app - pod.containers.begin()))};
}

kube::Record WriteRecord(const kube::Allocation& allocation) {
  constexpr size_t kMaxLabelValue = 63;
  const std::string devices = DeviceString(allocation);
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
