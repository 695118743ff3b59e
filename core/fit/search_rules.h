// What one search knows of affinity, spread and volumes: their checks at each horizon, and bounds from them.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "core/fit/search_context.h"
#include "core/rules/rule_check.h"

namespace cardroom {

// The victims that the rules alone demand, wherever the other members go, cost at least this.
struct Toll {
  int64_t ceiling = kNoVictims;
  int64_t violations = 0;
  Sums sums;
  Sums elsewhere;  // Of those on other nodes than the members' own, which make no room there.
};

class SearchRules {
 public:
  // Null if no rule binds a member.
  static std::unique_ptr<SearchRules> For(const SearchContext& search);
  SearchRules(const SearchContext& search, std::unique_ptr<const RuleBook> book);

  const RuleBook& book() const { return *book_; }
  // With no member placed and no victim. Nobody may call Set on it.
  RuleCheck& Alone(Horizon horizon);
  // With these. It is valid until the next call for that horizon.
  RuleCheck& With(Horizon horizon, absl::Span<const Seat> seats, absl::Span<const PodRef> victims);

  // Whether the rule keeps such a member on that node apart from all that it counts in the node's domain.
  bool KeepsApart(int32_t rule, const MemberClass& member_class, NodeId node) const;
  // Why the members cannot share the node, if they cannot.
  Cause Clash(NodeId node, ClassSpan classes) const;
  // The running pods, on any node, that must go for the members to be on this one. Some may come twice.
  std::vector<PodRef> Conflicts(NodeId node, ClassSpan classes) const;
  // Nothing if no victims will do.
  std::optional<Toll> TollOn(NodeId node, ClassSpan classes, Horizon horizon);
  // No more of the members that the rule counts and binds can be in the node's domain.
  int32_t MostIn(int32_t rule, NodeId node, Horizon horizon);

  // The exact search has met a plan that only the rules spoil. The solver knows nothing of them.
  bool spoiled_a_plan = false;

 private:
  struct Checks {
    RuleCheck alone;
    std::optional<RuleCheck> working;
    absl::flat_hash_map<std::pair<int32_t, int32_t>, int32_t> levels;  // See LevelOf.
  };

  Checks& At(Horizon horizon);
  Fate FateAt(Horizon horizon, const Neighbour& neighbour) const;
  bool MayFindAnchors(NodeId node, const MemberClass& member_class, const RuleCheck& check) const;
  // The most that the emptiest domain of a spread rule can have with so many more members.
  int32_t LevelOf(int32_t rule, int32_t members, Horizon horizon);
  // Entry n is what evicting n + 1 of the pods that the rule counts there costs at least.
  const std::vector<Toll>& TollsIn(int32_t rule, int32_t domain);

  const SearchContext& search_;
  const std::unique_ptr<const RuleBook> book_;
  std::array<std::optional<Checks>, 3> checks_;  // By Horizon.
  absl::flat_hash_map<std::pair<int32_t, int32_t>, std::vector<Toll>> tolls_;
};

// The search must have rules. Notes it if that is not sure.
std::optional<Breach> FindBreach(SearchContext& search, Horizon horizon, absl::Span<const Seat> seats,
                                 absl::Span<const PodRef> victims);

// Adds a seat for each of these members.
void AddSeats(NodeId node, ClassSpan classes, std::vector<Seat>& seats);

}  // namespace cardroom
