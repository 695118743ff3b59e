#include "core/what_if/whole_devices.h"

#include <algorithm>
#include <map>

#include "core/usage/device_facts.h"
#include "core/view/card_usage.h"

namespace cardroom {
namespace {

constexpr size_t kMostAlternatives = 8;  // As in a claim that the API server would take.
// No object can have this name.
constexpr char kOwnName[] = "whole cards";

// What tells a whole card from a partition, and what a request for all of it must name.
struct DeviceShape {
  std::string driver;
  std::vector<std::pair<std::string, int64_t>> consumes;
  std::vector<std::pair<std::string, int64_t>> capacity;  // Only that of a shareable device.

  auto operator<=>(const DeviceShape&) const = default;
};

DeviceShape ShapeOf(const PublishedDevice& device) {
  DeviceShape shape{.driver = device.driver};
  for (const SetCounter& counter : device.consumes) shape.consumes.emplace_back(counter.name, counter.amount);
  for (const DeviceCapacity& capacity : device.capacity) {
    if (device.shareable) shape.capacity.emplace_back(capacity.key, capacity.amount);
  }
  return shape;
}

bool IsOfModel(const PublishedDevice& device, const CardFilter& filter) {
  return !IsFixedInstance(device) && AcceptsKind(filter, {.model = std::string(ModelOf(device))});
}

class ShapeSelector : public DeviceSelector {
 public:
  ShapeSelector(DeviceShape shape, CardFilter filter)
      : shape_(std::move(shape)), filter_(std::move(filter)) {}

  const std::string& expression() const override { return shape_.driver; }
  absl::StatusOr<bool> Matches(const PublishedDevice& device) const override {
    return IsOfModel(device, filter_) && ShapeOf(device) == shape_;
  }
  bool MayRead(std::string_view attribute) const override { return NamesModel(attribute); }

 private:
  const DeviceShape shape_;
  const CardFilter filter_;
};

std::vector<const PublishedDevice*> WholeDevicesOf(const NodeState& node, const CardFilter& filter) {
  std::vector<const PublishedDevice*> whole;
  if (!node.has_devices) return whole;
  const DeviceTable& table = *node.dra.table;
  for (const DeviceTable::Unit& unit : table.units) {
    const DeviceTable::Device& largest = table.devices[LargestOf(table, unit)];
    if (unit.is_card && largest.share >= 1000 && IsOfModel(*largest.published, filter))
      whole.push_back(largest.published);
  }
  return whole;
}

}  // namespace

int64_t CountWholeDevices(const NodeState& node, const CardFilter& filter) {
  std::map<DeviceShape, int64_t> counts;
  int64_t most = 0;
  for (const PublishedDevice* device : WholeDevicesOf(node, filter))
    most = std::max(most, ++counts[ShapeOf(*device)]);
  return most;
}

DeviceClaimRef ClaimWholeDevices(Cluster& cluster, int32_t count, const Selector& nodes,
                                 const CardFilter& filter) {
  const View& view = *cluster.view();
  std::map<DeviceShape, int64_t> counts;
  for (const NodeId id : view.index->order) {
    if (!view.nodes[id]->node->Matches(nodes)) continue;
    for (const PublishedDevice* device : WholeDevicesOf(*view.nodes[id], filter)) ++counts[ShapeOf(*device)];
  }
  std::vector<std::pair<DeviceShape, int64_t>> commonest(counts.begin(), counts.end());
  std::ranges::stable_sort(commonest, std::greater(), [](const auto& shape) { return shape.second; });
  commonest.resize(std::min(commonest.size(), kMostAlternatives));

  DeviceRequest request;
  for (const auto& [shape, cards] : commonest) {
    DeviceAlternative wanted{
        .name = commonest.size() == 1 ? "cards" : "cards/" + std::to_string(request.size()),
        .device_class = kOwnName,
        .selectors = {std::make_shared<const ShapeSelector>(shape, filter)},
        .count = count};
    for (const auto& [key, amount] : shape.capacity) wanted.capacity.push_back({key, amount});
    request.push_back(std::move(wanted));
  }
  cluster.Apply(DeviceObject(DeviceClass{.name = kOwnName}));
  cluster.Apply(DeviceObject(DeviceClaimTemplate{
      .name = kOwnName, .spec = Immutable(DeviceClaimSpec{.requests = {std::move(request)}})}));
  return {.name = "cards", .from_template = kOwnName, .anticipated = true};
}

}  // namespace cardroom
