#include "server/engine/decision_cache.h"

#include <algorithm>

#include "core/plan/planner.h"

namespace cardroom::server {
namespace {

constexpr absl::Duration kLifetime = absl::Seconds(10);
constexpr size_t kEntriesPerSubject = 4;  // One question may take a few searches.

// A pod that is sent is converted anew each time, so its PendingSpec is another object.
bool SamePod(const PodPtr& a, const PodPtr& b) {
  if (a == b) return true;
  Pod like_a = *b;
  like_a.pending = a->pending;
  return *a == like_a && *a->pending == *b->pending;
}

bool SameMember(const Member& a, const Member& b) {
  return SamePod(a.pod, b.pod) && SameNodes(a.only_nodes, b.only_nodes) && a.ruled_out == b.ruled_out;
}

// Compares the pods, and what a caller may set. The rest follows from the view.
bool SameRequest(const Request& a, const Request& b) {
  return a.reach == b.reach && a.kept == b.kept && a.no_eviction == b.no_eviction && a.spared == b.spared &&
         a.required_victims == b.required_victims && a.allowed_victims == b.allowed_victims &&
         a.any_priority == b.any_priority && a.queued_victims_only == b.queued_victims_only &&
         a.rules.max_victims == b.rules.max_victims && a.supposed == b.supposed &&
         a.takes_over == b.takes_over && a.needs == b.needs && a.shown == b.shown &&
         a.may_start_in_part == b.may_start_in_part && std::ranges::equal(a.members, b.members, SameMember);
}

}  // namespace

DecisionPtr DecisionCache::Decide(const Request& request) {
  if (request.refusal) return std::make_shared<const Decision>(*request.refusal);
  const std::string subject = SubjectOf(request);
  const auto outdated = [&](const Entry& entry) {
    return entry.version != request.view->version || entry.until <= request.now;
  };
  {
    const MutexLock lock(mutex_);
    for (const Entry& entry : entries_[subject]) {
      if (!outdated(entry) && SameRequest(entry.request, request)) return entry.decision;
    }
  }
  ++searches_;
  const DecisionPtr decision = std::make_shared<const Decision>(cardroom::Decide(request));
  if (request.abandoned && request.abandoned()) return decision;
  Entry entry{request.view->version, request, decision,
              std::min(request.now + kLifetime, decision->retry_at)};
  entry.request.view = nullptr;
  entry.request.abandoned = nullptr;

  const MutexLock lock(mutex_);
  std::vector<Entry>& entries = entries_[subject];
  std::erase_if(entries, outdated);
  if (entries.size() == kEntriesPerSubject) entries.erase(entries.begin());
  entries.push_back(std::move(entry));
  return decision;
}

void DecisionCache::Prune(absl::Time now) {
  const MutexLock lock(mutex_);
  absl::erase_if(entries_, [&](const auto& subject) {
    return std::ranges::all_of(subject.second, [&](const Entry& entry) { return entry.until <= now; });
  });
}

}  // namespace cardroom::server
