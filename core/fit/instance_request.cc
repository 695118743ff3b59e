#include "core/fit/instance_request.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <tuple>

namespace cardroom {
namespace {

constexpr int64_t kMostInstances = int64_t{8} * kMaxCardsPerNode;

// A sidecar is no host, since it runs beside the init containers after it. Only a card can compare an amount
// with a percentage.
bool CanHost(const ContainerRequest& host, const ContainerRequest& init) {
  return host.kind != ContainerKind::kSidecar && host.cards >= init.cards &&
         (host.memory > 0) == (init.memory > 0);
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
      for (ContainerRequest& one : std::span(instances).subspan(split.first[i], container.cards)) {
        one.memory = std::max(one.memory, container.memory);
        one.memory_percent = std::max(one.memory_percent, container.memory_percent);
        one.cores = std::max(one.cores, container.cores);
      }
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
