#include "core/search/gang_search.h"

#include <algorithm>

#include "core/search/gang_branch.h"
#include "core/search/gang_floor.h"
#include "core/search/gang_solver.h"

namespace cardroom {
namespace {

constexpr int64_t kStepsToPassANode = 8;

bool RulesSpanNodes(const SearchContext& search) {
  return search.rules() != nullptr && search.rules()->book().spans_nodes();
}

constexpr size_t kFewNodes = 8;

class GangSearch {
 public:
  GangSearch(SearchContext& search, std::optional<CandidatePlan> rival)
      : search_(search),
        victims_(search),
        quota_(QuotaCover::For(search)),
        floor_(search, victims_, quota_.get()),
        knapsack_(GangKnapsack::Of(search)),
        levels_(search.VictimLevels()),
        found_{.best = std::move(rival)} {}

  SearchResult Run() {
    // The passes over all nodes take time too, but must leave most steps for the search.
    const int64_t passes = kStepsToPassANode * std::ssize(search_.nodes());
    search_.Spend(std::min(passes, std::max<int64_t>(search_.left(), 0) / 4));
    if (!SearchWithinBudgets()) SearchBeyondBudgets();
    const bool in_vain = found_.best && search_.rules() != nullptr && search_.rules()->spoiled_a_plan;
    if (!search_.exact() && !levels_.empty() && search_.solver_steps() > 0 && !in_vain) {
      const int64_t doubts = search_.doubts();
      const auto floor = floor_.Floor(kNoKey);
      const size_t first = search_.doubts() == doubts && floor != levels_.end() ? floor - levels_.begin() : 0;
      SolveForVictims(search_, victims_, quota_.get(), absl::MakeConstSpan(levels_).subspan(first), found_);
    }
    return std::move(found_);
  }

 private:
  // The lowest level with a plan that exceeds no budget has the best plan. Returns whether there is one.
  bool SearchWithinBudgets() {
    const bool has_rival = found_.best && found_.best->cost.budget_violations == 0;
    const auto end =
        has_rival ? std::ranges::upper_bound(levels_, found_.best->cost.ceiling()) : levels_.end();
    for (auto level = floor_.Floor(kOneViolation - 1); level < end; ++level) {
      // With no steps left, only the likeliest level is worth a try.
      if (search_.left() <= 0 && !search_.exact()) level = std::prev(end);
      const bool none_below = search_.exact();
      SearchResult solved = Solve(*level, {has_rival && level + 1 == end ? found_.best->key : kOneViolation});
      if (none_below) RaiseBound(solved.bound.budget_violations == 0 ? solved.bound : Cost{}, *level);
      if (!solved.best) continue;
      found_.best = std::move(solved.best);
      return true;
    }
    return has_rival;
  }

  void RaiseBound(Cost bound, int32_t level) {
    bound.highest_priority = level;
    found_.bound = std::max(found_.bound, bound);
  }

  void SearchBeyondBudgets() {
    const auto floor = floor_.Floor(kNoKey);
    if (floor == levels_.end() || search_.request().settings.hard_budgets) {
      // There is no plan. This only finds out how many members do have room.
      if (!levels_.empty() && !found_.best) Greedy(levels_.back(), {});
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
    const bool left_to_solver = !search_.exact() && SolverCanTakeOver(search_, quota_.get());
    if (knapsack_ && search_.left() > 0 && !left_to_solver) {
      int64_t parts = 2;
      // A plan that exceeds no budget ends the search, so no steps need to be kept for other ceilings.
      if (greedy && greedy->cost.budget_violations == 0) parts = 1;
      // Where the greedy found nothing there is seldom anything, so the steps are kept for a first plan.
      // Under rules between nodes its failure says little, and on a few nodes a first plan takes few steps.
      if (!greedy && !found_.best && !RulesSpanNodes(search_) && search_.nodes().size() > kFewNodes)
        parts = 5;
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
  GangFloor floor_;
  const std::optional<GangKnapsack> knapsack_;
  const std::vector<int32_t>& levels_;
  SearchResult found_;
};

}  // namespace

SearchResult FindRoomForGang(SearchContext& search, Horizon horizon) {
  SearchResult attempt = PackGang(search, horizon);
  const bool tied = RulesSpanNodes(search);
  if (attempt.best || (!tied && (attempt.placeable == 0 || search.classes().size() == 1))) return attempt;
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

SearchResult FindVictimsForGang(SearchContext& search, std::optional<CandidatePlan> rival) {
  return GangSearch(search, std::move(rival)).Run();
}

}  // namespace cardroom
