#include "adapters/memory/trimmer.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <fstream>
#include <mutex>

namespace cardroom::memory {
namespace {

constexpr auto kPeriod = std::chrono::milliseconds(50);
constexpr size_t kGrowthBytes = size_t{64} << 20;

}  // namespace

size_t ResidentBytes() {
  size_t mapped = 0;
  size_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * static_cast<size_t>(getpagesize());
}

std::jthread StartTrimmer() {
  return std::jthread([](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never_notified;
    size_t lowest = ResidentBytes();  // Since the last trim.
    while (!never_notified.wait_for(lock, stop, kPeriod, [&] { return stop.stop_requested(); })) {
      const size_t now = ResidentBytes();
      lowest = std::min(lowest, now);
      if (now - lowest < kGrowthBytes) continue;
      malloc_trim(0);
      lowest = ResidentBytes();
    }
  });
}

}  // namespace cardroom::memory
