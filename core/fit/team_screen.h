// What guarantees.h says of each team, as a table for a pass over all nodes.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/view/request.h"

namespace cardroom {

class TeamScreen {
 public:
  // Nothing where no team has a say.
  static std::optional<TeamScreen> For(const Request& request);

  // Whether its priority and its team let it go by itself. Without a vendor, true means only perhaps.
  bool MayGo(const TeamMember& member) const {
    const Row& row = rows_[(member.use.team + 1) * columns_ + member.use.vendor + 1];
    return member.use.cards <= row.most && member.priority <= row.highest_priority;
  }

  static void Prefetch(const NodeState& node) {
    cardroom::Prefetch(node.team_members.data(), node.team_members.data() + node.team_members.size());
    node.PrefetchCardResidents();
  }

 private:
  struct Row {
    int64_t highest_priority = 0;
    int32_t most = 0;
  };

  explicit TeamScreen(const Request& request);

  int32_t columns_;
  std::vector<Row> rows_;  // By team, then by vendor, each beginning with none.
};

}  // namespace cardroom
