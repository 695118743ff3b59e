#include "test/core/support/random_world.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "test/core/support/brute_force.h"

namespace cardroom::testing {
namespace {

constexpr size_t kMostPods = 12;

Node RandomNode(Dice& dice, const std::string& name) {
  const int cards = dice.Between(1, 4);
  Node node = dice.Percent(15) ? PlainNode(name, cards) : SharedNode(name, cards);
  for (Card& card : node.gpus.cards) {
    card.numa = card.index / 2;
    card.slots = dice.OneOf({2, 3, 10, 10});
    card.healthy = !dice.Percent(4);
    if (dice.Percent(10)) card.memory = 24000 * kMiB;
  }
  if (dice.Percent(40)) node.allocatable.cpu_millis = 1000 * dice.Between(4, 10);
  if (dice.Percent(15)) node.allocatable.memory = dice.Between(4, 8);
  if (dice.Percent(15)) node.max_pods = dice.Between(3, 5);
  return node;
}

Pod RandomRunning(Dice& dice, const Node& node, const std::string& name, int group_chance) {
  PodBuilder pod(name, dice.OneOf({-5, 0, 10, 10, 10, 10, 20, 20, 50, 100}));
  pod.On(node.name).Cpus(dice.Between(0, 3)).App(dice.OneOf({"x", "y", "z", "z"}));
  if (node.gpus.dialect == &kPlainGpus) {
    if (dice.Percent(85)) pod.HoldingWhole(dice.Between(1, 2));
  } else if (dice.Percent(88)) {
    const int cards = static_cast<int>(node.gpus.cards.size());
    const int first = dice.Between(0, cards - 1);
    for (int i = 0, count = dice.Percent(25) ? std::min(2, cards) : 1; i < count; ++i) {
      pod.Holding((first + i) % cards, dice.OneOf({2000, 3333, 4000, 6000, 8000, 8000, 12000, 16000}),
                  dice.OneOf({0, 0, 0, 20, 50, 100}));
    }
  }
  if (dice.Percent(group_chance))
    pod.InGang(dice.OneOf({"v0", "v1", "v2"}), dice.OneOf({"head", "worker", "worker"}));
  if (dice.Percent(group_chance / 3)) pod.InJob(dice.OneOf({"j0", "j1"}), dice.Percent(50));
  if (dice.Percent(7)) pod.Terminating(absl::Seconds(dice.OneOf({30, 300, -100})));
  return pod.With([&](Pod& p) {
    p.requests.memory = dice.Between(0, 2);
    p.started = kNow - absl::Minutes(dice.Between(1, 4));
    if (dice.Percent(3)) p.kind = PodKind::kDaemonSet;
    if (dice.Percent(3)) p.do_not_preempt = "a label";
    if (dice.Percent(5)) p.host_ports = {{.port = 80}};
  });
}

void Fill(Dice& dice, const Node& node, size_t most_pods, int group_chance, World& world) {
  for (int attempt = 0; attempt < 14 && world.pods.size() < most_pods; ++attempt) {
    world.pods.push_back(RandomRunning(dice, node, absl::StrCat("r", world.pods.size()), group_chance));
    if (!OverCommitment({node}, world.pods).empty()) world.pods.pop_back();
  }
}

void CopyFirstNode(const std::string& name, World& world) {
  world.nodes.push_back(world.nodes.front());
  world.nodes.back().name = name;
  world.nodes.back().labels = {{kHost, name}};
  for (size_t i = 0; i < world.pods.size() && world.pods[i].node == world.nodes.front().name; ++i) {
    Pod copy = world.pods[i];
    copy.name = copy.uid = absl::StrCat("r", world.pods.size());
    copy.node = name;
    world.pods.push_back(std::move(copy));
  }
}

void AddVictimGangs(Dice& dice, World& world) {
  for (const char* key : {"v0", "v1", "v2"}) {
    GangSpec& gang = world.gangs.emplace_back(GangSpec{.key = key, .minimum = dice.Between(1, 4)});
    if (dice.Percent(25)) gang.roles = {{.name = "head", .minimum = 1}};
  }
  if (dice.Percent(15)) {
    world.gangs[0].linked = {"v1"};
    world.gangs[1].linked = {"v0"};
  }
}

}  // namespace

int Seeds() {
  const char* given = std::getenv("CARDROOM_SEEDS");
  return given == nullptr ? 1000 : std::atoi(given);
}

World RandomWorld(Dice& dice) {
  World world;
  world.settings.fewest_victims_first = dice.Percent(15);
  world.settings.hard_budgets = dice.Percent(10);
  const int nodes = dice.Between(1, 4);
  const int group_chance = dice.OneOf({0, 30, 70});
  const bool alike = dice.Percent(25);
  for (int i = 0; i < nodes; ++i) {
    if (alike && i > 0) {
      CopyFirstNode(absl::StrCat("n", i), world);
      continue;
    }
    world.nodes.push_back(RandomNode(dice, absl::StrCat("n", i)));
    Fill(dice, world.nodes.back(), kMostPods * (i + 1) / nodes, group_chance, world);
  }
  AddVictimGangs(dice, world);
  for (const char* app : {"x", "z"}) {
    if (dice.Percent(45)) world.budgets.push_back(BudgetFor(app, dice.Between(0, 2)));
  }
  if (dice.Percent(10)) world.budgets.push_back({.ns = "ns", .name = "all", .allowed = dice.Between(1, 3)});
  if (dice.Percent(12))
    world.policies.push_back({.name = "few", .rules = {.max_victims = dice.Between(1, 4)}});
  return world;
}

void AddRandomAges(Dice& dice, World& world) {
  if (dice.Percent(10)) world.settings.max_work_at_risk = absl::Seconds(dice.OneOf({0, 90, 3600}));
  if (dice.Percent(10)) world.settings.restart_cost = absl::Seconds(dice.OneOf({60, 150, 86'400}));
  if (world.settings.max_work_at_risk > absl::ZeroDuration() && dice.Percent(5))
    world.settings.restart_cost = {};
  // The rest keep ages of a few minutes, which many have in common.
  const int chance = dice.OneOf({0, 30, 100, 100});
  for (Pod& pod : world.pods) {
    if (pod.node.empty() || !dice.Percent(chance)) continue;
    pod.started = kNow - absl::Seconds(dice.OneOf({0, 59, 60, 900, 7200, 30'000, 86'399, 86'400, 900'000}));
    if (dice.Percent(25))
      pod.checkpoint = kNow - absl::Seconds(dice.OneOf({-600, -1, 0, 119, 3600, 2'000'000}));
    if (dice.Percent(4)) pod.started.reset();
    pod.replica = dice.Percent(8);
  }
}

void AddRandomKubelets(Dice& dice, World& world) {
  for (Node& node : world.nodes) {
    if (dice.Percent(10)) node.rest = {.until = kNow + absl::Seconds(dice.OneOf({1, 0, -19, -19, -20}))};
    if (node.gpus.cards.empty()) continue;
    int slots = 0;
    for (const Card& card : node.gpus.cards) slots += card.slots;
    node = WithAllocatable(node, dice.Percent(20) ? dice.Between(0, 6) : slots);
    for (Pod& pod : world.pods) {
      if (pod.node != node.name || pod.gpu.cards.empty() || !dice.Percent(8)) continue;
      pod.gpu.init_ended = true;
      pod.requests.devices = {{kCountResource, std::ssize(node.gpus.cards)}};
    }
  }
}

void AddRandomTenants(Dice& dice, World& world) {
  for (Pod& pod : world.pods) {
    if (pod.node.empty()) continue;
    if (dice.Percent(12)) pod.grace_period = absl::Seconds(dice.OneOf({600, 601, 6001, 100'000}));
    if (dice.Percent(15))
      pod.readiness = dice.OneOf({Readiness::kUnready, Readiness::kUnready, Readiness::kPending});
    if (dice.Percent(5)) pod.deadline = kNow + absl::Seconds(dice.OneOf({60, 61, 661, 3600, 90'000}));
    if (pod.deadline) pod.terminating_since = kNow - absl::Seconds(dice.OneOf({0, 599, 600, 900}));
  }
  for (int i = dice.Between(0, 3); i > 0; --i) {
    Budget& budget =
        world.budgets.emplace_back(BudgetFor(dice.OneOf({"x", "y", "z"}), dice.OneOf({0, 1, 1, 2})));
    budget.name = absl::StrCat("more", i);
    budget.selector.requirements[0].values.emplace_back(dice.OneOf({"x", "y", "z"}));
  }
  for (Budget& budget : world.budgets) budget.frees_unready = dice.Percent(50);
  if (!dice.Percent(30)) return;
  world.gangs[0].linked = world.gangs[0].foreign = {"v1"};
  world.gangs[1].linked = world.gangs[1].foreign =
      dice.Percent(40) ? std::vector<std::string>{"v0"} : std::vector<std::string>();
}

void AddRandomQuotas(Dice& dice, World& world) {
  const int kinds = dice.OneOf({1, 1, 1, 2, 2, 4, 4, 3, 5});
  const bool by_volcano = (kinds & 2) != 0;
  const std::string family(world.pods.back().CardFamily());
  int64_t memory = 0;
  int64_t cores = 0;
  int64_t count = 0;
  int64_t cpus = 0;
  for (Pod& pod : world.pods) {
    if (pod.node.empty()) {
      auto pending = std::make_shared<PendingSpec>(*pod.pending);
      pod.by_koordinator = true;
      pending->within_queue = pod.by_volcano = by_volcano;
      pod.pending = std::move(pending);
      pod.guaranteed = dice.Percent(15);
      continue;
    }
    if (dice.Percent(35)) {
      pod.ns = "other";
      continue;
    }
    pod.by_volcano = by_volcano;
    pod.guaranteed = dice.Percent(15);
    cpus += pod.requests.cpu_millis;
    count += pod.requests.devices.empty() ? 0 : pod.requests.devices[0].amount;
    for (const CardUse& use : pod.gpu.cards) {
      if (use.family != family) continue;
      memory += use.memory;
      cores += use.card_id.empty() ? 0 : use.cores;
    }
  }
  const auto limits = [&] {
    std::vector<NamedAmount> most = {{kCountResource, std::max<int64_t>(count + dice.Between(-1, 3), 0)}};
    if (dice.Percent(30)) most.push_back({"cpu", cpus + 1000 * dice.Between(0, 3)});
    return most;
  };
  if ((kinds & 1) != 0) {
    world.quotas.push_back({.ns = "ns", .name = "q", .cards = {{family}}});
    CardQuota& quota = world.quotas.back().cards.front();
    quota.memory = std::max<int64_t>(memory + 4000 * kMiB * dice.Between(-1, 6), 0);
    if (dice.Percent(25)) quota.cores = cores + 50 * dice.Between(0, 3);
  }
  if (by_volcano) world.queues.push_back({.name = "default", .capability = limits()});
  if ((kinds & 4) != 0) {
    world.elastic_quotas.push_back(
        {.ns = "ns", .name = "ns", .max = limits(), .min = {{kCountResource, dice.Between(1, 4)}}});
    if (dice.Percent(30)) world.elastic_quotas.back().runtime = limits();
  }
}

void AddRandomControllers(Dice& dice, World& world) {
  for (Pod& pod : world.pods) {
    if (pod.node.empty() || pod.kind != PodKind::kOrdinary || dice.Percent(8)) continue;
    PodBuilder again("", 0);
    for (CardUse& use : pod.gpu.cards) {
      use.position = static_cast<int32_t>(&use - pod.gpu.cards.data());
      if (use.names_card()) again.Wanting(use.memory / kMiB, use.cores);
      if (!use.names_card()) again.WantingWhole(static_cast<int>(pod.gpu.whole_gpus));
    }
    pod.controller.kind = dice.Percent(5) ? "Workflow" : dice.OneOf({"StatefulSet", "Job"});
    pod.replacement = again.Build().pending;
  }
  for (int i = dice.OneOf({0, 1, 1, 2}); i > 0; --i) {
    const std::string name = absl::StrCat("s", i);
    Node& node =
        world.nodes.emplace_back(SharedNode(name, dice.Between(1, 2), dice.OneOf({8000, 12000, 16000})));
    node.labels = {{kHost, name}, {"spare", ""}};
    if (dice.Percent(25)) node.allocatable.cpu_millis = 1000 * dice.Between(2, 5);
  }
}

PodBuilder RandomPending(Dice& dice, const std::string& name, int32_t priority) {
  PodBuilder pod(name, priority);
  pod.Cpus(dice.OneOf({0, 1, 2, 4})).With([&](Pod& p) {
    p.requests.memory = dice.Between(0, 2);
    if (dice.Percent(8)) p.host_ports = {{.port = 80}};
  });
  if (dice.Percent(25)) return pod.WantingWhole(dice.OneOf({1, 1, 2}));
  const auto add = [&](ContainerKind kind) {
    pod.Wanting(dice.OneOf({2000, 4000, 8000, 8000, 10000, 16000}), dice.OneOf({0, 0, 0, 30, 50}),
                dice.OneOf({1, 1, 1, 2}), kind);
  };
  for (int i = dice.OneOf({0, 0, 0, 1, 2}); i > 0; --i)
    add(dice.Percent(60) ? ContainerKind::kInit : ContainerKind::kSidecar);
  for (int i = dice.OneOf({1, 1, 1, 2, 3}); i > 0; --i) add(ContainerKind::kApp);
  return pod.Requesting([&](GpuRequest& request) { request.same_numa = dice.Percent(15); });
}

void AddRandomGang(Dice& dice, World& world) {
  const bool apart = dice.Percent(15);
  const bool linked = dice.Percent(15);
  const auto kind = [&] {
    PodBuilder pod("", dice.OneOf({50, 100, 100}));
    if (dice.Percent(12)) return pod.Cpus(dice.Between(1, 4));
    if (dice.Percent(20)) return RandomPending(dice, "", 100);
    return dice.Percent(35) ? pod.WantingWhole(1)
                            : pod.Wanting(dice.OneOf({4000, 8000, 8000, 12000})).Cpus(dice.Between(0, 2));
  };
  int count = 0;
  for (const std::string key : {"p", "q"}) {
    if (key == "q" && !linked) break;
    const int size = linked ? dice.Between(1, 2) : dice.Between(2, 4);
    GangSpec gang{.key = key, .minimum = dice.Percent(60) ? size : dice.Between(1, size)};
    if (linked) gang.linked = {"p", "q"};
    if (dice.Percent(25)) gang.roles = {{.name = "head", .minimum = 1}};
    world.gangs.push_back(gang);
    PodBuilder member = kind();
    for (int i = 0; i < size; ++i) {
      if (i > 0 && dice.Percent(30)) member = kind();
      world.pods.push_back(
          PodBuilder(member).App("pending").InGang(key, i == 0 ? "head" : "worker").With([&](Pod& pod) {
            pod.name = pod.uid = absl::StrCat("p", count++);
            if (apart) pod.terms = {Term("pending", kHost)};
          }));
    }
  }
}

}  // namespace cardroom::testing
