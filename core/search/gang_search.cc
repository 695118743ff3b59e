#include "core/search/gang_search.h"

#include <algorithm>

#include "absl/container/btree_set.h"
#include "core/fit/fit.h"
#include "core/fit/protection.h"
#include "core/search/bounds.h"
#include "core/search/gang_branch.h"
#include "core/search/gang_solver.h"

namespace cardroom {
namespace {

constexpr int64_t kStepsToPassANode = 8;

class GangSearch {
 public:
  explicit GangSearch(SearchContext& search)
      : search_(search),
        victims_(search),
        quota_(QuotaCover::For(search)),
        knapsack_(GangKnapsack::Of(search)),
        levels_(Levels()) {}

  SearchResult Run() {
    // The passes over all nodes take time too, but must leave most steps for the search.
    const int64_t passes = kStepsToPassANode * std::ssize(search_.view().index->order);
    search_.Spend(std::min(passes, std::max<int64_t>(search_.left(), 0) / 4));
    if (!SearchWithinBudgets()) SearchBeyondBudgets();
    if (!search_.exact() && !levels_.empty() && search_.request().settings.solver_steps > 0) {
      const int64_t doubts = search_.doubts();
      const auto floor = Floor(kNoKey);
      const size_t first = search_.doubts() == doubts && floor != levels_.end() ? floor - levels_.begin() : 0;
      SolveForVictims(search_, victims_, quota_.get(), absl::MakeConstSpan(levels_).subspan(first), found_);
    }
    return std::move(found_);
  }

 private:
  using Level = std::vector<int32_t>::const_iterator;

  Level Floor(CostKey most) {
    return std::ranges::partition_point(levels_, [&](int32_t level) {
      return !QuotaUpTo({level, most}) || !RoomUpTo({level, most}).done();
    });
  }

  // Whether the pods in the scope hold as much quota as is short.
  bool QuotaUpTo(const Scope& scope) {
    if (!quota_) return true;
    QuotaGoal anywhere{search_.request().shortfall, search_.view().index->order};
    std::ranges::sort(anywhere.targets);
    return quota_->Bound(victims_, anywhere, scope).has_value();
  }

  // The lowest level with a plan that exceeds no budget has the best plan. Returns whether there is one.
  bool SearchWithinBudgets() {
    for (auto level = Floor(kOneViolation - 1); level != levels_.end() && !found_.best; ++level) {
      // With no steps left, only the likeliest level is worth a try.
      if (search_.left() <= 0 && !search_.exact()) level = std::prev(levels_.end());
      const bool none_below = search_.exact();
      SearchResult solved = Solve(*level, {kOneViolation});
      found_.best = std::move(solved.best);
      if (none_below) RaiseBound(solved.bound.budget_violations == 0 ? solved.bound : Cost{}, *level);
    }
    return found_.best.has_value();
  }

  void RaiseBound(Cost bound, int32_t level) {
    bound.highest_priority = level;
    found_.bound = std::max(found_.bound, bound);
  }

  void SearchBeyondBudgets() {
    const auto floor = Floor(kNoKey);
    if (floor == levels_.end() || search_.request().settings.hard_budgets) {
      // There is no plan. This only finds out how many members do have room.
      if (!levels_.empty()) Greedy(levels_.back(), {});
      return;
    }
    if (search_.exact()) RaiseBound(victims_.scale().BoundOf(kOneViolation), *floor);
    DescendPriorities(
        *floor, levels_.back(), search_.view(),
        [&](int64_t ceiling, Cutoff cutoff) {
          // A ceiling between two levels is the lower one.
          const int32_t level = *std::prev(std::ranges::upper_bound(levels_, ceiling));
          const bool tried =
              (ceiling != *floor && level == *floor) || (cutoff.key == kOneViolation && !cutoff.ties);
          if (tried) return std::optional<CandidatePlan>();
          SearchResult solved = Solve(level, cutoff);
          // The highest level leaves no plan out.
          if (level == levels_.back())
            RaiseBound(std::min(solved.bound, victims_.scale().BoundOf(cutoff.key)), *floor);
          return std::move(solved.best);
        },
        found_.best);
  }

  // The priorities that a victim can have, ascending.
  std::vector<int32_t> Levels() const {
    const int64_t limit = HighestVictimPriority(search_.request());
    absl::btree_set<int32_t> levels;
    ForEachNode(
        search_.view(), search_.view().index->order, [](const NodeState&) {},
        [&](NodeId id) {
          for (const int32_t priority : search_.node(id).priorities) {
            if (priority <= limit) levels.insert(priority);
          }
        });
    return {levels.begin(), levels.end()};
  }

  // How many of each kind of member would fit, each kind by itself, if every pod in the scope went.
  Tally RoomUpTo(const Scope& scope) {
    Tally tally(search_);
    Room room;
    for (const MemberClass& member_class : search_.classes()) {
      for (const NodeId id : search_.nodes()) {
        if (!tally.Helps(member_class)) break;
        const NodeState& node = search_.node(id);
        if (member_class.Admit(id, node) != Cause::kFits) continue;
        const Room& standing = search_.RoomAt(node, Horizon::kTakeover, room);
        ClassList classes = {&member_class};
        if (!QuickCeiling(node, member_class, standing, scope.ceiling) ||
            search_.ObstaclesOn(node, classes, Horizon::kTakeover).fixed)
          continue;
        room = standing;
        for (int32_t i = 0; i < std::ssize(node.residents); ++i) {
          if (victims_.Available({id, i}, scope)) node.Free(i, room);
        }
        for (Assignment cards;
             tally.Helps(member_class) && Fit(search_, node, classes, room, cards) == Cause::kFits;
             classes.push_back(&member_class)) {
          tally.Add(member_class, 1);
        }
      }
    }
    return tally;
  }

  SearchResult Greedy(int64_t ceiling, Cutoff cutoff) {
    SearchResult attempt =
        GreedyVictims(search_, victims_, quota_.get(), ceiling, cutoff, search_.left() * 3 / 4);
    found_.placeable = std::max(found_.placeable, attempt.placeable);
    return attempt;
  }

  SearchResult Solve(int64_t ceiling, Cutoff cutoff) {
    SearchResult solved;
    std::optional<CandidatePlan> greedy =
        found_.best && search_.left() <= 0 ? std::nullopt : Greedy(ceiling, cutoff).best;
    if (greedy) cutoff = {greedy->key, true};
    // Once there is no proof to be had, the solver makes more of the time.
    const bool left_to_solver = !search_.exact() && !quota_ && search_.request().settings.solver_steps > 0;
    if (knapsack_ && search_.left() > 0 && !left_to_solver) {
      int64_t parts = 2;
      // A plan that exceeds no budget ends the search, so no steps need to be kept for other ceilings.
      if (greedy && greedy->cost.budget_violations == 0) parts = 1;
      // Where the greedy found nothing there is seldom anything, so the steps are kept for a first plan.
      if (!greedy && !found_.best) parts = 5;
      solved = BranchOnVictims(search_, victims_, quota_.get(), *knapsack_, Horizon::kTakeover, ceiling,
                               cutoff, search_.left() / parts);
    }
    if (!solved.proven) search_.GiveUpProof();
    if (greedy && (!solved.best || Better(*greedy, *solved.best, search_.view())))
      solved.best = std::move(greedy);
    return solved;
  }

  SearchContext& search_;
  VictimSet victims_;
  const std::unique_ptr<QuotaCover> quota_;
  const std::optional<GangKnapsack> knapsack_;
  const std::vector<int32_t> levels_;
  SearchResult found_;
};

}  // namespace

SearchResult FindRoomForGang(SearchContext& search, Horizon horizon) {
  SearchResult attempt = PackGang(search, horizon);
  if (attempt.best || attempt.placeable == 0 || search.classes().size() == 1) return attempt;
  const std::optional<GangKnapsack> knapsack = GangKnapsack::Of(search);
  SearchResult exact;
  if (knapsack) {
    VictimSet nobody(search);
    exact = BranchOnVictims(search, nobody, nullptr, *knapsack, horizon, kNoVictims, {}, search.left() / 4);
  }
  if (!exact.proven && !exact.best) SolveForRoom(search, horizon, exact);
  if (!exact.proven && !exact.best) search.GiveUpProof();
  attempt.best = std::move(exact.best);
  return attempt;
}

SearchResult FindVictimsForGang(SearchContext& search) { return GangSearch(search).Run(); }

}  // namespace cardroom
