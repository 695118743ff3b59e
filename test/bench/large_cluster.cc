#include "test/bench/large_cluster.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace cardroom::testing {
namespace {

constexpr int kCards = 8;
constexpr int kBudgets = 200;
constexpr int64_t kSmallest = 4096;

int64_t TypicalSize(Dice& dice) {
  return dice.OneOf<int64_t>(
      {kSmallest, 12000, 20480, 24000, 30000, 40960, 40960, 60000, kLargeCardMib, kLargeCardMib});
}

PodBuilder Running(Dice& dice, const World& world) {
  PodBuilder pod(absl::StrFormat("pod-%06d", world.pods.size()),
                 dice.OneOf({0, 10, 10, 10, 50, 50, 100, 100, 100, 1000}));
  pod.On(world.nodes.back().name).Cpus(dice.OneOf({1, 2, 4, 4, 8}));
  pod.App(dice.Percent(10) ? absl::StrCat("service-", dice.Between(1, kBudgets)) : "batch");
  return pod.With([&](Pod& p) { p.started = kNow - absl::Seconds(dice.Between(60, 86400)); });
}

void FillNode(Dice& dice, bool full, World& world) {
  const size_t first = world.pods.size();
  std::vector<int64_t> left(kCards, kLargeCardMib);
  for (int64_t& mib : left) mib = full ? mib : mib * dice.Between(50, 100) / 100;
  for (int card = 0; card < kCards; ++card) {
    while (left[card] >= kSmallest) {
      int64_t mib = TypicalSize(dice);
      if (mib > left[card]) mib = left[card] / 1024 * 1024;
      PodBuilder pod = Running(dice, world);
      for (int on = card, end = card + (dice.Percent(10) ? 2 : 1);
           on < std::min(end, kCards) && left[on] >= mib; ++on) {
        pod.Holding(on, mib, mib == kLargeCardMib ? 100 : dice.OneOf({0, 0, 5}));
        left[on] -= mib;
      }
      world.pods.push_back(pod);
    }
  }
  for (int i = 0; i < 2; ++i) world.pods.push_back(Running(dice, world));
  int64_t cpu = 0;
  for (size_t i = first; i < world.pods.size(); ++i) cpu += world.pods[i].requests.cpu_millis;
  world.nodes.back().allocatable.cpu_millis = std::max<int64_t>(96'000, cpu);
}

// Members share a priority, and lie within about ten nodes of the first.
void FormGangs(Dice& dice, World& world) {
  const auto free = [](const Pod& pod) { return pod.groups.empty() && !pod.gpu.cards.empty(); };
  const int pods = static_cast<int>(world.pods.size());
  for (int first = 0; first < pods; ++first) {
    if (!free(world.pods[first]) || !dice.Percent(7)) continue;
    const std::string key = absl::StrCat("gang-", first);
    int size = 0;
    for (int wanted = dice.OneOf({2, 2, 4, 4, 8, 16}), at = first; size < wanted && at < pods;
         at += dice.Between(1, 24)) {
      if (!free(world.pods[at])) continue;
      world.pods[at].priority = world.pods[first].priority;
      world.pods[at].groups = {{.key = key, .name = key}};
      ++size;
    }
    world.gangs.push_back({.key = key, .minimum = dice.Percent(33) ? (size + 1) / 2 : size});
  }
}

}  // namespace

World LargeCluster(const ClusterShape& shape) {
  Dice dice(shape.seed);
  World world;
  for (int i = 0; i < shape.nodes; ++i) {
    world.nodes.push_back(SharedNode(absl::StrFormat("node-%05d", i), kCards, kLargeCardMib));
    FillNode(dice, shape.full, world);
  }
  for (int i = 1; shape.budgets && i <= kBudgets; ++i)
    world.budgets.push_back(BudgetFor(absl::StrCat("service-", i), dice.Between(0, 2)));
  if (shape.gangs) FormGangs(dice, world);
  return world;
}

PodBuilder TypicalPending(Dice& dice, int32_t priority) {
  const int64_t mib = TypicalSize(dice);
  return PodBuilder("pending", priority)
      .Cpus(dice.OneOf({1, 4, 8}))
      .Wanting(mib, mib == kLargeCardMib ? 100 : 0, dice.OneOf({1, 1, 1, 2, 4}));
}

}  // namespace cardroom::testing
