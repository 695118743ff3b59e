// Objects in. Views go out in publish.cc, reservations are in holds.cc, and requests in request_builder.cc.
#include "core/cluster/cluster.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/cluster/cluster_state.h"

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

// Its claims may be seen allocated only after it is seen bound.
void KeepGrants(const Pod* old, const Ledger& ledger, Pod& pod) {
  if (old != nullptr && old->uid == pod.uid && !old->node.empty()) {
    pod.granted = old->granted;
  } else if (const ReservationPtr reservation = ledger.FindByPod(pod.uid)) {
    const Hold& hold = *reservation->Find(pod.uid);
    if (hold.state == HoldState::kBinding && hold.placement.node == pod.node &&
        !hold.placement.claims.empty())
      pod.granted = Immutable(hold.placement.claims);
  }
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

}  // namespace

void ClusterState::Touch(const Pod& pod) {
  if (!pod.node.empty()) stale_nodes.insert(pod.node);
  for (const Membership& group : pod.groups) groups.Touch(group.key);
  changed = true;
  if (!store.dra.claims().empty()) {
    for (const DeviceClaimPtr& claim : store.dra.ClaimsReservedFor(pod.uid)) Touch(*claim);
  }
  if (remote_waits.empty()) return;
  if (const auto waits = remote_waits.extract(pod.uid))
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
DisruptionBudgets& Cluster::budgets() { return state_->budgets; }
const ViewPtr& Cluster::view() const { return state_->published; }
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
  state_->SetNode(found->second, nullptr);
  state_->device_tables.erase(Absl(name));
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
  pod.signature = Signature::Of(pod);
  Store& store = state_->store;
  const PodPtr old = store.FindPod(pod.ns, pod.name);
  if (pod.node.empty()) {
    pod.pending = state_->WithDeviceClasses(pod);
    if (pod.pending->under_capacity) state_->quotas.CountCapacity();
  } else if (!pod.granted) {
    KeepGrants(old.get(), state_->ledger, pod);
  }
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
    // It came with its request, and was never stored.
    DropPlanOf(*reservation->Find(uid)->placement.pod, *state_);
  }
}

void Cluster::AddRemnant(const Pod& removed, absl::Time until) {
  // No pod can have such a name, so one that is created in its place does not replace it.
  const std::string name = absl::StrCat(removed.name, " (deleted, ", removed.uid.substr(0, 8), ")");
  Store& store = state_->store;
  if (store.FindPodByUid(removed.uid) != nullptr || store.FindPod(removed.ns, name) != nullptr) return;
  store.AddPod(std::make_shared<const Pod>(Pod{
      .ns = removed.ns,
      .name = name,
      .uid = removed.uid,
      .node = removed.node,
      .kind = PodKind::kRemnant,
      .priority = store.PriorityOf(removed),
      .started = removed.started,
      .deadline = until,
      .requests = {.devices = removed.gpu.counted ? removed.requests.devices : std::vector<NamedAmount>()},
      .granted = removed.granted,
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
  if (Put(state_->store.priority_classes, priority_class.name, priority_class)) state_->TouchAllNodes();
}

void Cluster::RemovePriorityClass(std::string_view name) {
  if (Erase(state_->store.priority_classes, name)) state_->TouchAllNodes();
}

void Cluster::Apply(Quota quota) {
  if (!state_->store.quotas.contains(quota.ns)) state_->stale_namespaces.insert(quota.ns);
  if (!Put(state_->store.quotas[quota.ns], quota.name, quota)) return;
  state_->quotas.ReadNamespace(quota.ns, state_->store);
  state_->changed = true;
}

void Cluster::RemoveQuota(std::string_view ns, std::string_view name) {
  const auto found = state_->store.quotas.find(ns);
  if (found == state_->store.quotas.end()) return;
  state_->changed |= Erase(found->second, name);
  if (found->second.empty()) state_->store.quotas.erase(found);
  state_->quotas.ReadNamespace(std::string(ns), state_->store);
}

void Cluster::Apply(TeamQuota quota) {
  if (!state_->settings.teams) return;
  if (!quota.of_koordinator && state_->quotas.ApplyCapacity(quota)) state_->TouchAllNodes();
  state_->changed |= state_->teams.Apply(std::move(quota));
}

void Cluster::Remove(const TeamQuota& quota) {
  if (!quota.of_koordinator && state_->quotas.RemoveCapacity(quota)) state_->TouchAllNodes();
  state_->changed |= state_->teams.Remove(quota);
}

void Cluster::Apply(ElasticQuota quota) {
  if (quota.team) Apply(*quota.team);
  auto& quotas = state_->store.elastic_quotas;
  const auto old = quotas.find(quota.name);
  const bool same_pods =
      old != quotas.end() && old->second.ns == quota.ns && old->second.namespaces == quota.namespaces;
  state_->changed |= Put(quotas, quota.name, quota);
  state_->quotas.ReadElasticQuota(quota.name, state_->store);
  if (same_pods) return;
  state_->quotas.MapNamespaces(state_->store);
  state_->TouchAllNodes();
}

void Cluster::RemoveElasticQuota(std::string_view ns, std::string_view name) {
  Remove(TeamQuota{.object = absl::StrCat(Absl(ns), "/", Absl(name)), .of_koordinator = true});
  auto& quotas = state_->store.elastic_quotas;
  const auto found = quotas.find(name);
  if (found == quotas.end() || found->second.ns != ns) return;
  quotas.erase(found);
  state_->quotas.ReadElasticQuota(std::string(name), state_->store);
  state_->quotas.MapNamespaces(state_->store);
  state_->TouchAllNodes();
}

void Cluster::Apply(GangSpec spec) {
  const auto old = state_->store.gang_specs.find(spec.key);
  if (old != state_->store.gang_specs.end()) {
    if (old->second == spec) return;
    TouchSpec(old->second, *state_);
  }
  Put(state_->store.gang_specs, spec.key, spec);
  state_->quotas.AddName(spec.queue);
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

void Cluster::Apply(Queue queue) {
  state_->changed |= Put(state_->store.queues, queue.name, queue);
  state_->quotas.ReadQueue(queue.name, state_->store);
}

void Cluster::RemoveQueue(std::string_view name) {
  state_->changed |= Erase(state_->store.queues, name);
  state_->quotas.ReadQueue(std::string(name), state_->store);
}

}  // namespace cardroom
