// What a set of victims takes from other teams, against what those have beyond their guarantees.
#pragma once

#include <cstdint>
#include <vector>

#include "core/fit/guarantees.h"

namespace cardroom {

// Calls `visit(int32_t account, int64_t surplus)` for each tally that loses the pod's amount. For any
// request.
template <typename Visit>
void ForEachLosingAccount(const TeamUse& use, const Request& request, Visit visit) {
  if (use.vendor == kNoVendor || !request.standing) return;
  ForEachLender(use.team, request, [&](int32_t team) {
    visit(request.view->teams->Account(team, use.vendor), SurplusOf(team, use.vendor, *request.view));
  });
}

class TeamLosses {
 public:
  explicit TeamLosses(const Request& request)
      : request_(request), lost_(request.standing ? request.view->team_use->size() : 0) {}

  // Adds the pod with 1, and removes it with -1.
  void Count(const Resident& pod, int sign) {
    ForEachLosingAccount(pod.quota_use.team, request_, [&](int32_t account, int64_t surplus) {
      int64_t& lost = lost_[account];
      exceeded_ -= int{lost > 0 && lost > surplus};
      lost += sign * pod.quota_use.team.amount();
      exceeded_ += int{lost > 0 && lost > surplus};
    });
  }

  // Whether some team would be below its guarantee, as it is or without this pod too.
  bool exceeded() const { return exceeded_ > 0; }
  bool WouldExceed(const Resident& pod) const {
    bool exceeds = false;
    ForEachLosingAccount(pod.quota_use.team, request_, [&](int32_t account, int64_t surplus) {
      exceeds = exceeds || lost_[account] + pod.quota_use.team.amount() > surplus;
    });
    return exceeds;
  }

  const std::vector<int64_t>& lost() const { return lost_; }  // As View::team_use.

 private:
  const Request& request_;
  std::vector<int64_t> lost_;
  int exceeded_ = 0;
};

}  // namespace cardroom
