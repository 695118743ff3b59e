// Gives tasks the arrival times, priorities, lifetimes and gangs that a pod list lacks.
#pragma once

#include <vector>

#include "clients/simulate/dice.h"
#include "clients/simulate/victims.h"

namespace cardroom::simulate {

inline constexpr int32_t kUrgentPriority = 1000;

struct Job : Preemptor {
  int64_t arrival_seconds = 0;
  int64_t lifetime_seconds = 0;
};

struct Traffic {
  int hours = 24;
  int load_percent = 100;  // What the jobs would keep busy, of all GPUs, if none waited or was evicted.
  int gang_percent = 10;   // Of the jobs that take whole cards.
};

// By arrival, which is a Poisson process. Half have the priority 10, 35% have 100, and 15% are urgent.
// Lifetimes are log-normal, with a median of one hour and a sigma of 1. A gang has 2, 4 or 8 like members. A
// job that would not fit the empty machines is left out.
absl::StatusOr<std::vector<Job>> DrawJobs(const std::vector<Machine>& machines,
                                          const std::vector<Task>& tasks, const Traffic& traffic, Dice& dice);

}  // namespace cardroom::simulate
