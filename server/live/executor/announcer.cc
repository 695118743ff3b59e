#include "server/live/executor/announcer.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "server/journal/log.h"
#include "server/live/executor/why_evicted.h"

namespace cardroom::server {
namespace {

constexpr int kAnnouncers = 2;
constexpr int kMostPosts = 8;  // Of one event. They take about 11 s.
// A controller's event is posted once it has lost no pod for the first time, or after the second.
constexpr std::chrono::milliseconds kBatchQuiet(1000);
constexpr std::chrono::seconds kLongestBatch(10);

// A tenant writes these fields, and nothing checks their length.
bool HasController(const Pod& pod) {
  const auto plausible = [](const std::string* text) { return !text->empty() && text->size() <= 512; };
  return std::ranges::all_of(
      std::array{&pod.owner, &pod.controller.api_version, &pod.controller.kind, &pod.controller.name},
      plausible);
}

}  // namespace

void Announcer::Start() { queue_.Start(kAnnouncers); }

void Announcer::Tell(const Event& eviction) {
  if (!eviction.victim) return;
  const Pod& pod = *eviction.victim->pod;
  const MutexLock lock(mutex_);
  ++unposted_;
  queue_.Add([this, eviction, victim = eviction.victim->pod] {
    Post(EventOn(*victim, "Preempted", WhyEvicted(eviction, settings_), "preempted"));
  });
  if (!HasController(pod)) return;
  const auto [entry, first] = batches_.try_emplace({pod.ns, pod.owner, eviction.pod->uid, eviction.grounds});
  Batch& batch = entry->second;
  batch.evictions.push_back(eviction);
  batch.last = std::chrono::steady_clock::now();
  if (!first) return;
  batch.first = batch.last;
  ++unposted_;
  queue_.Add([this, key = entry->first] { Close(key, /*at_once=*/false); }, absl::FromChrono(kBatchQuiet));
}

void Announcer::Close(const Key& key, bool at_once) {
  std::vector<Event> evictions;
  {
    const MutexLock lock(mutex_);
    const auto batch = batches_.find(key);
    if (batch == batches_.end()) return;
    const auto left = std::min(batch->second.last + kBatchQuiet, batch->second.first + kLongestBatch) -
                      std::chrono::steady_clock::now();
    if (!at_once && left.count() > 0)
      return queue_.Add([this, key] { Close(key, /*at_once=*/false); }, absl::FromChrono(left));
    evictions = std::move(batches_.extract(batch).mapped().evictions);
  }
  const PodPtr pod = evictions.front().victim.value_or(Victim{}).pod;
  KubeEvent event = EventOn(*pod, "PodsPreempted", WhyPodsEvicted(evictions, settings_), "controller");
  event.object = pod->controller;
  event.uid = pod->owner;
  Post(event);
}

// Its name is fixed, so that a second attempt cannot post it twice.
void Announcer::Post(const KubeEvent& event, int failures) {
  const absl::Status status = calls_.PostEvent(event);
  if (IsTransient(status) && !absl::IsCancelled(status) && failures + 1 < kMostPosts)
    return queue_.Add([this, event, failures] { Post(event, failures + 1); }, RetryDelay(failures + 1));
  if (!status.ok() && !absl::IsAlreadyExists(status) && !absl::IsCancelled(status)) {
    Log(Severity::kWarning, absl::StrCat("cannot post the event ", event.reason, " on ", event.object.kind,
                                         " ", event.ns, "/", event.object.name, ": ", status.message()));
  }
  const MutexLock lock(mutex_);
  --unposted_;
  posted_.notify_all();
}

void Announcer::Flush(absl::Duration time) {
  const MutexLock lock(mutex_);
  for (const auto& entry : batches_) queue_.Add([this, key = entry.first] { Close(key, /*at_once=*/true); });
  posted_.wait_for(mutex_, absl::ToChronoNanoseconds(time),
                   [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return unposted_ == 0; });
}

}  // namespace cardroom::server
