// The order in which a scheduler can start members that count toward each other's affinity or spread.
//
// Under affinity alone, or one spread constraint, any member that can start next will do. Two constraints can
// block each other, and then the search backtracks.
#include <algorithm>
#include <numeric>
#include <set>

#include "core/rules/rule_check.h"

namespace cardroom {

class RuleCheck::Sequencer {
 public:
  explicit Sequencer(RuleCheck& check) : check_(check), steps_(kSteps * std::ssize(check.seats_)) {
    std::vector<Seat> seats = check.seats_;
    std::ranges::sort(seats, {}, [&](Seat seat) {
      return std::pair(seat.member_class, check.book_.view().index->rank[seat.node]);
    });
    for (const Seat& seat : seats) {
      if (groups_.empty() || groups_.back().seat != seat) groups_.push_back({seat, check.MayBeFirst(seat)});
      ++groups_.back().waiting;
    }
  }

  // Leaves the counts as they were.
  bool Run(bool backtracks) {
    backtracks_ = backtracks;
    for (const Seat& seat : check_.seats_) check_.CountSeat(seat, -1);
    const bool found = StartNext(0);
    for (const Group& group : groups_) {
      for (int32_t i = 0; i < group.waiting; ++i) check_.CountSeat(group.seat, 1);
    }
    return found;
  }

  const std::vector<Seat>& order() const { return order_; }
  bool gave_up() const { return steps_ < 0; }

 private:
  static constexpr int64_t kSteps = 200;

  struct Group {
    Seat seat;
    bool may_be_first = false;
    int32_t waiting = 0;
  };

  std::vector<int32_t> Waiting() const {
    std::vector<int32_t> waiting;
    for (const Group& group : groups_) waiting.push_back(group.waiting);
    return waiting;
  }

  // Going round the nodes from the last one's keeps the domains level.
  bool StartNext(size_t from) {
    if (order_.size() == check_.seats_.size()) return true;
    if (--steps_ < 0 || (!dead_ends_.empty() && dead_ends_.contains(Waiting()))) return false;
    for (size_t i = 0; i < groups_.size(); ++i) {
      const size_t at = (from + i) % groups_.size();
      Group& group = groups_[at];
      if (group.waiting == 0 || check_.CauseAmongPods(group.seat, group.may_be_first) != Cause::kFits)
        continue;
      --group.waiting;
      check_.CountSeat(order_.emplace_back(group.seat), 1);
      if (StartNext(at + 1)) return true;
      order_.pop_back();
      check_.CountSeat(group.seat, -1);
      ++group.waiting;
      if (!backtracks_ || gave_up()) return false;
    }
    dead_ends_.insert(Waiting());
    return false;
  }

  RuleCheck& check_;
  int64_t steps_;
  bool backtracks_ = false;
  std::vector<Group> groups_;  // Like members on one node.
  std::vector<Seat> order_;
  std::set<std::vector<int32_t>> dead_ends_;
};

std::optional<Breach> RuleCheck::FindWithoutOrder() {
  int near = 0;
  int spread = 0;
  for (const Rule& own : book_.rules()) {
    near += int{own.kind == Rule::Kind::kNear && own.counted_members > 0};
    spread += int{own.kind == Rule::Kind::kSpread && own.counted_members > 0};
  }
  const bool any_order = std::ranges::all_of(seats_, [&](Seat seat) { return MayBeFirst(seat); });
  if (seats_.empty() || ((near == 0 || any_order) && spread < 2)) return std::nullopt;
  Sequencer sequencer(*this);
  if (sequencer.Run(/*backtracks=*/spread > 0)) return std::nullopt;
  Breach breach{.cause = spread > 0 ? Cause::kSpread : Cause::kAffinity, .proven = !sequencer.gave_up()};
  absl::flat_hash_set<std::pair<int32_t, int32_t>> done;
  for (size_t i = 0; i < seats_.size(); ++i) {
    breach.seats.push_back(i);
    for (const int32_t id : book_.classes()[seats_[i].member_class].required) {
      if (rule(id).kind == Rule::Kind::kSpread && done.emplace(id, rule(id).DomainOf(seats_[i].node)).second)
        AddRemedies(id, seats_[i].node, breach);
    }
  }
  return breach;
}

std::vector<Seat> RuleCheck::Order() {
  Sequencer sequencer(*this);
  return sequencer.Run(/*backtracks=*/true) ? sequencer.order() : seats_;
}

}  // namespace cardroom
