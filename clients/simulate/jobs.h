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

// All have the same mean, of 99 minutes.
enum class Lifetimes : uint8_t {
  kLogNormal,    // With a median of one hour and a sigma of 1.
  kExponential,  // A job's age says nothing of how long it has left.
  kHeavyTailed,  // Log-normal with a sigma of 2: most take minutes, and a few days.
  kFixed,
};

struct Traffic {
  int hours = 24;
  int load_percent = 100;  // What the jobs would keep busy, of all GPUs, if none waited or was evicted.
  int gang_percent = 10;   // Of the jobs that take whole cards.
  Lifetimes lifetimes = Lifetimes::kLogNormal;
  int checkpoint_minutes = 0;  // How often every job saves its work; 0 for never.
  bool one_priority = false;   // So nobody is evicted.
};

// By arrival, which is a Poisson process. Half have the priority 10, 35% have 100, and 15% are urgent.
// A gang has 2, 4 or 8 like members. A
// job that would not fit the empty machines is left out.
absl::StatusOr<std::vector<Job>> DrawJobs(const std::vector<Machine>& machines,
                                          const std::vector<Task>& tasks, const Traffic& traffic, Dice& dice);

}  // namespace cardroom::simulate
