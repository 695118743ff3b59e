// The simulator's own account of free room. It shares no code with core, and so checks every placement.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "clients/simulate/workload.h"
#include "core/view/node_state.h"

namespace cardroom::simulate {

struct Spot {
  int machine = 0;
  CardMask cards = 0;
};

// What is free on one machine.
struct Vacancy {
  explicit Vacancy(const Machine& machine)
      : cpu_millis(machine.cpu_millis),
        memory_mib(machine.memory_mib),
        model(machine.model),
        cards(machine.cards, kWholeCard) {}

  bool CpuAndMemoryFit(const Task& task) const {
    return task.cpu_millis <= cpu_millis && task.memory_mib <= memory_mib &&
           (task.models >> model & 1) != 0 && pods < kMaxPodsPerNode;
  }
  CardMask CardsFor(const Task& task) const {
    CardMask passing = 0;
    for (size_t card = 0; card < cards.size(); ++card) passing |= CardMask{cards[card] >= task.share} << card;
    return passing;
  }
  bool Fits(const Task& task) const {
    return CpuAndMemoryFit(task) && std::popcount(CardsFor(task)) >= task.cards;
  }
  bool FitsOn(const Task& task, CardMask chosen) const {
    return CpuAndMemoryFit(task) && std::popcount(chosen) == task.cards && (chosen & ~CardsFor(task)) == 0;
  }

  // The fullest cards that hold the task, which must fit.
  CardMask Tightest(const Task& task) const {
    CardMask chosen = 0;
    for (int i = 0; i < task.cards; ++i) {
      int best = -1;
      ForEachBit(CardsFor(task) & ~chosen,
                 [&](int card) { best = best < 0 || cards[card] < cards[best] ? card : best; });
      chosen |= CardBit(best);
    }
    return chosen;
  }

  // `sign` -1 gives the room back.
  void Take(const Task& task, CardMask chosen, int sign = 1) {
    cpu_millis -= sign * task.cpu_millis;
    memory_mib -= sign * task.memory_mib;
    ForEachBit(chosen, [&](int card) { cards[card] -= sign * task.share; });
    pods += sign;
    ++changes;
  }

  int64_t cpu_millis;
  int64_t memory_mib;
  int model;
  int pods = 0;
  int changes = 0;
  absl::InlinedVector<int, 8> cards;
};

using Vacancies = std::vector<Vacancy>;  // By machine.

}  // namespace cardroom::simulate
