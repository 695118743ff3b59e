#include "test/core/support/world.h"

#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace cardroom::testing {

int64_t EffectiveCount(const GpuRequest& request) {
  int64_t lasting = 0;
  int64_t peak = 0;
  for (const ContainerRequest& container : request.containers) {
    if (container.kind != ContainerKind::kInit) lasting += container.cards;
    peak = std::max(peak, lasting + (container.kind == ContainerKind::kInit ? container.cards : 0));
  }
  return peak;
}

Node WithAllocatable(Node node, int64_t count) {
  int64_t slots = 0;
  for (const Card& card : node.gpus.cards) slots += card.slots;
  node.gpus.totals = {{kCountResource, slots}};
  node.allocatable.devices = {{kCountResource, count}};
  return node;
}

Node SharedNode(std::string name, int cards, int64_t mib) {
  Node node{.name = std::move(name), .allocatable = {.cpu_millis = 256'000, .memory = int64_t{1} << 42}};
  node.labels = {{kHost, node.name}};
  node.gpus.dialect = &kSharedCards;
  for (int i = 0; i < cards; ++i) {
    node.gpus.cards.push_back(
        {.id = absl::StrCat("g", i), .index = i, .model = "NVIDIA A10", .memory = mib * kMiB, .slots = 10});
  }
  return node;
}

Node PlainNode(std::string name, int gpus) {
  Node node = SharedNode(std::move(name), 0);
  node.gpus = {.dialect = &kPlainGpus,
               .counted = {{.resource = kCountResource, .count = gpus, .as_whole_gpus = true, .family = ""}}};
  node.accepts_devices = true;
  return node;
}

PodBuilder::PodBuilder(std::string name, int32_t priority) {
  pod_.ns = "ns";
  pod_.uid = name;
  pod_.name = std::move(name);
  pod_.priority = priority;
  pod_.created = kNow - absl::Hours(1);
}

PodBuilder& PodBuilder::On(std::string node) {
  pod_.node = std::move(node);
  pod_.started = pod_.created;
  return *this;
}

PodBuilder& PodBuilder::Holding(int card, int64_t mib, int32_t cores) {
  pod_.gpu.cards.push_back({.card_id = absl::StrCat("g", card), .memory = mib * kMiB, .cores = cores});
  pod_.gpu.recorded_by = &kSharedCards;
  ++pod_.gpu.whole_gpus;
  return *this;
}

PodBuilder& PodBuilder::HoldingWhole(int gpus) {
  pod_.gpu = {.cards = {{.memory_percent = 100, .cores = 100}}, .whole_gpus = gpus};
  return *this;
}

PodBuilder& PodBuilder::AfterInitWith(int cards) {
  pod_.gpu.init_ended = true;
  pod_.gpu.whole_gpus = std::max<int64_t>(pod_.gpu.whole_gpus, cards);
  return *this;
}

PodBuilder& PodBuilder::Terminating(absl::Duration in) {
  pod_.deadline = kNow + in;
  return *this;
}

PodBuilder& PodBuilder::Wanting(int64_t mib, int32_t cores, int32_t cards, ContainerKind kind) {
  if (pending_.gpu.empty()) pending_.gpu.push_back({.dialect = &kSharedCards});
  std::vector<ContainerRequest>& containers = pending_.gpu.front().containers;
  containers.push_back({static_cast<int32_t>(containers.size()), kind, cards, mib * kMiB, 0, cores});
  return *this;
}

PodBuilder& PodBuilder::WantingWhole(int gpus) {
  Wanting(0, 100, gpus);
  pending_.gpu.front().containers.back().memory_percent = 100;
  pending_.gpu.push_back({.dialect = &kPlainGpus, .whole_gpus = gpus});
  return *this;
}

PodBuilder& PodBuilder::Claiming(const std::string& claim) {
  pod_.device_claims.push_back({.name = absl::StrCat("ref", pod_.device_claims.size()), .claim = claim});
  pending_.claims_devices = true;
  return *this;
}

PodBuilder& PodBuilder::Cpus(int64_t cpus) {
  pod_.requests.cpu_millis = cpus * 1000;
  return *this;
}

PodBuilder& PodBuilder::App(const std::string& app) {
  pod_.labels = {{"app", app}};
  return *this;
}

PodBuilder& PodBuilder::InGang(const std::string& gang, const std::string& role) {
  pod_.groups.push_back(
      {.key = gang, .name = "ns/" + gang, .spec_name = "PodGroup ns/" + gang, .role = role});
  return *this;
}

PodBuilder& PodBuilder::InTeam(const std::string& team) {
  pod_.elastic_quota = team;
  return *this;
}

PodBuilder& PodBuilder::InJob(const std::string& job, bool essential) {
  pod_.groups.push_back({.key = job, .name = "ns/" + job, .victim_group = true, .essential = essential});
  return *this;
}

PodBuilder& PodBuilder::With(const std::function<void(Pod&)>& edit) {
  edit(pod_);
  return *this;
}

PodBuilder& PodBuilder::WithPending(const std::function<void(PendingSpec&)>& edit) {
  edit(pending_);
  return *this;
}

PodBuilder& PodBuilder::Requesting(const std::function<void(GpuRequest&)>& edit) {
  edit(pending_.gpu.front());
  return *this;
}

Pod PodBuilder::Build() const {
  Pod pod = pod_;
  if (pod.node.empty()) pod.pending = std::make_shared<const PendingSpec>(pending_);
  if (const int64_t count = pending_.gpu.empty() ? pod.gpu.whole_gpus : EffectiveCount(pending_.gpu.front()))
    pod.requests.devices = {{kCountResource, count}};
  return pod;
}

Selector AppIs(const std::string& app) { return {{{.key = "app", .values = {app}}}}; }

PodTerm Term(const std::string& app, const std::string& topology_key, int32_t weight) {
  return {.pods = {{"ns"}, AppIs(app)}, .topology_key = topology_key, .weight = weight};
}

TeamQuota TeamOf(const std::string& name, int64_t min, std::optional<int64_t> max,
                 const std::string& parent) {
  TeamQuota quota{name + "/" + name, /*of_koordinator=*/true, name, parent, {name}, {{"nvidia.com", min}}};
  if (max) quota.max = {{"nvidia.com", *max}};
  return quota;
}

Budget BudgetFor(const std::string& app, int32_t allowed) {
  return {.ns = "ns", .name = app, .selector = AppIs(app), .allowed = allowed, .healthy = 10};
}

namespace {

std::vector<std::function<void(Cluster&)>> Steps(const World& world) {
  std::vector<std::function<void(Cluster&)>> steps;
  const auto add = [&](const auto& objects) {
    for (const auto& object : objects)
      steps.emplace_back([&object](Cluster& cluster) { cluster.Apply(object); });
  };
  add(world.nodes);
  add(world.pods);
  add(world.budgets);
  add(world.gangs);
  add(world.policies);
  add(world.quotas);
  add(world.queues);
  add(world.elastic_quotas);
  add(world.teams);
  add(world.rule_objects);
  add(world.slices);
  add(world.taint_rules);
  add(world.device_classes);
  add(world.device_claims);
  return steps;
}

}  // namespace

Cluster World::Load() const {
  Cluster cluster(settings);
  for (const auto& step : Steps(*this)) step(cluster);
  return cluster;
}

Cluster World::LoadShuffled(uint64_t seed) const {
  std::mt19937_64 random(seed);
  std::vector<std::function<void(Cluster&)>> steps = Steps(*this);
  std::ranges::shuffle(steps, random);
  Cluster cluster(settings);
  cluster.Apply(SharedNode("passing", 1));
  cluster.Apply(Budget{.ns = "ns", .name = "passing"});
  cluster.Apply(PodBuilder("passing", 0).On(nodes.front().name).Holding(0, 1000).InGang("v0"));
  for (const auto& step : steps) {
    step(cluster);
    if (random() % 3 == 0) cluster.Publish(kNow);
    if (random() % 8 == 0) cluster.RemoveNode("passing");
  }
  cluster.RemoveNode("passing");
  cluster.RemoveBudget("ns", "passing");
  cluster.RemovePod("ns", "passing");
  return cluster;
}

Pod Bound(const Placement& placement) {
  Pod pod = *placement.pod;
  pod.node = placement.node;
  pod.pending = nullptr;
  pod.gpu = {placement.cards, placement.cards.empty() ? &kNoGpus : placement.dialect, placement.whole_gpus};
  if (!placement.claims.empty()) pod.granted = Immutable(placement.claims);
  return pod;
}

std::string Summary(const Decision& decision) {
  std::string text(Name(decision.outcome));
  for (const Placement& placement : decision.placements) {
    absl::StrAppend(&text, " ", placement.node);
    std::vector<std::string> cards;
    for (const CardUse& use : placement.cards) {
      if (std::ranges::count(cards, use.card_id) == 0) cards.push_back(use.card_id);
    }
    for (const ClaimGrant& grant : placement.claims) {
      for (const AllocatedDevice& result : grant.devices) cards.push_back(result.device);
    }
    if (!cards.empty()) absl::StrAppend(&text, ":", absl::StrJoin(cards, ","));
  }
  if (!decision.victims.empty()) absl::StrAppend(&text, " victims");
  for (const Victim& victim : decision.victims) absl::StrAppend(&text, " ", victim.pod->name);
  return text;
}

std::vector<Claim> DueEvictions(const Cluster& cluster) {
  std::vector<Claim> due;
  for (const auto& [uid, claim] : cluster.ledger().claims()) {
    const ReservationPtr reservation = cluster.ledger().Find(claim.reservation);
    if (!claim.evicted && (reservation == nullptr || !reservation->draft)) due.push_back(claim);
  }
  return due;
}

}  // namespace cardroom::testing
