#include "clients/simulate/dice.h"
#include "clients/simulate/workload.h"

namespace cardroom::simulate {
namespace {

enum Model : uint8_t { kTraining, kInference, kOld };

constexpr int64_t kGiB = 1024;

Task Draw(Dice& dice) {
  const auto sized = [&](int cards, int share, const std::vector<int>& cpus) {
    const int64_t count = int64_t{dice.OneOf(cpus)} * std::max(cards, 1);
    return Task{count * 1000, count * dice.OneOf<int>({2, 4, 4, 6}) * kGiB, cards, share};
  };
  const size_t kind = dice.Below(100);
  if (kind < 12) return sized(0, 0, {4, 8, 16, 24});
  if (kind < 32) return sized(1, dice.OneOf<int>({100, 200, 250, 300}), {1, 2, 4});
  if (kind < 66) {
    Task task = sized(1, dice.OneOf<int>({350, 400, 450, 500, 600, 700, 750}), {2, 4, 6, 12});
    if (dice.Percent(20)) task.models = uint64_t{1} << kInference;
    return task;
  }
  if (kind < 96) return sized(1, kWholeCard, {4, 8, 12, 12, 20});
  return sized(dice.OneOf<int>({2, 2, 4, 8}), kWholeCard, {6, 8, 10});
}

}  // namespace

int64_t CapacityOf(const std::vector<Machine>& machines) {
  int64_t cards = 0;
  for (const Machine& machine : machines) cards += machine.cards;
  return cards * kWholeCard;
}

Workload GeneratedWorkload() {
  constexpr int kTasks = 1500;
  Workload workload;
  const auto add = [&](int count, const Machine& machine) {
    workload.machines.insert(workload.machines.end(), count, machine);
  };
  add(100, {96'000, 512 * kGiB, 8, kTraining});
  add(70, {96'000, 384 * kGiB, 4, kInference});
  add(30, {16'000, 128 * kGiB, 2, kOld});
  Dice dice(1);
  for (int i = 0; i < kTasks; ++i) workload.tasks.push_back(Draw(dice));
  return workload;
}

}  // namespace cardroom::simulate
