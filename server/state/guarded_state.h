// the state, the lock that guards them, and the clock.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>

#include "server/config/config.h"
#include "server/journal/journal.h"
#include "server/journal/observer.h"
#include "server/state/state.h"

namespace cardroom::server {

using Clock = std::function<absl::Time()>;

// Thread-safe. Nothing slow happens under the lock: no I/O, and no search.
class GuardedState {
 public:
  // the state, for as long as this object lives. Its end publishes what has changed.
  class Access {
   public:
    Access(const Access&) = delete;
    ~Access();

    State& operator*() const { return guarded_.state_; }
    State* operator->() const { return &guarded_.state_; }

   private:
    friend class GuardedState;
    Access(GuardedState& guarded, std::unique_lock<std::recursive_mutex> turn);

    GuardedState& guarded_;
    std::unique_lock<std::recursive_mutex> turn_;
    std::unique_lock<std::mutex> lock_;
  };

  // `observer` may be null.
  GuardedState(const Config& config, Clock clock, Observer* observer);

  // For reading the cluster, and for changing what is remembered beside it.
  Access Lock() { return {*this, {}}; }
  // For changing the cluster. Never call it while holding an Access.
  Access LockToChange() { return {*this, Freeze()}; }
  // Keeps other threads from changing the cluster, while they can still ask about it. A search whose plan
  // keeps being overtaken runs under this.
  std::unique_lock<std::recursive_mutex> Freeze() { return std::unique_lock(turn_); }

  // Returns once the view has changed or there is something to write since `seen`, which it updates, or
  // after `timeout`. False if a stop was requested.
  bool AwaitChange(int64_t& seen, absl::Duration timeout, const std::stop_token& stop);
  // Ends every AwaitChange.
  void Signal();

  absl::Time Now() const { return clock_(); }
  const Journal& journal() const { return journal_; }

 private:
  const Clock clock_;
  Observer* const observer_;
  Journal journal_;

  std::recursive_mutex turn_;  // Taken before `mutex_`.
  std::mutex mutex_;
  State state_;
  int64_t view_version_ = -1;

  std::mutex signal_mutex_;
  std::condition_variable_any signalled_;
  int64_t signals_ = 0;
};

// Sleeps. False if a stop was requested.
bool Pause(absl::Duration time, const std::stop_token& stop);

}  // namespace cardroom::server
