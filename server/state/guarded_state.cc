#include "server/state/guarded_state.h"

namespace cardroom::server {

State::Access::Access(State& state, std::unique_lock<std::recursive_mutex> turn)
    : state_(state), turn_(std::move(turn)), lock_(state.mutex_) {
  state_.books_.now = state_.Now();
}

State::Access::~Access() {
  Books& books = state_.books_;
  const int64_t version = books.Settle()->version;
  const bool changed =
      std::exchange(state_.view_version_, version) != version || !books.events.empty() || books.news;
  books.news = false;
  std::vector<EventPtr> events;
  for (Event& event : books.events) {
    event.time = books.now;
    events.push_back(state_.journal_.Add(std::move(event)));
  }
  books.events.clear();
  lock_.unlock();
  turn_ = {};
  if (changed) state_.Signal();
  for (const EventPtr& event : events) {
    Log(*event);
    if (state_.observer_ != nullptr) state_.observer_->OnEvent(*event);
  }
}

State::State(const Config& config, Clock clock, Observer* observer)
    : clock_(std::move(clock)),
      observer_(observer),
      books_{.cluster = Cluster(config.settings),
             .backoff = Backoff(config.backoff, config.max_backoff),
             .cap = EvictionCap(config.max_evictions_per_minute),
             .rests = Rests(config.rest_time),
             .mode = config.mode} {}

bool State::AwaitChange(int64_t& seen, absl::Duration timeout, const std::stop_token& stop) {
  std::unique_lock lock(signal_mutex_);
  signalled_.wait_for(lock, stop, absl::ToChronoNanoseconds(timeout), [&] { return signals_ != seen; });
  seen = signals_;
  return !stop.stop_requested();
}

void State::Signal() {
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
