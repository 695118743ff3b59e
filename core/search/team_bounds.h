// A quick look at what the teams let a request take on a node. Where few pods have borrowed, it spares the
// search most nodes, which bounds.h would not.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/fit/search_context.h"

namespace cardroom {

class TeamBounds {
 public:
  // Nothing where no team has a say.
  static std::optional<TeamBounds> For(const Request& request);

  // As QuickCeiling, for the member's devices alone.
  std::optional<int64_t> Ceiling(const NodeState& node, const MemberClass& member_class,
                                 const Room& room) const;

  static void Prefetch(const NodeState& node) {
    cardroom::Prefetch(node.team_members.data(), node.team_members.data() + node.team_members.size());
    node.PrefetchCardResidents();
  }

 private:
  struct Account {
    int32_t most_share = 0;  // A pod with a larger one would take a team below its guarantee.
    bool borrows = false;    // So its pods of the request's own priority may go.
  };

  explicit TeamBounds(const Request& request);

  bool MayGo(const TeamMember& member) const;
  int64_t CardCeiling(const NodeState& node, int card, Load deficit) const;
  int64_t ContainerCeiling(const NodeState& node, const MemberClass& member_class,
                           const ContainerRequest& container, const Room& room) const;
  int64_t ShareCeiling(const NodeState& node, int64_t deficit) const;

  const TeamTree* tree_;
  int32_t priority_;
  int64_t limit_;
  std::vector<Account> accounts_;  // As View::team_use.
};

}  // namespace cardroom
