#include "server/volcano/declined_plans.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/engine/restrictions.h"

namespace cardroom::server {
namespace {

constexpr int kSetbacksBeforeLearning = 3;
constexpr absl::Duration kRemembered = absl::Minutes(1);

template <typename Set>
void AddCurrent(const std::map<std::string, absl::Time>& entries, absl::Time now, Set& names) {
  for (const auto& [name, until] : entries) {
    if (until > now) names.insert(name);
  }
}

}  // namespace

const Lessons::Lesson* Lessons::Find(const std::string& uid) const {
  const auto found = lessons_.find(uid);
  return found == lessons_.end() ? nullptr : &found->second;
}

bool Lessons::Learn(const std::string& uid, Experience experience, absl::Time now) {
  using enum Experience::Setback;
  if (experience.setback == kNone && !experience.passed && !experience.reclaim_failed && !Find(uid))
    return false;
  Lesson& lesson = lessons_[uid];
  lesson.updated = now;
  lesson.failed_reclaims = experience.reclaim_failed ? lesson.failed_reclaims + 1 : 0;
  if (experience.passed) lesson.passed = std::move(experience.passed);
  if (experience.setback == kNone || experience.node != lesson.node) lesson.setbacks = 0;
  if (experience.setback == kNone) return false;

  if (lesson.setbacks++ == 0) lesson.since = now;
  lesson.node = experience.node;
  if (lesson.setbacks < kSetbacksBeforeLearning || now - lesson.since < grace_) return false;
  lesson.setbacks = 0;
  if (experience.setback == kNodeNotOffered) {
    lesson.only_passed_until = now + kRemembered;
  } else if (experience.not_listed.empty()) {
    lesson.ruled_out[experience.node] = now + kRemembered;
  }
  for (const std::string& victim : experience.not_listed) lesson.spared[victim] = now + kRemembered;
  return true;
}

void Lessons::Apply(Request& request) const {
  static const NodeList kNoNodes = std::make_shared<const std::vector<std::string>>();
  // What holds for one member is taken to hold for all, or alike members would only swap places.
  std::set<std::string> ruled_out;
  NodeList only_passed;
  for (const Member& member : request.members) {
    const Lesson* lesson = Find(member.pod->uid);
    if (lesson == nullptr) continue;
    AddCurrent(lesson->ruled_out, request.now, ruled_out);
    AddCurrent(lesson->spared, request.now, request.spared);
    if (lesson->only_passed_until > request.now) only_passed = lesson->passed;
  }
  for (Member& member : request.members) {
    member.ruled_out.insert(member.ruled_out.end(), ruled_out.begin(), ruled_out.end());
    member.only_nodes = only_passed;
    if (member.unmodelled.empty()) continue;
    const Lesson* lesson = Find(member.pod->uid);
    member.only_nodes = lesson != nullptr && lesson->passed ? lesson->passed : kNoNodes;
    if (member.only_nodes != kNoNodes) continue;
    ForbidEviction(request,
                   absl::StrCat("the scheduler has offered no nodes for ", member.pod->Key(),
                                " yet, and only it can check ", absl::StrJoin(member.unmodelled, ", ")));
  }
}

bool Lessons::NeedsPassedNodes(const std::string& uid, absl::Time now) const {
  const Lesson* lesson = Find(uid);
  return lesson != nullptr && lesson->only_passed_until > now;
}

int Lessons::FailedReclaims(const std::string& uid) const {
  const Lesson* lesson = Find(uid);
  return lesson == nullptr ? 0 : lesson->failed_reclaims;
}

void Lessons::Prune(absl::Time now) {
  absl::erase_if(lessons_, [&](const auto& entry) { return now - entry.second.updated > kRemembered; });
}

}  // namespace cardroom::server
