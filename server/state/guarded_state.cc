#include "server/state/guarded_state.h"

#include <utility>

namespace cardroom::server {

GuardedState::GuardedState(const Config& config, Clock clock, Observer* observer)
    : clock_(std::move(clock)),
      observer_(observer),
      mutex_([observer](absl::Duration time) {
        if (observer != nullptr) observer->OnLockHeld(time);
      }),
      state_(config, mutex_) {}

WritableState& GuardedState::Acquire() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  mutex_.lock();
  state_.now = Now();
  state_.cap.Update(state_.cluster(), state_.now);
  return state_;
}

void GuardedState::Release(std::unique_lock<std::recursive_mutex> changing) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const int64_t version = state_.view()->version;
  const bool changed =
      std::exchange(view_version_, version) != version || !state_.events.empty() || state_.news;
  state_.news = false;
  std::vector<EventPtr> events;
  for (Event& event : std::exchange(state_.events, {})) {
    event.time = state_.now;
    events.push_back(journal_.Add(std::move(event)));
  }
  mutex_.unlock();
  changing = {};
  if (changed) {
    const MutexLock lock(signal_mutex_);
    ++signals_;
    signalled_.notify_all();
  }
  for (const EventPtr& event : events) {
    Log(*event);
    if (observer_ != nullptr) observer_->OnEvent(*event);
  }
}

StateLock::StateLock(GuardedState& guarded) : guarded_(guarded) {
  if (guarded.NextDeadline() <= guarded.Now()) const ChangeLock publish(guarded);
  state_ = &guarded.Acquire();
}

ChangeLock::ChangeLock(GuardedState& guarded)
    : guarded_(guarded), changing_(guarded.changing_), state_(guarded.Acquire()) {
  state_.Publish();
}

ChangeLock::~ChangeLock() {
  state_.Publish();
  guarded_.deadline_micros_ = absl::ToUnixMicros(state_.cluster().NextDeadline());
  guarded_.Release(std::move(changing_));
}

ViewPtr GuardedState::view() { return StateLock(*this)->view(); }
PodPtr GuardedState::FindPod(std::string_view uid) { return StateLock(*this)->store().FindPodByUid(uid); }
ReservationPtr GuardedState::FindReservation(std::string_view pod_uid) {
  return StateLock(*this)->ledger().FindByPod(pod_uid);
}
void GuardedState::Report(Event event) { StateLock(*this)->events.push_back(std::move(event)); }

Cluster GuardedState::CopyCluster() {
  const auto frozen = Freeze();  // So the cluster can be read without the lock.
  const Cluster& cluster = StateLock(*this)->cluster();
  return cluster;
}

bool GuardedState::AwaitChange(int64_t& seen, absl::Duration timeout, const std::stop_token& stop) {
  const MutexLock lock(signal_mutex_);
  signalled_.wait_for(signal_mutex_, stop, absl::ToChronoNanoseconds(timeout),
                      [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(signal_mutex_) { return signals_ != seen; });
  seen = signals_;
  return !stop.stop_requested();
}

}  // namespace cardroom::server
