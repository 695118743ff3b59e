// An immutable picture of the cluster. Any number of threads may search one without a lock.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/chunked.h"
#include "core/base/text.h"
#include "core/view/node_state.h"
#include "core/view/teams.h"

namespace cardroom {

// The nodes by name, label and taint, so that a search compares no strings node by node.
struct NodeIndex {
  using NodesByValue = absl::flat_hash_map<std::string, std::vector<NodeId>>;
  struct Tainted {
    Taint taint;
    std::vector<NodeId> nodes;
  };

  absl::flat_hash_map<std::string, NodeId> by_name;
  std::vector<NodeId> order;  // Every node, by name. Ids depend on the order of arrival; this does not.
  std::vector<int32_t> rank;  // By id: its position in `order`.
  absl::flat_hash_map<std::string, NodesByValue> by_label;
  std::vector<Tainted> taints;
  std::vector<NodeId> cordoned;
};

// How many of the nodes that are open to GPU pods have each number of idle cards.
using IdleCards = std::array<int32_t, kMaxCardsPerNode + 1>;

struct RoomValues;
struct KeptRoom;

// The nodes below one HyperNode.
struct NetworkDomain {
  int32_t tier = 0;
  int32_t parent_tier = std::numeric_limits<int32_t>::max();
  std::vector<NodeId> nodes;
};

struct BudgetState {
  std::string name;     // "namespace/name".
  int32_t allowed = 0;  // Less our own evictions that its status does not show yet.
  int64_t version = 0;
};

// A gang or a victim group, as a victim.
struct GroupState {
  std::string name;
  // How many may go singly: of all members, then of each role. Taking more takes every member.
  std::vector<int32_t> spare;
  std::vector<NodeId> nodes;    // Where its members that are not leaving run, by name.
  std::vector<GroupId> linked;  // Groups that go with it.
  // It cannot be broken: a member runs on a node that is not known, or its minimum is still binding.
  bool unbreakable = false;
  int64_t version = 0;

  bool operator==(const GroupState&) const = default;
};

struct View {
  // Rises with every change that could alter an answer, other than the passing of time.
  int64_t version = 0;
  std::shared_ptr<const NodeIndex> index;
  std::shared_ptr<const std::vector<CardKind>> card_kinds;
  // Like `card_kinds`, these only grow. They are null until a node has one.
  std::shared_ptr<const std::vector<std::string>> counted_names;
  std::shared_ptr<const std::vector<Immutable<Geometry>>> geometries;
  std::shared_ptr<const std::vector<NetworkDomain>> network;  // By the names of the HyperNodes.
  // The current slices that have a device which is not local to a node. May be null.
  std::shared_ptr<const std::vector<std::shared_ptr<const DeviceSlice>>> slices_beyond_nodes;
  Chunked<NodeState> nodes;  // Null for an id that is not in index->order.
  Chunked<BudgetState> budgets;
  Chunked<GroupState> groups;
  Chunked<QuotaAccount> accounts;         // By AccountSlot. Null for an account without limits.
  std::shared_ptr<const TeamTree> teams;  // Null unless there is a team.
  std::shared_ptr<const std::vector<TeamTally>> team_use;  // With `teams`: by TeamTree::Account.
  std::vector<NodeId> nodes_in_flux;              // Those with a leaving resident or a hold, by name.
  int32_t nodes_with_slow = 0;                    // How many have NodeState::any_slow,
  int32_t nodes_with_overlap = 0;                 // NodeState::any_overlap,
  int32_t nodes_with_devices = 0;                 // NodeState::has_devices,
  int32_t nodes_with_unlike_cards = 0;            // not NodeState::uniform,
  int32_t nodes_awaiting_probe = 0;               // and NodeState::awaits_probe.
  std::shared_ptr<const RoomValues> room_values;  // What has been learned of the workload. Never null.
  IdleCards idle = {};
  std::shared_ptr<const KeptRoom> kept;  // See core/model/keep.h. Null if there is no keep.

  std::optional<NodeId> FindNode(std::string_view name) const {
    const auto found = index->by_name.find(Absl(name));
    return found == index->by_name.end() ? std::nullopt : std::optional(found->second);
  }
  std::optional<PodRef> FindResident(const Pod& pod) const {
    const std::optional<NodeId> id = FindNode(pod.node);
    if (!id) return std::nullopt;
    const std::vector<Resident>& residents = nodes[*id]->residents;
    const auto found =
        std::ranges::find_if(residents, [&](const Resident& r) { return r.pod->uid == pod.uid; });
    if (found == residents.end()) return std::nullopt;
    return PodRef{*id, static_cast<int32_t>(found - residents.begin())};
  }
};

// Whether the team's pods and holds have less of some vendor's cards than it is guaranteed. For a view with
// teams; false for kNoTeam.
inline bool IsBelowGuarantee(int32_t team, const View& view) {
  for (int32_t vendor = 0; team != kNoTeam && vendor < std::ssize(view.teams->vendors); ++vendor) {
    if ((*view.team_use)[view.teams->Account(team, vendor)].kept() < view.teams->teams[team].min[vendor])
      return true;
  }
  return false;
}

using ViewPtr = std::shared_ptr<const View>;

// Calls `visit(NodeId)` for each of `order`. Fetches ahead, since a pass over many nodes waits on memory.
// `ahead` asks the processor for what `visit` will read beyond NodeState::PrefetchRoom.
template <typename Visit, typename Ahead>
void ForEachNode(const View& view, const std::vector<NodeId>& order, Ahead ahead, Visit visit) {
  constexpr size_t kAhead = 4;
  const bool devices = view.nodes_with_devices > 0;
  for (size_t i = 0; i < order.size(); ++i) {
    if (devices && i + 2 * kAhead < order.size()) [[unlikely]]
      PrefetchDevices(*view.nodes[order[i + kAhead]], *view.nodes[order[i + 2 * kAhead]]);
    if (i + 2 * kAhead < order.size()) view.nodes[order[i + 2 * kAhead]]->PrefetchRoom();
    if (i + kAhead < order.size()) ahead(*view.nodes[order[i + kAhead]]);
    visit(order[i]);
  }
}

// For a pass that may read the residents of every card.
template <typename Visit>
void ForEachNode(const View& view, const std::vector<NodeId>& order, Visit visit) {
  const auto ahead = [](const NodeState& node) {
    node.PrefetchTiers(1, static_cast<int>(node.priorities.size()));
    node.PrefetchCardResidents();
  };
  ForEachNode(view, order, ahead, visit);
}

}  // namespace cardroom
