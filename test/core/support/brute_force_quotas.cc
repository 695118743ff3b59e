#include "test/core/support/brute_force_quotas.h"

#include <algorithm>
#include <functional>

#include "test/core/support/brute_force_cards.h"

namespace cardroom::testing {
namespace {

using Amount = std::function<int64_t(const Pod&, const Node&)>;

// What a container may get at most.
int64_t MostOf(const ContainerRequest& c, const Card& card, bool cores) {
  if (!card.geometry) return cores ? c.cores : c.memory + card.memory * c.memory_percent / 100;
  int64_t most = 0;
  for (const Instance& instance : InstancesOnOffer(c, card))
    most = std::max<int64_t>(most, cores ? instance.cores : instance.memory);
  return most;
}

// The most at any moment, on the node's healthy card on which that is the most.
int64_t OfCards(const Pod& pod, const Node& node, const std::string& family, bool cores) {
  if (node.gpus.dialect != &kSharedCards) return 0;
  int64_t peak = 0;
  for (const CardUse& use : pod.gpu.cards) {
    if (use.family == family) peak += cores ? use.cores : use.memory;
  }
  const GpuRequest* request = pod.pending == nullptr ? nullptr : RequestOn(node, pod);
  if (request == nullptr || request->filter.family != family) return peak;
  int64_t lasting = 0;
  for (const ContainerRequest& c :
       TakesInstances(node, *request) ? InstancesOf(*request) : request->containers) {
    int64_t amount = 0;
    for (const Card& card : node.gpus.cards) {
      if (card.healthy && card.family == family) amount = std::max(amount, c.cards * MostOf(c, card, cores));
    }
    peak = std::max(peak, lasting + amount);
    if (c.kind != ContainerKind::kInit) lasting += amount;
  }
  return peak;
}

int64_t Requested(const Pod& pod, const std::string& resource) {
  if (resource == "cpu") return pod.requests.cpu_millis;
  const auto found = std::ranges::find(pod.requests.devices, resource, &NamedAmount::name);
  return found == pod.requests.devices.end() ? 0 : found->amount;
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

std::vector<Instance> InstancesOnOffer(const ContainerRequest& container, const Card& card) {
  const int64_t memory = container.memory + card.memory * container.memory_percent / 100;
  std::vector<Instance> offered;
  for (const Instance& instance : card.geometry->instances()) {
    const auto within = [&](const Instance& other) {
      const auto has = [&](const CounterUse& use) {
        return std::ranges::any_of(instance.counters, [&](const CounterUse& own) {
          return own.counter == use.counter && own.amount >= use.amount;
        });
      };
      return other.memory >= memory && other.memory < instance.memory &&
             std::ranges::all_of(other.counters, has);
    };
    if (instance.memory >= memory && std::ranges::none_of(card.geometry->instances(), within))
      offered.push_back(instance);
  }
  return offered;
}

bool QuotasHold(const World& world, const Outlook& outlook, bool preempting_only) {
  const auto gone = [&](const Pod& pod) { return outlook.gone.contains(pod.name); };
  const auto out_of_queue = [&](const Pod& pod) {
    const auto hosts = [&](const auto& placed) { return placed.second->name == pod.node; };
    return pod.deadline || (outlook.victims.contains(pod.name) && std::ranges::any_of(outlook.placed, hosts));
  };
  bool hold = true;
  for (const Quota& quota : world.quotas) {
    const CardQuota& cards = quota.cards.front();
    for (const bool cores : {false, true}) {
      const std::optional<int64_t> limit = cores ? cards.cores : cards.memory;
      const auto amount = [&](const Pod& pod, const Node& node) {
        return pod.ns == quota.ns ? OfCards(pod, node, cards.family, cores) : 0;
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
