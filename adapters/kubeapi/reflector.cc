#include "adapters/kubeapi/reflector.h"

#include <mutex>
#include <optional>
#include <thread>

#include "absl/random/random.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "adapters/kubeapi/json.h"
#include "adapters/kubeapi/waiting.h"
#include "adapters/kubeapi/watch.h"

namespace cardroom::kubeapi {
namespace {

// A server that asks for more than this is asked again anyway.
constexpr absl::Duration kLongestRetryAfter = absl::Minutes(1);

// The API server sends a bookmark from 2 s before a watch's end, and looks for such watches every second.
constexpr absl::Duration kCatchUpPeriod = absl::Seconds(2);

bool Reached(const std::string& version, const std::string& goal) {
  uint64_t at = 0;
  uint64_t wanted = 0;
  return absl::SimpleAtoi(version, &at) && absl::SimpleAtoi(goal, &wanted) && at >= wanted;
}

// Whether watching on from the same resource version is hopeless.
bool NeedsList(const absl::Status& status) {
  return absl::IsOutOfRange(status) || absl::IsNotFound(status) || absl::IsDataLoss(status) ||
         absl::IsInvalidArgument(status) || absl::IsPermissionDenied(status);
}

}  // namespace

absl::Duration ReflectorState::Age() const {
  return synced ? absl::FromChrono(Clock::now() - current_at) : absl::InfiniteDuration();
}

class Reflector::Loop {
 public:
  Loop(Client& client, Source source, Sink& sink, ReflectorOptions options)
      : client_(client),
        source_(std::move(source)),
        sink_(sink),
        options_(options),
        resource_(source_.At(source_.versions.empty() ? "" : source_.versions.front())),
        thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  ReflectorState State() const {
    const std::lock_guard lock(mutex_);
    return state_;
  }

  void CatchUp() {
    const std::lock_guard lock(mutex_);
    wanted_at_ = Clock::now();
    step_.request_stop();
  }

 private:
  void Run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::stop_source step;
      const std::stop_callback forward(stop, [&] { step.request_stop(); });
      const bool behind = BeginStep(step);
      const absl::Status status = !position_ ? ListOnce(stop)
                                  : behind   ? CatchUpOnce(*position_, stop)
                                             : WatchOnce(step.get_token());
      if (step.stop_requested()) continue;
      if (absl::IsCancelled(status)) return;
      if (!status.ok()) Report(status);
      Sleep(Pause(status), step.get_token());
    }
  }

  // Returns whether it must catch up.
  bool BeginStep(const std::stop_source& step) {
    const std::lock_guard lock(mutex_);
    step_ = step;
    return state_.complete_at < wanted_at_;
  }

  absl::Status CatchUpOnce(Listed& position, const std::stop_token& stop) {
    const Clock::time_point began = Clock::now();
    const absl::StatusOr<std::string> body =
        client_.Get(WithQuery(source_.Path(position.resource.version), "limit", "1"), {.stop = stop});
    simdjson::dom::parser parser = NewObjectParser();
    const MaybeElement metadata = parser.parse(body.value_or("{}"))["metadata"];
    const std::string goal = Text(metadata["resourceVersion"]);
    int64_t more = 0;
    const bool large =
        metadata["remainingItemCount"].get(more) == simdjson::SUCCESS && more >= options_.list.page_size;
    if (large && !Reached(position.resource_version, goal)) {
      std::stop_source done;
      const std::stop_callback forward(stop, [&] { done.request_stop(); });
      const WatchOptions watch{.period = kCatchUpPeriod,
                               .silence_limit = kCatchUpPeriod + options_.silence_grace,
                               .stop = done.get_token(),
                               .on_progress = [&] {
                                 if (Reached(position.resource_version, goal)) done.request_stop();
                               }};
      Watch(client_, source_, sink_, watch, position).IgnoreError();
    }
    if (!large || !Reached(position.resource_version, goal)) {
      position_.reset();
      return ListOnce(stop);
    }
    MarkComplete(Presence::kServed, began);
    return absl::OkStatus();
  }

  absl::Status ListOnce(const std::stop_token& stop) {
    // A list shows the moment of its first page.
    const Clock::time_point began = Clock::now();
    absl::StatusOr<Listed> listed = List(client_, source_, sink_, options_.list, stop);
    if (listed.ok()) {
      position_ = *std::move(listed);
      resource_ = position_->resource;
      if (source_.optional) sink_.OnAccess(resource_, /*forbidden=*/false);
      MarkComplete(Presence::kServed, began);
      return absl::OkStatus();
    }

    const Presence before = State().presence;
    const bool absent = absl::IsNotFound(listed.status());
    const bool never_readable = absl::IsPermissionDenied(listed.status()) && before != Presence::kServed;
    if (!source_.optional || !(absent || never_readable)) return listed.status();
    const Presence presence = absent ? Presence::kAbsent : Presence::kForbidden;
    sink_.OnAccess(resource_, /*forbidden=*/!absent);
    if (presence != before || !State().last_error.ok()) DeliverEmptyList();
    if (presence != before && presence == Presence::kForbidden) sink_.OnError(resource_, listed.status());
    MarkComplete(presence, began);
    failures_ = 0;
    return absl::OkStatus();
  }

  void DeliverEmptyList() {
    sink_.OnListBegin(resource_);
    sink_.OnListEnd(resource_);
    sink_.OnBatchEnd(resource_);
  }

  absl::Status WatchOnce(const std::stop_token& stop) {
    const absl::Duration asked = State().last_error.ok() ? options_.watch_period : options_.recovery_period;
    const absl::Duration period = std::max(absl::Ceil(asked, absl::Seconds(1)), absl::Seconds(1));
    bool progressed = false;
    const WatchOptions watch{
        .period = period, .silence_limit = period + options_.silence_grace, .stop = stop, .on_progress = [&] {
          progressed = true;
          MarkCurrent(Presence::kServed, Clock::now());
        }};
    const Clock::time_point half_time = After(period / 2);
    const Clock::time_point due = After(period);
    absl::Status status = Watch(client_, source_, sink_, watch, *position_);
    if (NeedsList(status)) position_.reset();
    if (progressed && position_) failures_ = 0;
    if (!status.ok() || (progressed && Clock::now() < half_time)) return status;
    // A server that is shutting down ends every watch at once, which proves nothing.
    if (Clock::now() < half_time) {
      return absl::UnavailableError(
          absl::StrCat("the API server ended the watch of ", resource_.Name(), " early"));
    }
    // An end that we read late says nothing about the time since it was due.
    MarkCurrent(Presence::kServed, std::min(Clock::now(), due));
    failures_ = 0;
    return status;
  }

  // Only a watch that works resets the back-off, so that lists never follow each other quickly.
  absl::Duration Pause(const absl::Status& status) {
    if (status.ok()) return position_ ? absl::ZeroDuration() : Jittered(options_.absent_poll);
    const absl::Duration backoff = options_.min_backoff * (int64_t{1} << std::min(failures_++, 30));
    const absl::Duration asked =
        std::min(RetryAfter(status).value_or(absl::ZeroDuration()), kLongestRetryAfter);
    return std::max(asked, Jittered(std::min(backoff, options_.max_backoff)));
  }

  absl::Duration Jittered(absl::Duration longest) { return longest * absl::Uniform(random_, 0.5, 1.0); }

  void MarkCurrent(Presence presence, Clock::time_point at) {
    const std::lock_guard lock(mutex_);
    state_ = {.synced = true,
              .presence = presence,
              .current_at = std::max(at, state_.current_at),
              .complete_at = state_.complete_at};
  }

  void MarkComplete(Presence presence, Clock::time_point at) {
    MarkCurrent(presence, at);
    const std::lock_guard lock(mutex_);
    state_.complete_at = at;
  }

  void Report(const absl::Status& error) {
    {
      const std::lock_guard lock(mutex_);
      state_.last_error = error;
    }
    sink_.OnError(resource_, error);
  }

  Client& client_;
  const Source source_;
  Sink& sink_;
  const ReflectorOptions options_;

  // Used by the thread alone.
  Resource resource_;
  std::optional<Listed> position_;  // Nothing: a list is needed.
  int failures_ = 0;
  absl::InsecureBitGen random_;

  mutable std::mutex mutex_;
  // Guarded by mutex_.
  ReflectorState state_;
  Clock::time_point wanted_at_;  // Of the latest CatchUp.
  std::stop_source step_;        // Ends the present watch or pause.

  std::jthread thread_;  // Last, so that it stops before the rest is destroyed.
};

Reflector::Reflector(Client& client, Source source, Sink& sink, ReflectorOptions options)
    : loop_(std::make_unique<Loop>(client, std::move(source), sink, options)) {}

Reflector::~Reflector() = default;

ReflectorState Reflector::State() const { return loop_->State(); }

void Reflector::CatchUp() { loop_->CatchUp(); }

}  // namespace cardroom::kubeapi
