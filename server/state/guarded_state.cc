#include "server/state/guarded_state.h"

namespace cardroom::server {

GuardedState::Access::Access(GuardedState& guarded, std::unique_lock<std::recursive_mutex> turn)
    : guarded_(guarded), turn_(std::move(turn)), lock_(guarded.mutex_) {
  guarded_.state_.now = guarded_.Now();
}

GuardedState::Access::~Access() {
  State& state = guarded_.state_;
  const int64_t version = state.Settle()->version;
  const bool changed =
      std::exchange(guarded_.view_version_, version) != version || !state.events.empty() || state.news;
  state.news = false;
  std::vector<EventPtr> events;
  for (Event& event : state.events) {
    event.time = state.now;
    events.push_back(guarded_.journal_.Add(std::move(event)));
  }
  state.events.clear();
  lock_.unlock();
  turn_ = {};
  if (changed) guarded_.Signal();
  for (const EventPtr& event : events) {
    Log(*event);
    if (guarded_.observer_ != nullptr) guarded_.observer_->OnEvent(*event);
  }
}

GuardedState::GuardedState(const Config& config, Clock clock, Observer* observer)
    : clock_(std::move(clock)),
      observer_(observer),
      state_{.cluster = Cluster(config.settings),
             .backoff = Backoff(config.backoff, config.max_backoff),
             .cap = EvictionCap(config.max_evictions_per_minute),
             .rests = Rests(config.rest_time),
             .mode = config.mode} {}

bool GuardedState::AwaitChange(int64_t& seen, absl::Duration timeout, const std::stop_token& stop) {
  std::unique_lock lock(signal_mutex_);
  signalled_.wait_for(lock, stop, absl::ToChronoNanoseconds(timeout), [&] { return signals_ != seen; });
  seen = signals_;
  return !stop.stop_requested();
}

void GuardedState::Signal() {
  const std::lock_guard lock(signal_mutex_);
  ++signals_;
  signalled_.notify_all();
}

bool Pause(absl::Duration time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, absl::ToChronoNanoseconds(time), [] { return false; });
  return !stop.stop_requested();
}

}  // namespace cardroom::server
