#include "clients/simulate/objects.h"

#include "absl/strings/str_cat.h"

namespace cardroom::simulate {

constexpr DialectTraits kSharedCards{2, "shared"};
namespace {

std::string NodeName(int machine) { return absl::StrCat("node-", absl::Dec(machine, absl::kZeroPad9)); }

// A filter matches parts of names, so none may be part of another.
std::string ModelName(int model) { return absl::StrCat("<", model, ">"); }

}  // namespace

Cluster ClusterOf(const std::vector<Machine>& machines, const Settings& settings) {
  Cluster cluster(settings);
  for (int i = 0; i < std::ssize(machines); ++i) {
    const Machine& machine = machines[i];
    Node node{.name = NodeName(i),
              .allocatable = {.cpu_millis = machine.cpu_millis, .memory = machine.memory_mib * kMiB},
              .max_pods = kMaxPodsPerNode};
    if (machine.cards > 0) node.gpus = {.dialect = &kSharedCards, .one_at_a_time = true};
    for (int card = 0; card < machine.cards; ++card) {
      node.gpus.cards.push_back({.id = absl::StrCat("card-", card),
                                 .index = card,
                                 .model = ModelName(machine.model),
                                 .memory = kWholeCard * kBytesPerShare,
                                 .slots = kWholeCard});
    }
    cluster.Apply(std::move(node));
  }
  return cluster;
}

Pod PendingPod(const Task& task, const std::string& name) {
  PendingSpec pending;
  if (task.cards > 0) {
    GpuRequest request{.dialect = &kSharedCards,
                       .containers = {{.cards = task.cards, .memory = task.share * kBytesPerShare}}};
    if (task.models == 0) request.filter.models = {ModelName(kMaxModels)};
    if (task.models != kAnyModel)
      ForEachBit(task.models, [&](int model) { request.filter.models.push_back(ModelName(model)); });
    pending.gpu = {std::move(request)};
  }
  return {.ns = "simulate",
          .name = name,
          .uid = name,
          .requests = {.cpu_millis = task.cpu_millis, .memory = task.memory_mib * kMiB},
          .pending = std::make_shared<const PendingSpec>(std::move(pending))};
}

Pod BoundPod(Pod pending, const Task& task, const Spot& spot) {
  pending.node = NodeName(spot.machine);
  pending.pending = nullptr;
  pending.gpu = {.recorded_by = task.cards > 0 ? &kSharedCards : &kNoGpus, .whole_gpus = task.cards};
  ForEachBit(spot.cards, [&](int card) {
    pending.gpu.cards.push_back({.card_index = card, .memory = task.share * kBytesPerShare});
  });
  return pending;
}

Spot SpotOf(const Placement& placement, const View& view) {
  Spot spot{*view.FindNode(placement.node)};
  for (const CardUse& use : placement.cards) spot.cards |= CardBit(use.card_index);
  return spot;
}

}  // namespace cardroom::simulate
