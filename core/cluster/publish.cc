// Sums changes up into the next view.
#include "core/cluster/cluster.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/cluster/cluster_state.h"
#include "core/cluster/gatherings.h"
#include "core/cluster/hold_review.h"
#include "core/cluster/node_builder.h"
#include "core/cluster/rule_review.h"
#include "core/cluster/team_review.h"

namespace cardroom {
namespace {

void TouchStaleNamespaces(ClusterState& cluster) {
  if (cluster.stale_namespaces.empty()) return;
  for (const auto& [id, reservation] : cluster.ledger.reservations()) {
    for (const Hold& hold : reservation->holds) {
      if (cluster.stale_namespaces.contains(hold.placement.pod->ns))
        cluster.stale_nodes.insert(hold.placement.node);
    }
  }
  for (const std::string& ns : std::exchange(cluster.stale_namespaces, {})) {
    for (const PodPtr& pod : cluster.store.PodsIn(ns)) cluster.stale_nodes.insert(pod->node);
  }
}

void TouchTimedNodes(ClusterState& cluster) {
  while (!cluster.timed_nodes.empty() && cluster.timed_nodes.begin()->first <= cluster.now) {
    const std::string node = cluster.timed_nodes.extract(cluster.timed_nodes.begin()).value().second;
    for (const PodPtr& pod : Store::PodSet(cluster.store.PodsOn(node))) {
      if (pod->kind != PodKind::kRemnant || pod->deadline > cluster.now) continue;
      cluster.Touch(*pod);
      cluster.store.RemovePod(pod);
    }
    cluster.stale_nodes.insert(node);
  }
}

// Returns whether anything is left to sum up.
bool AbsorbLedger(ClusterState& cluster) {
  const Ledger::Changes changes = cluster.ledger.TakeChanges();
  cluster.stale_nodes.insert(changes.nodes.begin(), changes.nodes.end());
  for (const PodPtr& pod : changes.pods) cluster.Touch(*pod);
  for (const PodPtr& pod : changes.spared) cluster.budgets.Refund(*pod);
  return !cluster.stale_nodes.empty() || !cluster.stale_namespaces.empty() || cluster.groups.dirty();
}

// Returns the nodes that have holds to review, by name. A node that is gone has no state.
auto RebuildStaleNodes(ClusterState& cluster) {
  std::vector<std::string> names(cluster.stale_nodes.begin(), cluster.stale_nodes.end());
  cluster.stale_nodes = {};
  std::ranges::sort(names);
  std::vector<std::pair<std::string, std::shared_ptr<NodeState>>> with_holds;
  for (const std::string& name : names) {
    std::shared_ptr<NodeState> state;
    if (const auto node = cluster.store.nodes.find(name); node != cluster.store.nodes.end()) {
      state = std::allocate_shared<NodeState>(ArenaAllocator<NodeState>(), BuildNode(node->second, cluster));
      state->version = ++cluster.next.version;
      cluster.SetNode(cluster.node_ids.at(name), state);
    }
    if (state == nullptr || !state->holds.empty()) with_holds.emplace_back(name, state);
  }
  return with_holds;
}

void ReviewNode(const std::string& name, const NodeState* state, ClusterState& cluster) {
  if (cluster.ledger.changes().nodes.contains(name)) return;  // It is stale again, so its turn will come.
  if (state != nullptr) return ReviewHolds(*state, cluster);
  for (const ReservationPtr& reservation : cluster.ledger.ReservationsOn(name))
    cluster.Drop(reservation->id, absl::StrCat("node ", name, " is gone"));
}

ViewPtr NextView(ClusterState& cluster) {
  View& next = cluster.next;
  if (cluster.stale_index) next.index = BuildIndex(next);
  if (cluster.stale_index || cluster.stale_network)
    next.network =
        std::make_shared<const std::vector<NetworkDomain>>(BuildNetwork(cluster.store.rules, next));
  cluster.stale_index = cluster.stale_network = false;
  next.nodes_in_flux.clear();
  for (const NodeId id : next.index->order) {
    if (cluster.in_flux[id]) next.nodes_in_flux.push_back(id);
  }
  cluster.mix_learner.Publish(next);
  cluster.quotas.Publish(next);
  cluster.teams.Publish(next);
  next.budgets = cluster.budgets.states();
  next.groups = cluster.groups.states();
  ++next.version;
  return std::make_shared<const View>(next);
}

}  // namespace

void ClusterState::TouchAllNodes() {
  for (const auto& [name, node] : store.nodes) stale_nodes.insert(name);
  changed = true;
}

void ClusterState::SetNode(NodeId id, std::shared_ptr<const NodeState> state) {
  const NodeState* old = next.nodes.Find(id);
  quotas.Count(old, -1);
  quotas.Count(state.get(), 1);
  teams.Count(old, -1);
  teams.Count(state.get(), 1);
  mix_learner.Count(old, -1);
  mix_learner.Count(state.get(), 1);
  const auto change = [&](bool NodeState::*flag) {
    return int{state != nullptr && (*state).*flag} - int{old != nullptr && old->*flag};
  };
  next.nodes_with_slow += change(&NodeState::any_slow);
  next.nodes_with_overlap += change(&NodeState::any_overlap);
  next.nodes_with_devices += change(&NodeState::has_devices);
  next.nodes_with_unlike_cards += int{state != nullptr} - int{old != nullptr} - change(&NodeState::uniform);
  next.nodes_awaiting_probe += change(&NodeState::awaits_probe);
  in_flux.resize(node_id_pool.size());
  in_flux[id] = state != nullptr && (state->any_leaving || !state->holds.empty());
  next.nodes.Set(id, std::move(state));
}

ViewPtr Cluster::Publish(absl::Time now) {
  constexpr int kReviewsBetweenPauses = 32;
  ClusterState& cluster = *state_;
  cluster.now = now;
  TouchTimedNodes(cluster);
  if (cluster.teams.Refresh()) cluster.TouchAllNodes();
  if (now >= cluster.next_deadline || cluster.budgets.has_new_departures()) ExpireHolds(now, cluster);

  // A review may drop a plan, which frees room and victims on other nodes: go on until nothing moves.
  while (AbsorbLedger(cluster)) {
    cluster.changed = true;
    cluster.groups.Refresh(cluster.store, cluster.ledger, cluster.node_ids, cluster.stale_nodes);
    decltype(RebuildStaleNodes(cluster)) rebuilt;
    unlocked_([&] {
      TouchStaleNamespaces(cluster);
      rebuilt = RebuildStaleNodes(cluster);
    });
    for (size_t i = 0; i < rebuilt.size(); ++i) {
      ReviewNode(rebuilt[i].first, rebuilt[i].second.get(), cluster);
      if ((i + 1) % kReviewsBetweenPauses == 0) unlocked_([] {});
    }
  }
  if (!cluster.changed && cluster.published_budgets == cluster.budgets.version()) return cluster.published;

  ViewPtr view;
  std::vector<ReservationId> broken;
  unlocked_([&] {
    view = NextView(cluster);
    broken = FindRuleBreakers(view, cluster);
  });
  cluster.unverified.clear();
  for (const ReservationId id : broken)
    cluster.Drop(id, "its affinity, spread or volumes no longer allow the place that was held");
  if (!broken.empty()) return Publish(now);
  if (std::optional<LapsedPlan> lapsed = FindLapsedPlan(*view, cluster.ledger)) {
    cluster.Drop(lapsed->id, std::move(lapsed->reason));
    return Publish(now);
  }
  cluster.changed = false;
  cluster.published_budgets = cluster.budgets.version();
  cluster.published.swap(view);
  unlocked_([&] { view = nullptr; });  // Freeing the old one can take as long as building it.
  return cluster.published;
}

}  // namespace cardroom
