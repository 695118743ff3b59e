#include "server/engine/starvation.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/plan/reasons.h"
#include "server/engine/restrictions.h"
#include "server/journal/log.h"

namespace cardroom::server {
namespace {

// Room is not kept for a pod whose scheduler is not known to ask this server: it might never be taken.
bool WillBeScheduled(const State& state, const Pod& pod) {
  const TrackedPod* tracked = state.FindTracked(pod.uid);
  const auto is_its_own = [&](const Keep& keep) { return !keep.over && keep.pod->uid == pod.uid; };
  return pod.by_volcano || (tracked != nullptr && !tracked->adopted) ||
         state.schedulers.contains(pod.pending->scheduler_name) ||
         (state.view()->kept != nullptr && std::ranges::any_of(state.view()->kept->keeps, is_its_own));
}

// Nothing unless the keep has begun or run out since `before`, which may be null.
std::optional<Notice> NewsOf(const Keep& keep, const KeptRoom* before) {
  const Keep* known = nullptr;
  for (size_t i = 0; before != nullptr && i < before->keeps.size(); ++i) {
    const Keep& other = before->keeps[i];
    if (other.since == keep.since && other.pod->uid == keep.pod->uid) known = &other;
  }
  if (known != nullptr) {
    if (known->over || !keep.over) return std::nullopt;
    return Notice{keep.pod, "RoomNoLongerKept",
                  absl::StrCat("room is no longer kept for job ", keep.job(), ", which has not started in ",
                               absl::FormatDuration(absl::Trunc(keep.until - keep.since, absl::Seconds(1))))};
  }
  std::set<std::string> nodes;
  for (const KeptNode& node : keep.nodes) nodes.insert(node.name);
  return Notice{
      keep.pod, "RoomKept",
      absl::StrCat("room on ", SomeOf(nodes), " is kept for job ", keep.job(), " as pods end, until ",
                   absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", keep.until, absl::UTCTimeZone()),
                   " at most, since younger pods have started while it waited")};
}

}  // namespace

void Starvation::Review(const std::stop_token& stop) {
  ViewPtr before;
  {
    const StateLock state(engine_.guarded());
    before = state->view();
    keeper_.Begin(state->cluster(), state->now);
  }
  const bool by_schedulers = engine_.watched() != nullptr && !engine_.dry_run();
  keeper_.Look([&](const PodPtr& pod) -> std::optional<Request> {
    const StateLock state(engine_.guarded());
    if (stop.stop_requested() || (by_schedulers && !WillBeScheduled(*state, *pod))) return std::nullopt;
    const TrackedPod* tracked = state->FindTracked(pod->uid);
    const bool by_scheduler = tracked != nullptr && tracked->question.by_scheduler;
    Request request = Restrict(*state, {.pod = pod, .by_scheduler = by_scheduler}).request;
    request.queued_victims_only = request.queue.has_value();
    if (request.queue && !request.refusal) RuleOutLockedNodes(engine_.converter(), request);
    return request;
  });
  const std::shared_ptr<const KeptRoom> room = keeper_.room();
  if (room == before->kept || stop.stop_requested()) return;

  std::vector<Notice> news;
  for (size_t i = 0; room != nullptr && i < room->keeps.size(); ++i) {
    if (std::optional<Notice> notice = NewsOf(room->keeps[i], before->kept.get()))
      news.push_back(*std::move(notice));
  }
  {
    const ChangeLock state(engine_.guarded());
    state->cluster().SetKept(room);
    for (const Notice& notice : news) state->notices[notice.pod->uid] = notice;
  }
  if (engine_.watched() == nullptr) return;
  for (const Notice& notice : news) Log(Severity::kInfo, notice.message);
}

void Starvation::ReviewIfDue() {
  const absl::Time now = engine_.guarded().Now();
  const auto is_due = [&] { return absl::ToUnixMicros(now) >= due_micros_; };
  if (!is_due()) return;
  const auto frozen = engine_.guarded().Freeze();
  if (!is_due()) return;
  Review();
  due_micros_ = absl::ToUnixMicros(now + absl::Seconds(1));
}

}  // namespace cardroom::server
