// What the engine's benchmarks report.
#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <ctime>

#include "core/plan/planner.h"
#include "test/bench/large_cluster.h"

namespace cardroom::testing {

inline constexpr int32_t kUrgent = 2000;

// Of this thread's CPU time, so that other processes do not count.
class Latencies {
 public:
  template <typename Call>
  auto Time(Call call) {
    const double start = Millis();
    auto result = call();
    millis_.push_back(Millis() - start);
    return result;
  }

  void Report(benchmark::State& state) {
    std::ranges::sort(millis_);
    state.counters["p50_ms"] = millis_[millis_.size() / 2];
    state.counters["p99_ms"] = millis_[millis_.size() * 99 / 100];
  }

 private:
  static double Millis() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
  }

  std::vector<double> millis_;
};

// How good the plans were. The gap is in lost work, where plan and bound agree on the criteria before it.
class Quality {
 public:
  void Add(const Decision& decision) {
    ++count_;
    preempted_ += decision.outcome == Outcome::kPreempt ? 1 : 0;
    victims_ += static_cast<double>(decision.cost.victims);
    work_ += GpuHours(decision.cost.lost_work);
    steps_ += static_cast<double>(decision.steps);
    if (decision.proven_optimal) return;
    ++unproven_;
    const Cost& bound = decision.lower_bound;
    violations_ += static_cast<double>(decision.cost.budget_violations);
    violation_bounds_ += static_cast<double>(bound.budget_violations);
    const bool comparable = decision.has_plan() &&
                            bound.budget_violations == decision.cost.budget_violations &&
                            bound.highest_priority == decision.cost.highest_priority;
    gaps_ += comparable ? 1 - static_cast<double>(bound.lost_work) /
                                  static_cast<double>(std::max<int64_t>(decision.cost.lost_work, 1))
                        : 1;
  }

  void Report(benchmark::State& state) const {
    state.counters["preempt_%"] = 100 * preempted_ / count_;
    state.counters["proven_%"] = 100 * (1 - unproven_ / count_);
    state.counters["gap_%"] = unproven_ > 0 ? 100 * gaps_ / unproven_ : 0;
    state.counters["victims"] = victims_ / count_;
    if (violations_ > 0) {
      state.counters["violations"] = violations_ / unproven_;
      state.counters["violations_bound"] = violation_bounds_ / unproven_;
    }
    state.counters["gpu_hours"] = work_ / count_;
    state.counters["steps"] = steps_ / count_;
  }

 private:
  double count_ = 0;
  double preempted_ = 0;
  double unproven_ = 0;
  double gaps_ = 0;
  double violations_ = 0;
  double violation_bounds_ = 0;
  double victims_ = 0;
  double work_ = 0;
  double steps_ = 0;
};

inline void MeasureDecisions(benchmark::State& state, absl::FunctionRef<Request()> next) {
  Latencies latencies;
  Quality quality;
  for (auto _ : state) {
    state.PauseTiming();
    const Request request = next();
    state.ResumeTiming();
    quality.Add(latencies.Time([&] { return Decide(request); }));
  }
  latencies.Report(state);
  quality.Report(state);
}

inline PodPtr Shared(const Pod& pod) { return std::make_shared<const Pod>(pod); }

}  // namespace cardroom::testing
