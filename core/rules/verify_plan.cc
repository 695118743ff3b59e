#include "core/rules/verify_plan.h"

#include <algorithm>

namespace cardroom {

bool KeepsRules(const Request& request, absl::Span<const NodeId> nodes, absl::Span<const PodRef> victims,
                RuleCheck::Fates fates, bool count_idle_volumes) {
  const RuleLikeness likeness(request);
  std::vector<RuleSubject> subjects;
  std::vector<Seat> seats;
  for (const Member& member : request.members) {
    auto like = std::ranges::find_if(subjects,
                                     [&](const RuleSubject& s) { return likeness.Alike(*s.member, member); });
    if (like == subjects.end()) like = subjects.insert(like, {&member, 0});
    ++like->count;
    seats.push_back({static_cast<int32_t>(like - subjects.begin()), nodes[seats.size()]});
  }
  const std::unique_ptr<const RuleBook> book = RuleBook::For(*request.view, subjects);
  if (book == nullptr) return true;
  for (int32_t id = 0; id < std::ssize(subjects); ++id) {
    std::vector<Cause> barred(request.view->index->rank.size());
    book->BarNodes(id, barred);
    const auto is_barred = [&](Seat seat) {
      return seat.member_class == id && barred[seat.node] != Cause::kFits;
    };
    if (std::ranges::any_of(seats, is_barred)) return false;
  }
  RuleCheck check(*book, std::move(fates));
  if (!count_idle_volumes) check.OverlookIdleVolumes();
  check.Set(seats, victims);
  return !check.FindBreach();
}

}  // namespace cardroom
