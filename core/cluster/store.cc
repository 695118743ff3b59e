#include "core/cluster/store.h"

#include <algorithm>
#include <tuple>

#include "core/view/view.h"

namespace cardroom {
namespace {

const Store::PodSet& SetAt(const absl::flat_hash_map<std::string, Store::PodSet>& sets,
                           std::string_view key) {
  static const auto* const kEmpty = new Store::PodSet;
  const auto found = sets.find(Absl(key));
  return found == sets.end() ? *kEmpty : found->second;
}

// Returns whether that emptied the set.
template <typename Map, typename Item>
bool EraseFrom(Map& sets, const std::string& key, const Item& item) {
  const auto found = sets.find(key);
  if (found == sets.end()) return false;
  found->second.erase(item);
  if (!found->second.empty()) return false;
  sets.erase(found);
  return true;
}

bool WaitsForGpu(const Pod& pod) {
  return IsWaiting(pod) && pod.pending->WantsGpu() && !pod.pending->gated();
}

void ForEachGrantedClaim(const Pod& pod, auto visit) {
  if (!pod.granted) return;
  for (const ClaimGrant& grant : *pod.granted) {
    if (!grant.claim.empty()) visit(pod.ns + "/" + grant.claim);
  }
}

const std::string& SpecKey(const Membership& group) {
  return group.spec_key.empty() ? group.key : group.spec_key;
}

}  // namespace

PodPtr Store::FindPod(std::string_view ns, std::string_view name) const {
  const auto in_namespace = by_name_.find(Absl(ns));
  if (in_namespace == by_name_.end()) return nullptr;
  const auto found = in_namespace->second.find(name);
  return found == in_namespace->second.end() ? nullptr : found->second;
}

PodPtr Store::FindPodByUid(std::string_view uid) const {
  const auto& shard = by_uid_[ShardOf(uid)];
  const auto found = shard.find(uid);
  return found == shard.end() ? nullptr : found->second;
}

const Store::PodSet& Store::PodsOn(std::string_view node) const { return SetAt(by_node_, node); }

const Store::PodSet& Store::MembersOf(std::string_view group_key) const {
  return SetAt(by_group_, group_key);
}

const Store::PodSet& Store::UsersOf(std::string_view claim) const { return SetAt(by_claim_, claim); }

const Store::PodSet& Store::GranteesOf(std::string_view claim) const { return SetAt(by_grant_, claim); }

std::vector<std::string> Store::NamespacesWithPods() const {
  std::vector<std::string> names;
  for (const auto& [ns, pods] : by_name_) names.push_back(ns);
  return names;
}

std::vector<PodPtr> Store::PodsIn(std::string_view ns) const {
  std::vector<PodPtr> pods;
  if (const auto found = by_name_.find(Absl(ns)); found != by_name_.end()) {
    for (const auto& [name, pod] : found->second) pods.push_back(pod);
  }
  return pods;
}

const GangSpec* Store::SpecOf(std::string_view group_key) const {
  if (const auto found = gang_specs.find(group_key); found != gang_specs.end()) return &found->second;
  const Pod* oldest = nullptr;
  for (const PodPtr& pod : MembersOf(group_key)) {
    const Membership* gang = pod->gang();
    if (gang == nullptr || gang->key != group_key) continue;
    if (const GangSpec* object = GangSpecOf(*pod)) return object;
    if (gang->declared &&
        (oldest == nullptr || std::tie(pod->created, pod->name) < std::tie(oldest->created, oldest->name))) {
      oldest = pod.get();
    }
  }
  return oldest == nullptr ? nullptr : &*oldest->gang()->declared;
}

std::vector<std::string> Store::GroupsUsing(const std::string& spec_key) const {
  std::vector<std::string> keys = {spec_key};
  if (const auto found = groups_by_spec_.find(spec_key); found != groups_by_spec_.end()) {
    keys.insert(keys.end(), found->second.begin(), found->second.end());
  }
  return keys;
}

std::vector<std::string> Store::ChildrenOf(std::string_view spec_key) const {
  std::vector<std::string> keys;
  for (const auto& [key, spec] : gang_specs) {
    if (spec.parent == spec_key) keys.push_back(key);
  }
  return keys;
}

const GangSpec* Store::GangSpecOf(const Pod& pod) const {
  const Membership* gang = pod.gang();
  if (gang == nullptr) return nullptr;
  const auto found = gang_specs.find(SpecKey(*gang));
  return found == gang_specs.end() ? nullptr : &found->second;
}

const GangSpec* Store::HonouredSpecOf(const Pod& pod) const {
  const Membership* gang = pod.gang();
  return gang != nullptr && gang->honoured ? GangSpecOf(pod) : nullptr;
}

// No name means the global default. Of several defaults, Kubernetes takes the lowest.
const PriorityClass* Store::ClassOf(std::string_view name) const {
  if (!name.empty()) {
    const auto found = priority_classes.find(name);
    return found == priority_classes.end() ? nullptr : &found->second;
  }
  const PriorityClass* lowest = nullptr;
  for (const auto& [class_name, candidate] : priority_classes) {
    if (candidate.global_default && (lowest == nullptr || candidate.value < lowest->value))
      lowest = &candidate;
  }
  return lowest;
}

int32_t Store::PriorityOf(const Pod& pod) const {
  if (const GangSpec* job = HonouredSpecOf(pod)) {
    if (!job->priority_class.empty() || job->default_class) {
      if (const PriorityClass* known = ClassOf(job->priority_class)) return known->value;
    }
    if (job->priority) return *job->priority;
  }
  if (pod.priority) return *pod.priority;
  const PriorityClass* known = ClassOf(pod.priority_class);
  return known == nullptr ? 0 : known->value;
}

bool Store::NeverPreempts(const Pod& pod) const {
  if (pod.pending != nullptr && pod.pending->never_preempts) return true;
  // The API server copies the class's policy along with its value.
  const PriorityClass* known = pod.priority ? nullptr : ClassOf(pod.priority_class);
  return known != nullptr && known->never_preempts;
}

std::string_view Store::QueueOf(const Pod& pod) const {
  const GangSpec* job = HonouredSpecOf(pod);
  return job == nullptr || job->queue.empty() ? std::string_view("default") : job->queue;
}

std::vector<const PodTerm*> Store::TermsAbout(const Pod& pod) const {
  std::vector<const PodTerm*> about;
  for (const std::string& ns : {pod.ns, std::string()}) {
    const auto found = terms_.find(ns);
    if (found == terms_.end()) continue;
    for (const auto& [term, pods] : found->second) {
      if (term.pods.selector.Matches(pod.labels)) about.push_back(&term);
    }
  }
  return about;
}

void Store::CountTerms(const Pod& pod, int change) {
  for (const PodTerm& term : pod.terms) {
    const std::vector<std::string>& listed = term.pods.namespaces;
    const std::string key = listed.size() == 1 && !term.namespace_selector ? listed.front() : "";
    if ((terms_[key][term] += change) == 0) EraseFrom(terms_, key, term);
  }
}

void Store::AddPod(const PodPtr& pod) {
  pod_count_ += by_uid_[ShardOf(pod->uid)].emplace(pod->uid, pod).second ? 1 : 0;
  by_name_[pod->ns].emplace(pod->name, pod);
  for (const Membership& group : pod->groups) {
    by_group_[group.key].insert(pod);
    if (SpecKey(group) != group.key) groups_by_spec_[group.spec_key].insert(group.key);
  }
  if (pod->phase != PodPhase::kActive) return;
  for (const ClaimUse& claim : pod->claims) by_claim_[pod->KeyOf(claim)].insert(pod);
  ForEachGrantedClaim(*pod, [&](const std::string& claim) { by_grant_[claim].insert(pod); });
  if (pod->node.empty()) {
    pending_.insert(pod);
    if (pod->pending != nullptr && pod->pending->under_capacity)
      ++under_capacity_[pod->pending->scheduler_name];
    waiting_gpu_pods_ += int{WaitsForGpu(*pod)};
  } else {
    by_node_[pod->node].insert(pod);
    CountTerms(*pod, 1);
  }
}

void Store::RemovePod(const PodPtr& pod) {
  pod_count_ -= by_uid_[ShardOf(pod->uid)].erase(pod->uid);
  EraseFrom(by_name_, pod->ns, std::string_view(pod->name));
  for (const Membership& group : pod->groups) {
    if (EraseFrom(by_group_, group.key, pod)) EraseFrom(groups_by_spec_, group.spec_key, group.key);
  }
  for (const ClaimUse& claim : pod->claims) EraseFrom(by_claim_, pod->KeyOf(claim), pod);
  ForEachGrantedClaim(*pod, [&](const std::string& claim) { EraseFrom(by_grant_, claim, pod); });
  if (pending_.erase(pod) > 0 && pod->pending != nullptr && pod->pending->under_capacity &&
      --under_capacity_[pod->pending->scheduler_name] == 0)
    under_capacity_.erase(pod->pending->scheduler_name);
  waiting_gpu_pods_ -= int{WaitsForGpu(*pod)};
  if (pod->phase == PodPhase::kActive && !pod->node.empty()) {
    EraseFrom(by_node_, pod->node, pod);
    CountTerms(*pod, -1);
  }
}

}  // namespace cardroom
