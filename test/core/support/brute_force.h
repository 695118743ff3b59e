// The rules of a decision, written as plainly as possible and with none of the engine's code: every set of
// victims, every node for every member, every card for every container, every device for every request.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "test/core/support/brute_force_claims.h"
#include "test/core/support/brute_force_quotas.h"
#include "test/core/support/brute_force_teams.h"
#include "test/core/support/world.h"

namespace cardroom::testing {

// Decides for all pending pods of the world, which are one pod or the members of linked gangs.
class BruteForce {
 public:
  using Names = std::set<std::string>;
  using Rank = std::tuple<int64_t, int64_t, int64_t, int64_t, int64_t>;
  struct Answer {
    Outcome outcome = Outcome::kUnschedulable;
    Cost cost;
  };

  explicit BruteForce(const World& world);

  // First without the pods that are slow to leave, then with ever slower ones. The calls below go by the pass
  // that answered.
  Answer Solve();
  void UsePatience(absl::Duration patience, bool hopeful) {
    patience_ = patience;
    hopeful_ = hopeful;
  }
  Rank RankOf(const Cost& cost) const;  // The proven criteria, in the configured order.
  Cost CostOf(const Names& victims) const;
  // Every victim may be one, and no group is left half alive.
  bool Allowed(const Names& victims) const;
  // By the rules that concern it alone.
  bool MayBeVictim(const Pod& pod) const;
  // Whether the minimums fit anywhere once these pods, and with `wait` the terminating ones, are gone.
  bool Fits(const Names& victims, bool wait);
  // What is wrong with the decision's placements, given the pods that they await. Empty if nothing.
  std::string Check(const Decision& decision) const;

 private:
  using Pods = std::vector<const Pod*>;

  Answer SolveOnce();
  bool Outranks(const Pod& pod) const;
  bool Awaited(const Pod& pod) const;
  int64_t Violations(const Pods& victims) const;
  Pods Staying(const Node& node, const Names& gone, bool wait) const;
  bool EqualsMayGo(const Outlook& outlook) const;
  bool MeetsMinimums(const Pods& placed) const;
  bool Place(size_t next, std::vector<int>& nodes, const std::vector<Pods>& staying, Outlook& outlook);

  const World& world_;
  const ClaimRules claims_;
  const TeamRules teams_;
  Pods pending_;
  Pods running_;
  int32_t priority_;
  absl::Duration patience_ = absl::InfiniteDuration();
  bool hopeful_ = false;
  bool has_rules_ = false;
  bool at_once_ = false;
  bool had_room_ = false;  // The latest call of Fits found room, whatever the rules say.
  bool preempting_quotas_only_ = false;
  std::map<std::tuple<int, int64_t, Pods, Pods>, bool> known_;
};

// What is over-committed on any node, counting every bound pod. Empty if nothing.
std::string OverCommitment(const std::vector<Node>& nodes, const std::vector<Pod>& pods);

}  // namespace cardroom::testing
