#include "test/core/support/brute_force_quotas.h"

#include <algorithm>
#include <functional>

namespace cardroom::testing {
namespace {

using Amount = std::function<int64_t(const Pod&, const Node&)>;

// The most at any moment. A percentage is of the node's largest healthy card.
int64_t OfCards(const Pod& pod, const Node& node, bool cores) {
  if (node.gpus.dialect != &kSharedCards) return 0;
  int64_t peak = 0;
  for (const CardUse& use : pod.gpu.cards) peak += cores ? use.cores : use.memory;
  if (pod.pending == nullptr || pod.pending->gpu.empty()) return peak;
  int64_t largest = 0;
  for (const Card& card : node.gpus.cards) largest = std::max(largest, card.healthy ? card.memory : 0);
  int64_t lasting = 0;
  for (const ContainerRequest& c : pod.pending->gpu.front().containers) {
    const int64_t amount = c.cards * (cores ? c.cores : c.memory + largest * c.memory_percent / 100);
    peak = std::max(peak, lasting + amount);
    if (c.kind != ContainerKind::kInit) lasting += amount;
  }
  return peak;
}

int64_t Requested(const Pod& pod, const std::string& resource) {
  if (resource == "cpu") return pod.requests.cpu_millis;
  return pod.requests.devices.empty() ? 0 : pod.requests.devices.front().amount;
}

bool Holds(const World& world, const Outlook& outlook, int64_t limit, const Amount& amount,
           const std::function<bool(const Pod&)>& has_left) {
  int64_t added = 0;
  for (const auto& [pod, node] : outlook.placed) added += amount(*pod, *node);
  int64_t used = 0;
  for (const Pod& pod : world.pods) {
    const auto node = std::ranges::find(world.nodes, pod.node, &Node::name);
    if (node != world.nodes.end() && !has_left(pod)) used += amount(pod, *node);
  }
  return added == 0 || used + added <= limit;
}

}  // namespace

bool QuotasHold(const World& world, const Outlook& outlook, bool preempting_only) {
  const auto gone = [&](const Pod& pod) { return outlook.gone.contains(pod.name); };
  const auto out_of_queue = [&](const Pod& pod) {
    const auto hosts = [&](const auto& placed) { return placed.second->name == pod.node; };
    return pod.deadline || (outlook.victims.contains(pod.name) && std::ranges::any_of(outlook.placed, hosts));
  };
  bool hold = true;
  for (const Quota& quota : world.quotas) {
    for (const bool cores : {false, true}) {
      const std::optional<int64_t> limit = cores ? quota.cores : quota.memory;
      const auto amount = [&](const Pod& pod, const Node& node) {
        return pod.ns == quota.ns ? OfCards(pod, node, cores) : 0;
      };
      if (limit && !preempting_only) hold = hold && Holds(world, outlook, *limit, amount, gone);
    }
  }
  for (const Queue& queue : world.queues) {
    for (const NamedAmount& limit : queue.capability) {
      const auto amount = [&](const Pod& pod, const Node&) {
        return pod.by_volcano ? Requested(pod, limit.name) : 0;
      };
      hold = hold && Holds(world, outlook, limit.amount, amount, out_of_queue);
    }
  }
  for (const ElasticQuota& quota : world.elastic_quotas) {
    for (const auto* limits : {&quota.max, &quota.runtime, &quota.min}) {
      const bool guaranteed = limits == &quota.min;
      for (const NamedAmount& limit : *limits) {
        if ((guaranteed && preempting_only) ||
            std::ranges::count(quota.max, limit.name, &NamedAmount::name) == 0)
          continue;
        const auto amount = [&](const Pod& pod, const Node&) {
          return pod.ns == quota.ns && (pod.guaranteed || !guaranteed) ? Requested(pod, limit.name) : 0;
        };
        hold = hold && Holds(world, outlook, limit.amount, amount, gone);
      }
    }
  }
  return hold;
}

}  // namespace cardroom::testing
