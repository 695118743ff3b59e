#include "server/metrics/gauges.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <set>

#include "adapters/dialects/hami/mig.h"
#include "adapters/memory/trimmer.h"
#include "core/fit/kept_room.h"
#include "core/view/card_usage.h"
#include "server/metrics/device_gauges.h"
#include "server/metrics/team_metrics.h"

namespace cardroom::server {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;
using prometheus::MetricFamily;

MetricFamily NewGauge(const char* name, const char* help) {
  return {name, help, prometheus::MetricType::Gauge};
}

template <typename Number>
void Add(MetricFamily& family, Labels labels, Number value) {
  family.metric.push_back({.label = std::move(labels), .gauge = {static_cast<double>(value)}});
}

template <typename Number>
MetricFamily Single(const char* name, const char* help, Number value, Labels labels = {}) {
  MetricFamily family = NewGauge(name, help);
  Add(family, std::move(labels), value);
  return family;
}

void WatchGauges(const WatchedCluster& watched, MetricSink sink) {
  MetricFamily ages = NewGauge("cardroom_watch_age_seconds", "Since a kind was last known to be current.");
  MetricFamily failing = NewGauge("cardroom_watch_failing", "1 if a kind's last list or watch failed.");
  for (const WatchHealth& watch : watched.watches()) {
    const Labels labels = {{"resource", watch.resource}};
    Add(ages, labels,
        watch.age ? absl::ToDoubleSeconds(*watch.age) : std::numeric_limits<double>::infinity());
    Add(failing, labels, !watch.error.empty());
  }
  sink(std::move(ages));
  sink(std::move(failing));
}

void PlanGauges(Engine& engine, MetricSink sink) {
  constexpr std::array kStates = {"waiting", "ready", "binding"};
  std::array<int64_t, kStates.size()> counts = {};
  const absl::Time now = engine.guarded().Now();
  absl::Time oldest = now;
  for (const ReservationPtr& reservation : engine.Reservations()) {
    oldest = std::min(oldest, reservation->created);
    for (const Hold& hold : reservation->holds) ++counts.at(static_cast<size_t>(hold.state));
  }
  MetricFamily holds = NewGauge("cardroom_holds", "Pods for which room is held.");
  for (size_t i = 0; i < counts.size(); ++i) Add(holds, {{"state", kStates.at(i)}}, counts.at(i));
  sink(std::move(holds));
  const Totals totals = engine.Count();
  sink(Single("cardroom_oldest_hold_age_seconds", "0 if no room is held.",
              absl::ToDoubleSeconds(now - oldest)));
  sink(Single("cardroom_plans_awaiting_approval", "Plans that wait for a person.",
              totals.plans_awaiting_approval));
  sink(Single("cardroom_plans_awaiting_cap", "Plans that wait under the cap on evictions.",
              totals.plans_awaiting_cap));
  sink(Single("cardroom_eviction_cap", "preemption.maxEvictionsPerMinute; 0 is no cap.",
              engine.config().max_evictions_per_minute));
  sink(Single("cardroom_eviction_cap_used", "Victims that count against the cap now.", totals.cap_used));
  sink(Single("cardroom_pending_gpu_pods", "Pods that ask for a GPU and are not bound.",
              totals.pending_gpu_pods));
}

void KeptGauges(const View& view, absl::Time now, MetricSink sink) {
  int64_t jobs = 0;
  int64_t cards = 0;
  int64_t idle = 0;
  for (size_t i = 0; view.kept != nullptr && i < view.kept->keeps.size(); ++i) {
    const Keep& keep = view.kept->keeps[i];
    if (!keep.InForce(now)) continue;
    ++jobs;
    cards += keep.cards();
    idle += IdleShareOf(keep, view);
  }
  sink(Single("cardroom_kept_jobs", "Starved pods and gangs for which room is kept.", jobs));
  sink(Single("cardroom_kept_cards", "The cards of the nodes that are kept for them.", cards));
  sink(Single("cardroom_kept_idle_cards", "How much of those is free, in cards.",
              static_cast<double>(idle) / 1000));
}

// The kubelet's reason, such as UnexpectedAdmissionError, is the first word of the cause.
MetricFamily RestGauge(const View& view, absl::Time now) {
  MetricFamily rests = NewGauge("cardroom_node_rest_failures",
                                "Rejections in a row, for a node that rests or is on probation after one.");
  for (const NodeId id : view.index->order) {
    const Node& node = *view.nodes[id]->node;
    if (!node.rest) continue;
    Add(rests,
        {{"node", node.name},
         {"state", now < node.rest->until ? "resting" : "probation"},
         {"reason", node.rest->cause.substr(0, node.rest->cause.find(':'))}},
        node.rest->failures);
  }
  return rests;
}

template <typename Visit>
void ForEachCard(const View& view, const Visit& visit) {
  for (const NodeId id : view.index->order) {
    const NodeState& node = *view.nodes[id];
    for (int card = 0; card < node.card_count(); ++card) visit(node, card);
  }
}

// Whole cards of NVIDIA's plain plugin are left out, as in ListCards: a large cluster has thousands of such
// nodes.
void CountedGauges(const View& view, MetricSink sink) {
  MetricFamily allocatable = NewGauge("cardroom_counted_devices_allocatable",
                                      "What a plain device plugin advertises under one name.");
  MetricFamily used = NewGauge("cardroom_counted_devices_used", "How many of those the node's pods have.");
  for (const NodeId id : view.index->order) {
    const NodeState& node = *view.nodes[id];
    for (const CountedDevices& devices : node.gpus->counted) {
      if (devices.as_whole_gpus && devices.are_cards()) continue;
      int64_t taken = 0;
      for (const Resident& resident : node.residents)
        taken += DevicesOf(*resident.pod, resident.scalars[kWholeGpus], devices);
      const Labels labels = {{"node", node.node->name}, {"resource", devices.resource}};
      Add(allocatable, labels, devices.count);
      Add(used, labels, taken);
    }
  }
  if (used.metric.empty()) return;
  sink(std::move(allocatable));
  sink(std::move(used));
}

// A metric's or a label's name, by HamiNames.
using Spellings = std::array<const char*, 2>;

struct CardGauge {
  Spellings name;
  const char* help;
  double (*value)(const Load& used, const Load& capacity);
  bool with_cores = false;
  bool with_memory = false;
  bool with_legacy_type = true;
  bool needs_memory = false;
};

double UsedMemory(const Load& used, const Load& /*capacity*/) { return static_cast<double>(used.memory); }

constexpr CardGauge kCardGauges[] = {
    {{"hami_gpu_memory_limit_bytes", "GPUDeviceMemoryLimit"},
     "A card's memory, in bytes.",
     [](const Load&, const Load& capacity) { return static_cast<double>(capacity.memory); }},
    {{"hami_gpu_core_limit_ratio", "GPUDeviceCoreLimit"},
     "A card's cores, in percent.",
     [](const Load&, const Load& capacity) { return static_cast<double>(capacity.cores); }},
    {.name = {"hami_gpu_memory_allocated_bytes", "GPUDeviceMemoryAllocated"},
     .help = "The memory that pods have of a card, in bytes.",
     .value = UsedMemory,
     .with_cores = true},
    {{"hami_gpu_core_allocated_ratio", "GPUDeviceCoreAllocated"},
     "The cores that pods have of a card, in percent.",
     [](const Load& used, const Load&) { return static_cast<double>(used.cores); }},
    {{"hami_gpu_shared_count", "GPUDeviceSharedNum"},
     "The containers on a card.",
     [](const Load& used, const Load&) { return static_cast<double>(used.slots); }},
    {.name = {"hami_node_gpu_overview", "nodeGPUOverview"},
     .help = "The memory that pods have of a card, with its limits as labels.",
     .value = UsedMemory,
     .with_cores = true,
     .with_memory = true},
    {.name = {"hami_node_gpu_memory_allocated_ratio", "nodeGPUMemoryPercentage"},
     .help = "The part of a card's memory that pods have, from 0 to 1.",
     .value =
         [](const Load& used, const Load& capacity) {
           return static_cast<double>(used.memory) /
                  static_cast<double>(std::max<int64_t>(capacity.memory, 1));
         },
     .with_legacy_type = false,
     .needs_memory = true},
};

const char* Spell(HamiNames names, const Spellings& spellings) {
  return spellings.at(static_cast<size_t>(names));
}

// The current names give compute units as a percentage, rounded up.
Load InHamisUnits(const Card& card, HamiNames names, Load load) {
  if (card.sharing == Sharing::kComputeUnits && names == HamiNames::kCurrent && card.cores > 0)
    load.cores = static_cast<int32_t>(DivideUp(int64_t{100} * load.cores, card.cores));
  return load;
}

// As its plugin registers it. One that states no memory was given 1 MiB for each slot.
Load RegisteredLoad(const Card& card) {
  const bool stated = card.sharing != Sharing::kSlots || card.memory > card.slots * kMiB;
  return stated ? Load{card.memory, card.cores, card.slots} : Load{.slots = card.slots};
}

// As an entry of HAMi's record has it.
Load RecordedLoad(const Inventory& gpus, const Card& card, const CardUse& use) {
  if (card.sharing == Sharing::kSlots) return {};
  if (card.geometry && use.instance) return {use.instance->memory, hami::RecordedCores(*use.instance)};
  return LoadOn(card, MemoryOn(card.memory, gpus.memory_unit, use.memory, use.memory_percent), use.cores);
}

// Calls `visit` with each instance that bound pods have on the card. An init container's is another's too.
template <typename Visit>
void ForEachInstance(const NodeState& node, int card, const Visit& visit) {
  if (!node.HasInstances(card)) return;
  for (const CardResident& on_card : node.ResidentsOn(card)) {
    const Resident& resident = node.residents[on_card.resident];
    for (const CardUse& use : resident.pod->gpu.cards) {
      if (use.instance && !resident.doubted && use.kind != ContainerKind::kInit &&
          use.card_id == node.gpus->cards[card].id)
        visit(*use.instance);
    }
  }
}

// As HAMi's records add up.
Load RecordedUse(const NodeState& node, int card) {
  Load used = node.used[card];
  if (node.gpus->cards[card].sharing == Sharing::kSlots) used.memory = 0;
  ForEachInstance(node, card, [&](const Instance& instance) {
    used.cores += hami::RecordedCores(instance) - instance.cores;
  });
  return used;
}

Labels CardIdentity(HamiNames names, const std::string& node, const Card& card) {
  return {{Spell(names, {"node", "nodeid"}), node},
          {Spell(names, {"device_uuid", "deviceuuid"}), card.id},
          {Spell(names, {"device_index", "deviceidx"}), std::to_string(card.index)},
          {"zone", "vGPU"}};
}

// The ids that the plugin adds to a record once it has created the instance are not known here.
void InstanceGauge(const View& view, HamiNames names, MetricSink sink) {
  MetricFamily family = NewGauge(Spell(names, {"hami_node_gpu_mig_instance_info", "nodeGPUMigInstance"}),
                                 "1 for each MIG instance that a pod has.");
  ForEachCard(view, [&](const NodeState& node, int card) {
    std::set<std::string> seen;
    ForEachInstance(node, card, [&](const Instance& instance) {
      if (!seen.insert(instance.Name()).second) return;
      Labels labels = CardIdentity(names, node.node->name, node.gpus->cards[card]);
      if (names == HamiNames::kLegacy) {
        labels.push_back({"migname", instance.Name()});
      } else {
        labels.insert(labels.end(), {{"profile", instance.profile},
                                     {"placement_start", std::to_string(instance.counters.front().counter)},
                                     {"placement_size", std::to_string(instance.counters.size())}});
      }
      Add(family, std::move(labels), 1);
    });
  });
  if (!family.metric.empty()) sink(std::move(family));
}

Labels CardLabels(const CardGauge& gauge, HamiNames names, const std::string& node, const Card& card) {
  Labels labels = CardIdentity(names, node, card);
  const Load registered = RegisteredLoad(card);
  if (gauge.with_cores)
    labels.push_back({Spell(names, {"device_cores", "devicecores"}), std::to_string(registered.cores)});
  if (gauge.with_memory) {
    labels.push_back({Spell(names, {"device_memory_limit", "devicememorylimit"}),
                      std::to_string(registered.memory / kMiB)});
  }
  if (gauge.with_legacy_type || names == HamiNames::kCurrent) {
    labels.push_back({Spell(names, {"device_type", "devicetype"}), card.model});
  }
  return labels;
}

// By container and card: a record that lists a card twice must not give a series twice.
std::map<std::pair<int32_t, int>, Load> SharesOf(const Pod& pod, const Inventory& gpus) {
  std::map<std::pair<int32_t, int>, Load> shares;
  for (const CardUse& use : pod.gpu.cards) {
    const int card = FindCard(gpus, use);
    if (card < 0) continue;
    shares[{use.position, card}] += RecordedLoad(gpus, gpus.cards[card], use);
  }
  return shares;
}

void ContainerGauges(const View& view, HamiNames names, MetricSink sink) {
  MetricFamily memory = NewGauge(Spell(names, {"hami_vgpu_memory_allocated_bytes", "vGPUMemoryAllocated"}),
                                 "The memory that a container has of a card, in bytes.");
  MetricFamily cores = NewGauge(Spell(names, {"hami_vgpu_core_allocated_ratio", "vGPUCoreAllocated"}),
                                "The cores that a container has of a card, in percent.");
  for (const NodeId id : view.index->order) {
    const NodeState& node = *view.nodes[id];
    if (node.card_count() == 0) continue;
    for (const Resident& resident : node.residents) {
      for (const auto& [at, load] : SharesOf(*resident.pod, *node.gpus)) {
        const Labels labels = {{Spell(names, {"namespace", "podnamespace"}), resident.pod->ns},
                               {Spell(names, {"node", "nodename"}), node.node->name},
                               {Spell(names, {"pod", "podname"}), resident.pod->name},
                               {Spell(names, {"container_index", "containeridx"}), std::to_string(at.first)},
                               {Spell(names, {"device_uuid", "deviceuuid"}), node.gpus->cards[at.second].id},
                               {"zone", "vGPU"}};
        Add(memory, labels, load.memory);
        Add(cores, labels, InHamisUnits(node.gpus->cards[at.second], names, load).cores);
      }
    }
  }
  sink(std::move(memory));
  sink(std::move(cores));
}

}  // namespace

void ServerGauges(Engine& engine, MetricSink sink) {
  const Health health = engine.health();
  sink(Single("cardroom_build_info", "Always 1.", 1, {{"version", CARDROOM_VERSION}}));
  sink(Single("process_resident_memory_bytes", "The server's resident memory.", memory::ResidentBytes()));
  sink(Single("cardroom_leader", "1 unless it is a standby.", !health.standby));
  sink(Single("cardroom_serving", "1 if it leads and answers questions.", health.not_ready.empty()));
  sink(Single("cardroom_evictions_suspended", "1 if its picture is too doubtful to evict by.",
              !health.no_eviction.empty()));
  if (engine.watched() != nullptr) WatchGauges(*engine.watched(), sink);
  if (!health.not_ready.empty()) return;

  PlanGauges(engine, sink);
  KeptGauges(*engine.view(), engine.guarded().Now(), sink);
  int64_t over = DeviceGauges(*engine.view(), sink);
  ForEachCard(*engine.view(),
              [&](const NodeState& node, int card) { over += node.OverCommitted(card) ? 1 : 0; });
  sink(Single("cardroom_over_committed_cards", "Cards whose pods have more than there is.", over));
  CountedGauges(*engine.view(), sink);
  TeamGauges(*engine.view(), sink);
  sink(RestGauge(*engine.view(), engine.guarded().Now()));
}

void HamiGauges(const View& view, HamiNames names, MetricSink sink) {
  for (const CardGauge& gauge : kCardGauges) {
    MetricFamily family = NewGauge(Spell(names, gauge.name), gauge.help);
    ForEachCard(view, [&](const NodeState& node, int card) {
      const Card& own = node.gpus->cards[card];
      const Load capacity = InHamisUnits(own, names, RegisteredLoad(own));
      if (gauge.needs_memory && capacity.memory == 0) return;
      Add(family, CardLabels(gauge, names, node.node->name, own),
          gauge.value(InHamisUnits(own, names, RecordedUse(node, card)), capacity));
    });
    sink(std::move(family));
  }
  InstanceGauge(view, names, sink);
  ContainerGauges(view, names, sink);
}

}  // namespace cardroom::server
