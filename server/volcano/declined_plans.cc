#include "server/volcano/declined_plans.h"

#include <set>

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

const DeclinedPlans::History* DeclinedPlans::Find(const std::string& uid) const {
  const auto found = declined_.find(uid);
  return found == declined_.end() ? nullptr : &found->second;
}

bool DeclinedPlans::Learn(const std::string& uid, RoundResult result, absl::Time now) {
  using enum RoundResult::Setback;
  if (result.setback == kNone && !result.passed && !result.reclaim_failed && !Find(uid)) return false;
  History& history = declined_[uid];
  history.updated = now;
  history.failed_reclaims = result.reclaim_failed ? history.failed_reclaims + 1 : 0;
  if (result.passed) history.passed = std::move(result.passed);
  if (result.setback == kNone || result.node != history.node) history.setbacks = 0;
  if (result.setback == kNone) return false;

  if (history.setbacks++ == 0) history.since = now;
  history.node = result.node;
  if (history.setbacks < kSetbacksBeforeLearning || now - history.since < grace_) return false;
  history.setbacks = 0;
  if (result.setback == kNodeNotOffered) {
    history.only_passed_until = now + kRemembered;
  } else if (result.not_listed.empty()) {
    history.ruled_out[result.node] = now + kRemembered;
  }
  for (const std::string& victim : result.not_listed) history.spared[victim] = now + kRemembered;
  return true;
}

void DeclinedPlans::Apply(Request& request) const {
  static const NodeList kNoNodes = std::make_shared<const std::vector<std::string>>();
  // What holds for one member is taken to hold for all, or alike members would only swap places.
  std::set<std::string> ruled_out;
  NodeList only_passed;
  for (const Member& member : request.members) {
    const History* history = Find(member.pod->uid);
    if (history == nullptr) continue;
    AddCurrent(history->ruled_out, request.now, ruled_out);
    AddCurrent(history->spared, request.now, request.spared);
    if (history->only_passed_until > request.now) only_passed = history->passed;
  }
  for (Member& member : request.members) {
    member.ruled_out.insert(member.ruled_out.end(), ruled_out.begin(), ruled_out.end());
    member.only_nodes = only_passed;
    if (member.unmodelled.empty()) continue;
    const History* history = Find(member.pod->uid);
    member.only_nodes = history != nullptr && history->passed ? history->passed : kNoNodes;
    if (member.only_nodes == kNoNodes) request.ForbidEviction(AwaitsOffer(member));
  }
}

bool DeclinedPlans::NeedsPassedNodes(const std::string& uid, absl::Time now) const {
  const History* history = Find(uid);
  return history != nullptr && history->only_passed_until > now;
}

int DeclinedPlans::FailedReclaims(const std::string& uid) const {
  const History* history = Find(uid);
  return history == nullptr ? 0 : history->failed_reclaims;
}

void DeclinedPlans::Prune(absl::Time now) {
  absl::erase_if(declined_, [&](const auto& entry) { return now - entry.second.updated > kRemembered; });
}

}  // namespace cardroom::server
