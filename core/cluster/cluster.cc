// Objects in, views out. Reservations are in holds.cc, and questions in request_builder.cc.
#include "core/cluster/cluster.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/cluster/cluster_state.h"
#include "core/cluster/hold_review.h"
#include "core/cluster/node_builder.h"

namespace cardroom {
namespace {

// Returns whether that changed anything.
template <typename T>
bool Put(Store::ByName<T>& objects, const std::string& name, const T& object) {
  const auto [found, added] = objects.try_emplace(name, object);
  return added || std::exchange(found->second, object) != object;
}

template <typename T>
bool Erase(Store::ByName<T>& objects, std::string_view name) {
  const auto found = objects.find(name);
  if (found == objects.end()) return false;
  objects.erase(found);
  return true;
}

void TouchAllNodes(ClusterState& cluster) {
  for (const auto& [name, node] : cluster.store.nodes) cluster.stale_nodes.insert(name);
  cluster.changed = true;
}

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

void TouchPodsOn(std::string_view node, ClusterState& cluster) {
  for (const PodPtr& pod : cluster.store.PodsOn(node)) cluster.Touch(*pod);
  cluster.stale_nodes.emplace(node);
}

// A spec bears on its own groups, on its children and, through its parent, on its siblings.
void TouchSpec(const GangSpec& spec, ClusterState& cluster) {
  for (const std::string& key : cluster.store.GroupsUsing(spec.key)) cluster.groups.Touch(key);
  if (!spec.parent.empty() || cluster.any_parents) {
    cluster.any_parents = true;
    for (const std::string& key : cluster.store.ChildrenOf(spec.parent.empty() ? spec.key : spec.parent)) {
      cluster.groups.Touch(key);
    }
  }
}

bool SamePod(const Pod& stored, Pod& pod) {
  if (stored.pending != nullptr && pod.pending != nullptr && *stored.pending == *pod.pending) {
    pod.pending = stored.pending;
  }
  return stored == pod;
}

void EndHoldOfBound(const Pod& pod, ClusterState& cluster) {
  const ReservationPtr reservation = cluster.ledger.FindByPod(pod.uid);
  if (reservation == nullptr) return;
  if (reservation->holds.size() == 1) {
    cluster.events.push_back({ReservationEvent::Kind::kBound, reservation});
  }
  cluster.ledger.Edit(reservation->id, [&](Reservation& edited) {
    std::erase_if(edited.holds, [&](const Hold& hold) { return hold.placement.pod->uid == pod.uid; });
    ++edited.bound;
  });
}

void DropPlanOf(const Pod& pod, ClusterState& cluster) {
  const ReservationPtr reservation = cluster.ledger.FindByPod(pod.uid);
  if (reservation == nullptr) return;
  // A hold that is binding would outlast the drop, and its pod is gone.
  cluster.ledger.Edit(reservation->id, [&](Reservation& edited) {
    for (Hold& hold : edited.holds) {
      if (hold.placement.pod->uid == pod.uid) hold.state = HoldState::kReady;
    }
  });
  cluster.Drop(reservation->id, absl::StrCat("pod ", pod.Key(), " was deleted"));
}

void NoteLeaving(const Pod& pod, bool gone, ClusterState& cluster) {
  cluster.budgets.Advance(pod,
                          gone ? DisruptionBudgets::Progress::kGone : DisruptionBudgets::Progress::kEvicted);
  cluster.ledger.MarkEvicted(pod.uid);
  cluster.ledger.RemoveClaim(pod.uid);
}

void Delete(const PodPtr& pod, ClusterState& cluster) {
  cluster.Touch(*pod);
  cluster.store.RemovePod(pod);
  cluster.mix_learner.Remove(*pod);
  DropPlanOf(*pod, cluster);
  NoteLeaving(*pod, /*gone=*/true, cluster);
}

void SetNode(NodeId id, std::shared_ptr<const NodeState> state, ClusterState& cluster) {
  const NodeState* old = cluster.next.nodes.Find(id);
  cluster.quotas.Count(old, -1);
  cluster.quotas.Count(state.get(), 1);
  cluster.mix_learner.Count(old, -1);
  cluster.mix_learner.Count(state.get(), 1);
  const auto change = [&](bool NodeState::*flag) {
    return int{state != nullptr && (*state).*flag} - int{old != nullptr && old->*flag};
  };
  cluster.next.nodes_with_apart += change(&NodeState::any_apart);
  cluster.next.nodes_with_slow += change(&NodeState::any_slow);
  cluster.next.nodes_with_overlap += change(&NodeState::any_overlap);
  cluster.next.nodes_awaiting_probe += change(&NodeState::awaits_probe);
  cluster.in_flux.resize(cluster.node_id_pool.size());
  cluster.in_flux[id] = state != nullptr && (state->any_leaving || !state->holds.empty());
  cluster.next.nodes.Set(id, std::move(state));
}

void RebuildNode(const std::string& name, ClusterState& cluster) {
  const auto node = cluster.store.nodes.find(name);
  if (node == cluster.store.nodes.end()) {
    for (const ReservationPtr& reservation : cluster.ledger.ReservationsOn(name)) {
      cluster.Drop(reservation->id, absl::StrCat("node ", name, " is gone"));
    }
    return;
  }
  auto state = std::allocate_shared<NodeState>(ArenaAllocator<NodeState>(), BuildNode(node->second, cluster));
  state->version = ++cluster.next.version;
  SetNode(cluster.node_ids.at(name), state, cluster);
  ReviewHolds(*state, cluster);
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
  return !cluster.stale_nodes.empty() || cluster.groups.dirty();
}

}  // namespace

void ClusterState::Touch(const Pod& pod) {
  if (!pod.node.empty()) stale_nodes.insert(pod.node);
  for (const Membership& group : pod.groups) groups.Touch(group.key);
  changed = true;
  if (quota_waits.empty()) return;
  if (const auto waits = quota_waits.extract(pod.uid))
    stale_nodes.insert(waits.mapped().begin(), waits.mapped().end());
}

Cluster::Cluster(Settings settings) : state_(std::make_unique<ClusterState>()) {
  state_->settings = settings;
  state_->next.card_kinds = std::make_shared<const std::vector<CardKind>>();
}
Cluster::Cluster(const Cluster& other) : state_(std::make_unique<ClusterState>(*other.state_)) {}
Cluster::Cluster(Cluster&& other) noexcept = default;
Cluster& Cluster::operator=(Cluster other) noexcept {
  state_.swap(other.state_);
  return *this;
}
Cluster::~Cluster() = default;

const Settings& Cluster::settings() const { return state_->settings; }
const Store& Cluster::store() const { return state_->store; }
const Ledger& Cluster::ledger() const { return state_->ledger; }
absl::Time Cluster::NextDeadline() const {
  const auto& timed = state_->timed_nodes;
  return timed.empty() ? state_->next_deadline : std::min(state_->next_deadline, timed.begin()->first);
}
std::vector<ReservationEvent> Cluster::TakeEvents() { return std::exchange(state_->events, {}); }

void Cluster::Apply(Node node) {
  std::shared_ptr<const Node>& stored = state_->store.nodes[node.name];
  if (stored != nullptr && *stored == node) return;
  if (stored == nullptr) {
    state_->node_ids[node.name] = state_->node_id_pool.Take();
    TouchPodsOn(node.name, *state_);
  }
  state_->stale_index = state_->stale_index || stored == nullptr || stored->labels != node.labels ||
                        stored->taints != node.taints || stored->cordoned != node.cordoned;
  state_->stale_nodes.insert(node.name);
  stored = std::make_shared<const Node>(std::move(node));
}

void Cluster::RemoveNode(std::string_view name) {
  const auto found = state_->node_ids.find(Absl(name));
  if (found == state_->node_ids.end()) return;
  SetNode(found->second, nullptr, *state_);
  state_->node_id_pool.GiveBack(found->second);
  state_->node_ids.erase(found);
  state_->stale_index = true;
  TouchPodsOn(name, *state_);
  Erase(state_->store.nodes, name);
}

void Cluster::Apply(Devices devices) {
  std::shared_ptr<const Devices>& stored = state_->store.devices[devices.node];
  if (stored != nullptr && *stored == devices) return;
  state_->stale_nodes.insert(devices.node);
  stored = std::make_shared<const Devices>(std::move(devices));
}

void Cluster::RemoveDevices(std::string_view node) {
  state_->stale_nodes.emplace(node);
  Erase(state_->store.devices, node);
}

void Cluster::Apply(Pod pod) {
  if (pod.node.empty() && pod.pending == nullptr) pod.pending = std::make_shared<const PendingSpec>();
  Store& store = state_->store;
  const PodPtr old = store.FindPod(pod.ns, pod.name);
  if (old != nullptr && old->uid == pod.uid) {
    if (SamePod(*old, pod)) return;
    state_->Touch(*old);
    store.RemovePod(old);
  } else if (old != nullptr) {
    Delete(old, *state_);
  }
  // Only a hand-written file gives two pods one UID. Both take up room.
  if (store.FindPodByUid(pod.uid) != nullptr) absl::StrAppend(&pod.uid, "/", pod.Key());

  const auto added = std::make_shared<const Pod>(std::move(pod));
  store.AddPod(added);
  state_->mix_learner.Add(*added, old.get());
  state_->Touch(*added);
  const bool finished = added->phase != PodPhase::kActive;
  if (!added->node.empty()) {
    EndHoldOfBound(*added, *state_);
  } else if (finished || added->deadline) {
    DropPlanOf(*added, *state_);
  }
  if (finished || added->deadline) NoteLeaving(*added, finished, *state_);
}

void Cluster::RemovePod(std::string_view ns, std::string_view name, std::string_view uid) {
  const PodPtr pod = state_->store.FindPod(ns, name);
  if (pod != nullptr && (uid.empty() || pod->uid == uid)) {
    Delete(pod, *state_);
  } else if (const ReservationPtr reservation = state_->ledger.FindByPod(uid)) {
    DropPlanOf(*reservation->Find(uid)->placement.pod,
               *state_);  // It came with its request, and was never stored.
  }
}

void Cluster::AddRemnant(const Pod& removed, absl::Time until) {
  // No pod can have such a name, so one that is created in its place does not replace it.
  const std::string name = absl::StrCat(removed.name, " (deleted, ", removed.uid.substr(0, 8), ")");
  Store& store = state_->store;
  if (store.FindPodByUid(removed.uid) != nullptr || store.FindPod(removed.ns, name) != nullptr) return;
  store.AddPod(std::make_shared<const Pod>(Pod{.ns = removed.ns,
                                               .name = name,
                                               .uid = removed.uid,
                                               .node = removed.node,
                                               .kind = PodKind::kRemnant,
                                               .priority = store.PriorityOf(removed),
                                               .started = removed.started,
                                               .deadline = until,
                                               .gpu = removed.gpu,
                                               .hand_off = removed.hand_off}));
  state_->stale_nodes.insert(removed.node);
  state_->timed_nodes.emplace(until, removed.node);
}

void Cluster::Apply(Budget budget) {
  const std::string ns = budget.ns;
  if (state_->budgets.Apply(std::move(budget))) state_->stale_namespaces.emplace(ns);
}

void Cluster::RemoveBudget(std::string_view ns, std::string_view name) {
  if (state_->budgets.Remove(ns, name)) state_->stale_namespaces.emplace(ns);
}

void Cluster::Apply(PriorityClass priority_class) {
  if (Put(state_->store.priority_classes, priority_class.name, priority_class)) TouchAllNodes(*state_);
}

void Cluster::RemovePriorityClass(std::string_view name) {
  if (Erase(state_->store.priority_classes, name)) TouchAllNodes(*state_);
}

void Cluster::Apply(Quota quota) {
  if (!state_->store.quotas.contains(quota.ns)) state_->stale_namespaces.insert(quota.ns);
  state_->changed |= Put(state_->store.quotas[quota.ns], quota.name, quota);
}

void Cluster::RemoveQuota(std::string_view ns, std::string_view name) {
  const auto found = state_->store.quotas.find(ns);
  if (found == state_->store.quotas.end()) return;
  state_->changed |= Erase(found->second, name);
  if (found->second.empty()) state_->store.quotas.erase(found);
}

void Cluster::Apply(ElasticQuota quota) {
  auto& quotas = state_->store.elastic_quotas;
  const auto old = quotas.find(quota.name);
  const bool same_pods =
      old != quotas.end() && old->second.ns == quota.ns && old->second.namespaces == quota.namespaces;
  state_->changed |= Put(quotas, quota.name, quota);
  if (same_pods) return;
  state_->quotas.MapNamespaces(state_->store);
  TouchAllNodes(*state_);
}

void Cluster::RemoveElasticQuota(std::string_view ns, std::string_view name) {
  auto& quotas = state_->store.elastic_quotas;
  const auto found = quotas.find(name);
  if (found == quotas.end() || found->second.ns != ns) return;
  quotas.erase(found);
  state_->quotas.MapNamespaces(state_->store);
  TouchAllNodes(*state_);
}

void Cluster::Apply(GangSpec spec) {
  const auto old = state_->store.gang_specs.find(spec.key);
  if (old != state_->store.gang_specs.end()) {
    if (old->second == spec) return;
    TouchSpec(old->second, *state_);
  }
  Put(state_->store.gang_specs, spec.key, spec);
  TouchSpec(spec, *state_);
}

void Cluster::RemoveGangSpec(std::string_view key) {
  const auto found = state_->store.gang_specs.find(key);
  if (found == state_->store.gang_specs.end()) return;
  TouchSpec(found->second, *state_);
  state_->store.gang_specs.erase(found);
}

void Cluster::Apply(PreemptionPolicy policy) {
  state_->changed |= Put(state_->store.policies, policy.name, policy);
}

void Cluster::RemovePolicy(std::string_view name) { state_->changed |= Erase(state_->store.policies, name); }

void Cluster::Apply(Queue queue) { state_->changed |= Put(state_->store.queues, queue.name, queue); }

void Cluster::RemoveQueue(std::string_view name) { state_->changed |= Erase(state_->store.queues, name); }

ViewPtr Cluster::Publish(absl::Time now) {
  ClusterState& cluster = *state_;
  cluster.now = now;
  TouchTimedNodes(cluster);
  if (now >= cluster.next_deadline || cluster.budgets.has_new_departures()) ExpireHolds(now, cluster);
  TouchStaleNamespaces(cluster);
  // A review may drop a plan, which frees room and victims on other nodes: go on until nothing moves.
  while (AbsorbLedger(cluster)) {
    cluster.changed = true;
    cluster.groups.Refresh(cluster.store, cluster.ledger, cluster.node_ids, cluster.stale_nodes);
    std::vector<std::string> names(cluster.stale_nodes.begin(), cluster.stale_nodes.end());
    cluster.stale_nodes = {};
    std::ranges::sort(names);
    for (const std::string& name : names) RebuildNode(name, cluster);
  }
  if (!cluster.changed && cluster.published_budgets == cluster.budgets.version()) return cluster.published;

  if (std::exchange(cluster.stale_index, false)) cluster.next.index = BuildIndex(cluster.next);
  cluster.next.nodes_in_flux.clear();
  for (const NodeId id : cluster.next.index->order) {
    if (cluster.in_flux[id]) cluster.next.nodes_in_flux.push_back(id);
  }
  cluster.mix_learner.Publish(cluster.next);
  cluster.next.budgets = cluster.budgets.states();
  cluster.next.groups = cluster.groups.states();
  ++cluster.next.version;
  cluster.changed = false;
  cluster.published_budgets = cluster.budgets.version();
  return cluster.published = std::make_shared<const View>(cluster.next);
}

ViewPtr WithNodes(const View& view, std::vector<Node> nodes) {
  auto copy = std::make_shared<View>(view);
  absl::flat_hash_map<std::string, NodeId> added;
  for (Node& node : nodes) {
    const NodeId id =
        added.try_emplace(node.name, view.FindNode(node.name).value_or(copy->nodes.size())).first->second;
    NodeState state = EmptyNode(std::make_shared<const Node>(std::move(node)), nullptr, *copy);
    copy->nodes.Set(id, std::make_shared<const NodeState>(std::move(state)));
  }
  copy->index = BuildIndex(*copy);
  return copy;
}

}  // namespace cardroom
