// Independent runs of a simulation, on all processors.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/status.h"

namespace cardroom::simulate {

// Called now and then, on the caller's thread.
using OnProgress = std::function<void(int64_t done, int64_t total)>;

// How far one run has come, from 0 to 1.
using RunProgress = std::atomic<double>;

// Calls `run` for 0 to count - 1, from several threads, and returns the error of the first that fails.
absl::Status RunAll(int count, const std::function<absl::Status(int, RunProgress&)>& run,
                    const OnProgress& on_progress);

// One figure, for each seed in turn.
struct Sample {
  std::vector<double> values;

  double Mean() const;
  double Deviation() const;              // The sample's standard deviation; 0 for one value.
  double Percentile(int percent) const;  // Below 100; 0 for no values.
};

}  // namespace cardroom::simulate
