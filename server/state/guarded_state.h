// The server's state, the only lock that guards it, and the clock.
//
// A StateLock is for reading the cluster and for changing what is remembered beside it. A ChangeLock is for
// changing the cluster. One thread at a time has that, and it publishes the next view before it ends. Nothing
// slow keeps a StateLock waiting: I/O, searches and logging need no lock, the slow parts of publishing
// release it (Cluster::Unlocked), and so do long loops (State::LetOthersIn).
#pragma once

#include <atomic>
#include <functional>

#include "server/journal/observer.h"
#include "server/state/state.h"

namespace cardroom::server {

using Clock = std::function<absl::Time()>;

// Thread-safe.
class GuardedState {
 public:
  // `observer` may be null.
  GuardedState(const Config& config, Clock clock, Observer* observer);

  // Keeps other threads from changing the cluster, while they can still ask about it. A search whose plan
  // keeps being overtaken runs under this.
  std::unique_lock<std::recursive_mutex> Freeze() CARDROOM_UNLOCKED { return std::unique_lock(changing_); }

  // Each of these takes a lock for one step. Pointers may be null.
  ViewPtr view() CARDROOM_UNLOCKED;
  PodPtr FindPod(std::string_view uid) CARDROOM_UNLOCKED;
  ReservationPtr FindReservation(std::string_view pod_uid) CARDROOM_UNLOCKED;
  void Report(Event event) CARDROOM_UNLOCKED;
  Cluster CopyCluster() CARDROOM_UNLOCKED;

  // Returns once the view has changed or there is something to write since `seen`, which it updates, or
  // after `timeout`. False if a stop was requested.
  bool AwaitChange(int64_t& seen, absl::Duration timeout, const std::stop_token& stop) CARDROOM_UNLOCKED;

  absl::Time Now() const { return clock_(); }
  // When time alone next changes the cluster. The first lock after that publishes it.
  absl::Time NextDeadline() const { return absl::FromUnixMicros(deadline_micros_); }
  const Journal& journal() const { return journal_; }

 private:
  friend class StateLock;
  friend class ChangeLock;

  WritableState& Acquire() ABSL_EXCLUSIVE_LOCK_FUNCTION(state_lock);
  // `changing` is released too, before anything is logged.
  void Release(std::unique_lock<std::recursive_mutex> changing) ABSL_UNLOCK_FUNCTION(state_lock);

  const Clock clock_;
  Observer* const observer_;
  Journal journal_;
  std::atomic<int64_t> deadline_micros_ = std::numeric_limits<int64_t>::max();

  std::recursive_mutex changing_;  // Taken before `mutex_`.
  TimedMutex mutex_;               // What `state_lock` stands for.
  WritableState state_ ABSL_GUARDED_BY(state_lock);
  int64_t view_version_ ABSL_GUARDED_BY(state_lock) = -1;

  Mutex signal_mutex_;
  std::condition_variable_any signalled_;
  int64_t signals_ ABSL_GUARDED_BY(signal_mutex_) = 0;
};

class ABSL_SCOPED_LOCKABLE StateLock {
 public:
  explicit StateLock(GuardedState& guarded) ABSL_EXCLUSIVE_LOCK_FUNCTION(state_lock);
  ~StateLock() ABSL_UNLOCK_FUNCTION() { guarded_.Release({}); }
  StateLock(const StateLock&) = delete;

  State& operator*() const { return *state_; }
  State* operator->() const { return state_; }

 private:
  GuardedState& guarded_;
  State* state_;
};

class ABSL_SCOPED_LOCKABLE ChangeLock {
 public:
  explicit ChangeLock(GuardedState& guarded) ABSL_EXCLUSIVE_LOCK_FUNCTION(state_lock);
  ~ChangeLock() ABSL_UNLOCK_FUNCTION();

  WritableState& operator*() const { return state_; }
  WritableState* operator->() const { return &state_; }

 private:
  GuardedState& guarded_;
  std::unique_lock<std::recursive_mutex> changing_;
  WritableState& state_;
};

}  // namespace cardroom::server
