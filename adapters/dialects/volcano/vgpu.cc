// The formats of volcano-vgpu-device-plugin.
#include <algorithm>

#include "adapters/dialects/volcano/dialect.h"
#include "adapters/documents/printable.h"
#include "adapters/kube/device_string.h"
#include "adapters/kube/text.h"
#include "adapters/kube/views.h"

namespace cardroom::volcano {
namespace {

using kube::Field;
using Evidence = kube::NodeReading::Evidence;

constexpr std::string_view kNumber = "volcano.sh/vgpu-number";
constexpr std::string_view kMemory = "volcano.sh/vgpu-memory";
constexpr std::string_view kPercentage = "volcano.sh/vgpu-memory-percentage";
constexpr std::string_view kCores = "volcano.sh/vgpu-cores";

constexpr std::string_view kRegister = "volcano.sh/node-vgpu-register";
constexpr std::string_view kAllocated = "volcano.sh/vgpu-ids-new";
constexpr std::string_view kToAllocate = "volcano.sh/devices-to-allocate";

constexpr std::string_view kNotReady = "Volcano's vGPU device plugin is not ready: ";

// `uuid,slots,memory,type,healthy,mode`. Early plugins wrote no mode.
std::optional<Card> ParseCard(std::string_view text, int64_t unit) {
  const std::vector<std::string_view> parts = kube::Split(text, ',');
  if (parts.size() < 5) return std::nullopt;
  const auto slots = kube::ParseCount(parts[1]);
  const auto memory = kube::ParseCount(parts[2]);
  const auto healthy = kube::ParseBool(parts[4]);
  if (!slots || !memory || !healthy) return std::nullopt;
  const bool mig = parts.size() > 5 && parts[5] == "mig";
  return Card{.id = std::string(parts[0]),
              .model = std::string(parts[3]),
              .mode = mig ? "mig" : "hami-core",
              .memory = *memory * unit,
              .slots = *slots,
              .healthy = *healthy,
              .unsupported = mig};
}

// The registration outlives the plugin; only the allocatable shows that it is running.
std::string WhyUnusable(const std::vector<Card>& cards, const kube::Amounts& allocatable) {
  if (cards.empty()) return std::string(kNotReady) + "it lists no cards";
  if (std::ranges::all_of(cards, &Card::unsupported)) {
    return "its cards are in MIG mode, which Cardroom does not allocate";
  }
  for (const std::string_view name : {kNumber, kMemory, kCores}) {
    if (kube::AmountOf(allocatable, name) > 0 || (name != kNumber && !allocatable.contains(name))) continue;
    return std::string(kNotReady) + "the node has no allocatable " + std::string(name);
  }
  return "";
}

Inventory ReadRegistration(const kube::NodeView& node, int64_t unit) {
  const Field registration = node.annotations[kRegister];
  Inventory inventory{.dialect = &kVgpuTraits, .memory_unit = unit, .one_at_a_time = true};
  for (const std::string_view piece : kube::Split(registration.Text(), ':')) {
    if (kube::Trim(piece).empty()) continue;
    std::optional<Card> card = ParseCard(kube::Trim(piece), unit);
    if (!card) {
      registration.Warn("expected uuid,slots,memory,type,healthy,mode, found " + documents::Quoted(piece));
      return {.dialect = &kVgpuTraits,
              .unusable = "its annotation " + std::string(kRegister) + " is unreadable"};
    }
    card->index = static_cast<int32_t>(inventory.cards.size());
    inventory.cards.push_back(*std::move(card));
  }
  inventory.unusable = WhyUnusable(inventory.cards, node.allocatable);
  inventory.totals = {{std::string(kNumber), kube::SumOverCards(inventory, &Card::slots)},
                      {std::string(kMemory), kube::SumOverCards(inventory, &Card::memory) / unit},
                      {std::string(kPercentage), 100 * std::ssize(inventory.cards)},
                      {std::string(kCores), kube::SumOverCards(inventory, &Card::cores)}};
  return inventory;
}

std::optional<ContainerRequest> ReadContainer(const kube::ContainerView& container, const Options& options,
                                              kube::RequestReading& reading) {
  const auto read = [&](std::string_view name, int64_t most, std::string_view rule) {
    return kube::ReadWholeAmount(container.Resource(name), most, rule, reading);
  };
  constexpr std::string_view kPercentRule = "is a whole percentage up to 100";
  const auto number = read(kNumber, kMaxCardUnits, "counts whole cards");
  const auto memory =
      read(kMemory, kMaxCardMemory / options.memory_unit(), kube::MemoryRule(options.memory_factor));
  const auto percent = read(kPercentage, 100, kPercentRule);
  const auto cores = read(kCores, 100, kPercentRule);
  const int64_t cards = number.value_or(memory ? 1 : 0);
  if (cards == 0) return std::nullopt;
  if (!number) kube::NoteMissingCount(container, kNumber, cards, reading);
  ContainerRequest request{.position = container.position,
                           .cards = static_cast<int32_t>(cards),
                           .cores = static_cast<int32_t>(cores.value_or(0))};
  if (percent > 0) {
    request.memory_percent = static_cast<int32_t>(*percent);
  } else if (memory > 0) {
    request.memory = *memory * options.memory_unit();
  } else {
    request.memory_percent = 100;
  }
  return request;
}

CardFilter ReadFilter(const Field& annotations) {
  CardFilter filter{.models = kube::CommaList(annotations["nvidia.com/use-gputype"].Text()),
                    .ids = kube::CommaList(annotations["volcano.sh/vgpu-use-gpuuuid"].Text()),
                    .not_ids = kube::CommaList(annotations["volcano.sh/vgpu-nouse-gpuuuid"].Text())};
  if (filter.models.empty())
    filter.not_models = kube::CommaList(annotations["nvidia.com/nouse-gputype"].Text());
  if (const Field mode = annotations["volcano.sh/vgpu-mode"]; mode.present()) filter.modes = mode.String();
  return filter;
}

// A queue whose state or capability is unreadable starts nothing.
Queue ReadQueue(const Field& object) {
  Queue queue{.name = object["metadata"]["name"].String(),
              .reclaimable = object["spec"]["reclaimable"].Bool().value_or(true)};
  const auto problem = object.reader().FirstWarningOf([&] {
    const std::string_view state = object["status"]["state"].Text();
    if (!state.empty() && state != "Open") queue.refusal = "is " + documents::Printable(state);
    for (const auto& [name, amount] : kube::ReadAmounts(object["spec"]["capability"], 0)) {
      // To Volcano, no CPU or memory means no limit on it.
      if (amount > 0 || (name != "cpu" && name != "memory"))
        queue.capability.push_back({std::string(name), amount});
    }
  });
  if (problem) queue.refusal = "is unreadable: " + *problem;
  return queue;
}

class VgpuDialect : public kube::Dialect {
 public:
  explicit VgpuDialect(const Options& options)
      : Dialect(&kVgpuTraits, {kNumber, kMemory, kPercentage, kCores}), options_(options) {}

  kube::NodeReading ReadNode(const kube::NodeView& node) const override {
    const bool live = kube::AmountOf(node.allocatable, kNumber) > 0;
    if (node.annotations[kRegister].present()) {
      return {live ? Evidence::kLive : Evidence::kLeftOver, ReadRegistration(node, options_.memory_unit())};
    }
    return {live ? Evidence::kLive : Evidence::kNone,
            {.dialect = id(), .unusable = std::string(kNotReady) + "it has not registered its cards"}};
  }

  kube::RequestReading ReadRequest(const kube::PodView& pod) const override {
    kube::RequestReading reading{.needs_cards = true};
    GpuRequest request{.dialect = id()};
    for (const kube::ContainerView& container : pod.containers) {
      if (container.kind != ContainerKind::kApp) continue;
      if (const auto asked = ReadContainer(container, options_, reading))
        request.containers.push_back(*asked);
    }
    if (request.containers.empty()) {
      reading.unsupported = "Volcano gives cards only to regular containers that ask for " +
                            std::string(kNumber) + ", and it has none";
      return reading;
    }
    request.filter = ReadFilter(pod.annotations);
    request.one_member_per_card = pod.annotations["volcano.sh/vgpu-podgroup-policy"].Text() == "spread";
    if (request.filter.modes == "mig")
      reading.unsupported = "it asks for a MIG card, which Cardroom does not allocate";
    reading.request = std::move(request);
    return reading;
  }

  std::optional<kube::RecordReading> ReadRecord(const kube::PodView& pod) const override {
    if (const Field annotation = pod.annotations[kAllocated]; annotation.present()) {
      return kube::ReadDeviceString(annotation, options_.memory_unit(), pod, ReadRequest(pod));
    }
    // The plugin empties this one as it starts containers, so it shows Volcano's hand but not the cards.
    if (!pod.annotations[kToAllocate].present()) return std::nullopt;
    return kube::RecordReading{std::vector<CardUse>()};
  }

  // The plugin takes segment i for regular container i, so those without a card get an empty one. Of
  // several pods it takes the one with the lowest time first.
  kube::Record WriteRecord(const kube::Allocation& allocation) const override {
    const std::vector<std::string> slots = kube::DeviceSlots(
        allocation, [&](const CardUse& card) { return kube::NvidiaEntry(card, options_.memory_unit()); });
    const int32_t first = allocation.pod.pending ? allocation.pod.pending->init_container_count : 0;
    std::string devices;
    for (auto i = static_cast<size_t>(first); i < slots.size(); ++i) devices += slots[i] + ";";
    while (devices.ends_with(';')) devices.pop_back();
    const int64_t now = absl::ToUnixSeconds(allocation.now);
    return {.annotations = {{std::string(kAllocated), devices},
                            {std::string(kToAllocate), devices},
                            {"volcano.sh/vgpu-node", std::string(allocation.node)},
                            {"volcano.sh/vgpu-time", std::to_string(now + allocation.turn)},
                            {"volcano.sh/bind-phase", "allocating"},
                            {"volcano.sh/bind-time", std::to_string(now)}}};
  }

  bool RecordUnread(const kube::PodView& pod) const override {
    return kube::NamesAnyCard(pod.annotations[kToAllocate]);
  }

  // The plugin does not look at a pod's phase, so it would find the record of one that the kubelet rejected.
  kube::Record VoidRecord() const override { return {.annotations = {{std::string(kToAllocate), ""}}}; }

  kube::Record CorrectRecord(const kube::Allocation& allocation) const override {
    const std::string key(kAllocated);
    return {.annotations = {{key, WriteRecord(allocation).annotations.at(key)}}};
  }

  std::vector<kube::Kind> kinds() const override {
    return {{.api_version = "scheduling.volcano.sh/v1beta1",
             .name = "Queue",
             .resource = "queues",
             .optional = true}};
  }

  kube::Value ReadObject(const kube::Kind& /*kind*/, const Field& object) const override {
    return ReadQueue(object);
  }

 private:
  const Options options_;
};

}  // namespace

std::string_view MissingCount(const kube::ContainerView& container) {
  const bool missing = container.kind == ContainerKind::kApp && container.limits[kMemory].present() &&
                       !container.Resource(kNumber).present();
  return missing ? kNumber : "";
}

absl::Status Validate(const Options& options) {
  if (options.memory_factor >= 1 && options.memory_unit() <= kube::kMaxMemoryUnit) return absl::OkStatus();
  return absl::InvalidArgumentError("Volcano's memory factor must be from 1 to " +
                                    std::to_string(kube::kMaxMemoryUnit / kMiB));
}

std::shared_ptr<const kube::Dialect> MakeVgpuDialect(const Options& options) {
  return std::make_shared<VgpuDialect>(options);
}

}  // namespace cardroom::volcano
