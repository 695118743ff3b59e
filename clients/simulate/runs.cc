#include "clients/simulate/runs.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <future>
#include <numeric>
#include <thread>

namespace cardroom::simulate {

absl::Status RunAll(int count, const std::function<absl::Status(int, RunProgress&)>& run,
                    const OnProgress& on_progress) {
  constexpr int64_t kTicksPerRun = 1000;
  std::vector<absl::Status> results(count);
  std::vector<RunProgress> progress(count);
  std::atomic<int> next = 0;
  const auto work = [&] {
    for (int i = next++; i < count; i = next++) {
      results[i] = run(i, progress[i]);
      progress[i] = 1;
      if (!results[i].ok()) next = count;
    }
  };
  std::vector<std::future<void>> workers(
      std::min<size_t>(std::max(std::thread::hardware_concurrency(), 1U), count));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (std::future<void>& worker : workers) {
    while (on_progress && worker.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
      const double done = std::accumulate(progress.begin(), progress.end(), 0.0);
      on_progress(static_cast<int64_t>(done * kTicksPerRun), count * kTicksPerRun);
    }
    worker.get();
  }
  const auto failed = std::ranges::find(results, false, &absl::Status::ok);
  return failed == results.end() ? absl::OkStatus() : *failed;
}

double Sample::Mean() const {
  return values.empty()
             ? 0
             : std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double Sample::Percentile(int percent) const {
  std::vector<double> sorted = values;
  std::ranges::sort(sorted);
  return sorted.empty() ? 0 : sorted[sorted.size() * percent / 100];
}

double Sample::Deviation() const {
  if (values.size() < 2) return 0;
  const double mean = Mean();
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / static_cast<double>(values.size() - 1));
}

}  // namespace cardroom::simulate
