#include "core/gang_search.h"

#include <algorithm>

#include "absl/container/btree_set.h"
#include "core/bounds.h"
#include "core/fit.h"
#include "core/gang_branch.h"
#include "core/shield.h"

namespace cardroom {
namespace {

class GangSearch {
 public:
  explicit GangSearch(Search& search) : search_(search), victims_(search), patterns_(Patterns::Of(search)) {}

  Found Run() {
    const std::vector<int32_t> levels = Levels();
    const auto floor =
        std::ranges::partition_point(levels, [&](int32_t level) { return !RoomUpTo(level).done(); });
    if (floor == levels.end()) {
      // Unlike members may each have room, but not together.
      found_.placeable = levels.empty() ? 0 : Greedy(levels.back()).placed;
      return std::move(found_);
    }
    found_.bound_top = *floor;
    Descend(
        *floor, levels.back(), search_.view(),
        [&](int64_t ceiling, Cutoff cutoff) {
          // A ceiling between two levels is the lower one.
          const int32_t level = *std::prev(std::ranges::upper_bound(levels, ceiling));
          return ceiling != *floor && level == *floor ? std::nullopt : Solve(level, cutoff, level == *floor);
        },
        found_.best);
    return std::move(found_);
  }

 private:
  // The priorities that a victim can have, ascending.
  std::vector<int32_t> Levels() const {
    const int64_t limit = HighestVictimPriority(search_.request());
    absl::btree_set<int32_t> levels;
    ForEachNode(search_.view(), [&](NodeId id) {
      for (const int32_t priority : search_.node(id).priorities) {
        if (priority <= limit) levels.insert(priority);
      }
    });
    return {levels.begin(), levels.end()};
  }

  // How many of each kind of member would fit, each kind by itself, if every pod up to this priority could
  // go.
  Tally RoomUpTo(int32_t level) {
    Tally tally(search_);
    Room room;
    for (const Ask& ask : search_.asks()) {
      for (const NodeId id : search_.view().index->order) {
        if (!tally.Helps(ask)) break;
        const NodeState& node = search_.node(id);
        if (ask.Admit(id, node) != Cause::kFits) continue;
        const Room& standing = search_.RoomAt(node, Horizon::kTakeover, room);
        AskList asks = {&ask};
        if (!QuickCeiling(search_, node, ask, standing, level) ||
            search_.ObstaclesOn(node, asks, Horizon::kTakeover).fixed)
          continue;
        room = standing;
        for (int32_t i = 0; i < std::ssize(node.residents); ++i) {
          if (victims_.Available({id, i}, {.ceiling = level})) search_.Free(node, i, room);
        }
        for (Assignment cards; tally.Helps(ask) && Fit(search_, node, asks, room, cards) == Cause::kFits;
             asks.push_back(&ask)) {
          tally.Add(ask, 1);
        }
      }
    }
    return tally;
  }

  Attempt Greedy(int64_t ceiling) {
    Attempt attempt = GreedyVictims(search_, victims_, ceiling, search_.left() / 3);
    found_.placeable = std::max(found_.placeable, attempt.placed);
    return attempt;
  }

  std::optional<Sketch> Solve(int64_t ceiling, Cutoff cutoff, bool at_floor) {
    if (found_.best && search_.left() <= 0) {
      search_.GiveUpProof();
      return std::nullopt;
    }
    std::optional<Sketch> greedy = Greedy(ceiling).sketch;
    if (greedy && !cutoff.Admits(greedy->price.key)) greedy.reset();
    if (greedy) cutoff = {greedy->price.key, true};
    if (!patterns_) {
      search_.GiveUpProof();
      return greedy;
    }
    // A plan that exceeds no budget ends the descent, so no steps need to be kept for other ceilings.
    const bool last = at_floor && greedy && Violations(greedy->price.key) == 0;
    Branched exact = BranchOnVictims(search_, victims_, *patterns_, Horizon::kTakeover, ceiling, cutoff,
                                     search_.left() / (last ? 1 : 2));
    if (!exact.proven) search_.GiveUpProof();
    // With violations, a plan under a higher ceiling could be below this bound.
    if (at_floor && Violations(exact.bound) == 0) found_.bound = exact.bound;
    return exact.best && (!greedy || Better(*exact.best, *greedy, search_.view())) ? std::move(exact.best)
                                                                                   : std::move(greedy);
  }

  Search& search_;
  VictimSet victims_;
  const std::optional<Patterns> patterns_;
  Found found_;
};

}  // namespace

Attempt FindRoomForGang(Search& search, Horizon horizon) {
  Attempt attempt = PackGang(search, horizon);
  if (attempt.sketch || attempt.placed == 0 || search.asks().size() == 1) return attempt;
  const std::optional<Patterns> patterns = Patterns::Of(search);
  Branched exact{.proven = false};
  if (patterns) {
    VictimSet nobody(search);
    exact = BranchOnVictims(search, nobody, *patterns, horizon, kNoVictims, {}, search.left() / 4);
  }
  if (!exact.proven && !exact.best) search.GiveUpProof();
  attempt.sketch = std::move(exact.best);
  return attempt;
}

Found FindVictimsForGang(Search& search) { return GangSearch(search).Run(); }

}  // namespace cardroom
