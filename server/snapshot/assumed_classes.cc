#include "server/snapshot/assumed_classes.h"

#include <algorithm>
#include <map>
#include <set>

#include "adapters/documents/printable.h"
#include "server/snapshot/selector_book.h"

namespace cardroom::snapshot {
namespace {

// The driver, and then the attributes' names. These tell a driver's cards from their MIG instances.
using DeviceSort = std::vector<std::string>;

DeviceSort SortOf(const PublishedDevice& device) {
  DeviceSort sort = {device.driver};
  for (const DeviceAttribute& attribute : device.attributes) {
    if (attribute.domain != kMarkDomain) sort.push_back(attribute.domain + "/" + attribute.name);
  }
  return sort;
}

class SortSelector : public DeviceSelector {
 public:
  explicit SortSelector(std::set<DeviceSort> sorts) : sorts_(std::move(sorts)) {}

  const std::string& expression() const override { return sorts_.begin()->front(); }
  absl::StatusOr<bool> Matches(const PublishedDevice& device) const override {
    return sorts_.contains(SortOf(device));
  }
  bool MayRead(std::string_view /*attribute*/) const override { return true; }

 private:
  const std::set<DeviceSort> sorts_;
};

// Null if there is none.
const DeviceAlternative* RequestOf(const AllocatedDevice& result, const DeviceClaim& claim) {
  for (const DeviceRequest& request : claim.spec->requests) {
    const auto found = std::ranges::find(request, result.request, &DeviceAlternative::name);
    if (found != request.end()) return &*found;
  }
  return nullptr;
}

}  // namespace

const PublishedDevice* DeviceOf(const AllocatedDevice& result, const DeviceStore& store) {
  for (const DeviceSlicePtr& slice : store.CurrentSlicesOf(PoolOf(result))) {
    const auto found = std::ranges::find(slice->devices, result.device, &PublishedDevice::name);
    if (found != slice->devices.end()) return &*found;
  }
  return nullptr;
}

void AssumeClasses(Cluster& cluster, const std::function<void(const std::string&)>& on_warning) {
  const DeviceStore& store = cluster.store().dra;
  if (!store.classes.empty()) return;
  std::map<std::string, std::set<DeviceSort>> given;  // By class.
  for (const auto& [key, claim] : store.claims()) {
    for (const AllocatedDevice& result : claim->devices) {
      const DeviceAlternative* request = RequestOf(result, *claim);
      const PublishedDevice* device = DeviceOf(result, store);
      if (request != nullptr && device != nullptr) given[request->device_class].insert(SortOf(*device));
    }
  }
  for (auto& [name, sorts] : given) {
    on_warning("the snapshot has no deviceclasses, so the DeviceClass " + documents::Printable(name) +
               " is taken to select devices like those that claims have been given from it");
    cluster.Apply(DeviceObject(
        DeviceClass{.name = name, .selectors = {std::make_shared<const SortSelector>(std::move(sorts))}}));
  }
}

}  // namespace cardroom::snapshot
