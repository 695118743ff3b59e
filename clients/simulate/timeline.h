// Jobs (jobs.h) that come and go on a cluster which core keeps.
//
// Every 10 s a scheduler goes through the jobs that wait, by priority and then age. A victim takes 30 s to
// exit, takes its whole gang with it, loses its work since its last checkpoint and waits again. Core places
// the pods, with the tight policy, and holds freed room. It is never told how long a job will run.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/simulate/jobs.h"
#include "clients/simulate/runs.h"
#include "core/model/policy.h"

namespace cardroom::simulate {

struct Scenario {
  Traffic traffic;
  int max_machines = 100;  // Each seed draws this many from a larger cluster.
  Settings settings;
  std::optional<Baseline> baseline;  // Without one, core chooses the victims.
  // A job that finds no room tries again after twice the last pause, up to 160 s, unless it is urgent.
  // Otherwise every job tries in every round.
  bool pauses = true;
};

// From a job's arrival to its first start, or to the end of the run.
struct Wait {
  Preemptor job;
  double seconds = 0;
  bool started = false;
};

struct Totals {
  double lost_gpu_hours = 0;      // What victims had run and not saved.
  double finished_gpu_hours = 0;  // Of the jobs that ran to their end.
  double kept_idle_gpu_hours = 0;
  double victims = 0;
  double evicted_cards = 0;
  std::vector<Wait> waits;
};

// kInternal if a node is ever over-committed, or a victim is not allowed.
absl::StatusOr<Totals> RunTimeline(const Workload& workload, const Scenario& scenario, uint64_t seed,
                                   RunProgress& progress);

}  // namespace cardroom::simulate
