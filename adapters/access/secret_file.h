// Reads files of the kind that a mounted Secret holds, and follows them as they change.
#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace cardroom::access {

// InvalidArgument names the file, and says why it cannot be read.
absl::StatusOr<std::string> ReadSecretFile(const std::string& path);

// A value that comes from such files. Thread-safe.
template <typename Value>
class Reloaded {
 public:
  // Hears once of each change: OK if it was taken up, else why the old value stays.
  using Listener = std::function<void(const absl::Status&)>;

  virtual ~Reloaded() = default;

  // The last good value. It reads the files at most once a second, by path and whatever their times, so it
  // follows the links that Kubernetes swaps in a mounted Secret.
  Value Current() {
    std::unique_lock lock(mutex_);
    if (std::chrono::steady_clock::now() - read_at_ < std::chrono::seconds(1)) return value_;
    const Value before = value_;
    const absl::Status status = Load();
    const bool news = std::exchange(problem_, status) != status || value_ != before;
    Value current = value_;
    lock.unlock();
    if (news && listener_) listener_(status);
    return current;
  }

 protected:
  explicit Reloaded(Listener listener) : listener_(std::move(listener)) {}

  absl::Status Load() {
    read_at_ = std::chrono::steady_clock::now();
    const absl::StatusOr<Value> read = Read(value_);
    if (read.ok()) value_ = *read;
    return read.status();
  }

 private:
  virtual absl::StatusOr<Value> Read(const Value& old) const = 0;

  const Listener listener_;

  std::mutex mutex_;  // Guards the rest.
  Value value_{};
  absl::Status problem_;
  std::chrono::steady_clock::time_point read_at_;
};

}  // namespace cardroom::access
