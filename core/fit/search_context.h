// What every part of one search shares: the compiled request, the step limit, and the room on a node.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/fit/member_class.h"
#include "core/rules/rule_book.h"
#include "core/view/request.h"

namespace cardroom {

// Which room counts. Each includes the one before it.
enum class Horizon : uint8_t {
  kNow,
  kLater,     // Once the terminating pods that are worth waiting for have gone.
  kTakeover,  // And without the holds that the request may take over.
};

// The members to put on one node, in the order of their ids, a class repeated for each.
using ClassSpan = absl::Span<const MemberClass* const>;
using ClassList = absl::InlinedVector<const MemberClass*, 2>;

// Pods that are in the way for what they are, not for the room that they take.
struct Obstacles {
  Cause cause = Cause::kFits;             // Unless each one is leaving, and the horizon waits for that.
  bool fixed = false;                     // No eviction helps.
  absl::InlinedVector<int, 4> residents;  // All must be gone.
};

class SearchRules;

// Keeps the members of some classes to some nodes, which are in order of name.
struct Confinement {
  std::vector<int> classes;
  std::vector<NodeId> nodes;
};

class SearchContext {
 public:
  // For all of the request's members, or for that one alone. `request` must outlive it.
  explicit SearchContext(const Request& request, std::optional<int> only_member = std::nullopt);
  SearchContext(const SearchContext&) = delete;
  SearchContext& operator=(const SearchContext&) = delete;
  ~SearchContext();

  const Request& request() const { return request_; }
  const View& view() const { return *request_.view; }
  const NodeState& node(NodeId id) const { return *view().nodes[id]; }
  const std::vector<MemberClass>& classes() const { return classes_; }
  // The nodes that may take a member, by name. Victims may be on any.
  const std::vector<NodeId>& nodes() const;
  // Those that may take a member at this horizon, and could not at the one before.
  const std::vector<NodeId>& NodesWithNewRoom(Horizon horizon) const {
    const bool all = horizon == Horizon::kNow || book_ != nullptr || !confinements_.empty();
    return all ? nodes() : view().nodes_in_flux;
  }
  const std::vector<int32_t>& needs() const { return needs_; }  // As in Request, but see ExcuseAllBut.
  // Null if no rule ties a member to other pods or to volumes.
  SearchRules* rules() const { return rules_.get(); }
  const CostScale& scale() const { return scale_; }
  bool plain_rules() const { return plain_rules_; }

  // From now on no GPU member is placed on a node that awaits a probe. Call it before looking for victims.
  void BarNodesAwaitingProbe();

  // Release undoes the latest Confine.
  void Confine(Confinement confinement);
  void Release();
  const std::vector<Confinement>& confinements() const { return confinements_; }
  // For bounds: until the next call, the members of the other classes count as placed. Null means all.
  void ExcuseAllBut(const std::vector<int>* classes);

  // Returns the node's own Room where that is right as it is, else `scratch`.
  const Room& RoomAt(const NodeState& node, Horizon horizon, Room& scratch) const;
  bool MayHaveObstacles(const NodeState& node, const MemberClass& member_class) const {
    return (book_ != nullptr && !book_->MarksOn(node.id).empty()) || !request_.required_victims.empty() ||
           (node.any_ports && !member_class.pod->host_ports.empty());
  }
  // Those on the node itself.
  Obstacles ObstaclesOn(const NodeState& node, ClassSpan classes, Horizon horizon) const;
  // False if the rules surely keep the members off the node, with no victim above `ceiling`.
  bool RulesMayAllow(NodeId id, ClassSpan classes, Horizon horizon, int64_t ceiling) const {
    return rules_ == nullptr || TollIsWithin(id, classes, horizon, ceiling);
  }
  // The priorities that a victim can have, ascending.
  const std::vector<int32_t>& VictimLevels();

  bool WorthWaitingFor(const Resident& resident) const;
  bool MayTakeOver(const HeldRoom& hold) const;
  // Not protected, and among Request::allowed_victims if that is set.
  bool MayEvict(const Resident& resident) const;

  // Whether one of the budget's pods is charged to another budget too, and none of them is exhausted.
  bool Overlaps(BudgetId budget) const { return !overlapping_.empty() && overlapping_[budget]; }
  // Call it before Overlaps.
  void FindOverlaps();

  void Spend(int64_t steps) {
    used_ += steps;
    if (used_ >= next_poll_) [[unlikely]]
      Poll();
  }
  int64_t used() const { return used_; }
  int64_t left() const { return limit_ - used_; }
  // From now on that many steps are left, unless the search was abandoned.
  void Renew(int64_t steps) { limit_ = abandoned_ ? limit_ : used_ + steps; }
  int64_t solver_steps() const { return solver_steps_; }
  // Begins a search of its own within this one, which has no doubts yet.
  void Restart(int64_t steps, int64_t solver_steps);
  // Beyond the limit a search that has no plan yet may still look for a first one, for a fixed while.
  bool Overdrawn() const { return left() < -kOverdraft; }
  // Plans that tie on the proven criteria are compared only so often. Spends one tie if any is left.
  bool TakeTie() { return ties_-- > 0; }
  bool has_ties() const { return ties_ > 0; }

  // Notes that some part was cut short, so that nothing is proven.
  void GiveUpProof() { ++doubts_; }
  int64_t doubts() const { return doubts_; }
  bool exact() const { return doubts_ == 0; }

 private:
  static constexpr int64_t kOverdraft = 2'000'000;
  static constexpr int64_t kTies = 200;

  bool WorthWaitingUntil(absl::Time deadline) const;
  bool TooSlow(absl::Time leaving_since, absl::Time deadline) const;
  bool TollIsWithin(NodeId id, ClassSpan classes, Horizon horizon, int64_t ceiling) const;
  void Poll();

  const Request& request_;
  CostScale scale_;
  std::vector<MemberClass> classes_;
  std::vector<int32_t> needs_;
  std::unique_ptr<SearchRules> rules_;
  const RuleBook* book_ = nullptr;  // That of `rules_`.
  std::optional<std::vector<NodeId>> subset_;
  std::vector<Confinement> confinements_;
  mutable std::optional<std::vector<NodeId>> confined_nodes_;  // Of `confinements_`, once asked for.
  std::optional<std::vector<int32_t>> levels_;
  bool plain_rules_;
  int64_t highest_victim_;
  std::vector<bool> overlapping_;  // By BudgetId.
  int64_t next_poll_;
  int64_t limit_;
  int64_t solver_steps_;
  int64_t used_ = 0;
  int64_t ties_ = kTies;
  int64_t doubts_ = 0;
  bool abandoned_ = false;
};

}  // namespace cardroom
