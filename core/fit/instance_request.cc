#include "core/fit/instance_request.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace cardroom {
namespace {

constexpr int64_t kMostInstances = int64_t{8} * kMaxCardsPerNode;

// A sidecar is no host, since it runs beside the init containers after it.
bool CanHost(const ContainerRequest& host, const ContainerRequest& init) {
  const bool enough = init.memory > 0 ? host.memory >= init.memory
                                      : host.memory == 0 && host.memory_percent >= init.memory_percent;
  return host.kind != ContainerKind::kSidecar && host.cards >= init.cards && enough;
}

}  // namespace

std::optional<InstanceRequest> SplitIntoInstances(const GpuRequest& request) {
  const std::vector<ContainerRequest>& containers = request.containers;
  std::vector<int> order(containers.size());
  std::iota(order.begin(), order.end(), 0);
  // Those that can host others come before them.
  std::ranges::stable_sort(order, std::greater(), [&](int i) {
    const ContainerRequest& c = containers[i];
    return std::tuple(c.kind != ContainerKind::kInit, c.memory, c.memory_percent, c.cards);
  });
  InstanceRequest split{request, std::vector<int>(containers.size())};
  std::vector<ContainerRequest>& instances = split.request.containers;
  instances.clear();
  std::vector<int> hosts;
  for (const int i : order) {
    const ContainerRequest& container = containers[i];
    const auto host = std::ranges::find_if(hosts, [&](int other) {
      return container.kind == ContainerKind::kInit && CanHost(containers[other], container);
    });
    if (host != hosts.end()) {
      split.first[i] = split.first[*host];
      // Cores count where a card without instances is among those of the node.
      for (int at = split.first[i]; at < split.first[i] + container.cards; ++at)
        instances[at].cores = std::max(instances[at].cores, container.cores);
      continue;
    }
    if (std::ssize(instances) + container.cards > kMostInstances) return std::nullopt;
    hosts.push_back(i);
    split.first[i] = static_cast<int>(instances.size());
    ContainerRequest one = container;
    one.kind = ContainerKind::kApp;
    one.cards = 1;
    instances.insert(instances.end(), container.cards, one);
  }
  return split;
}

}  // namespace cardroom
