#include "core/cluster/victim_groups.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace cardroom {
namespace {

constexpr int32_t kAnyNumber = std::numeric_limits<int32_t>::max();

const Membership& MembershipIn(const Pod& pod, const std::string& key) {
  return *std::ranges::find(pod.groups, key, &Membership::key);
}

// The gangs that cannot run without this one.
std::vector<std::string> LinksOf(const std::string& key, const GangSpec& spec, const Store& store) {
  std::vector<std::string> links = spec.linked;
  if (const auto parent = store.gang_specs.find(spec.parent); parent != store.gang_specs.end()) {
    const std::vector<std::string> siblings = store.ChildrenOf(spec.parent);
    const bool all_needed = parent->second.is_gang && parent->second.minimum >= std::ssize(siblings);
    if (all_needed || parent->second.indivisible) links.insert(links.end(), siblings.begin(), siblings.end());
  }
  std::erase(links, key);
  std::ranges::sort(links);
  links.erase(std::ranges::unique(links).begin(), links.end());
  return links;
}

// With no spec the minimum is unknown, so no member may go singly.
bool Indivisible(const std::optional<GangSpec>& spec) {
  return !spec || spec->indivisible || !spec->problem.empty() || std::ssize(spec->roles) > kMaxRoles;
}

// With a minimum of one, the last member to go is the whole gang anyway.
bool Binds(const std::optional<GangSpec>& spec) {
  return Indivisible(spec) || (spec->is_gang && (spec->minimum > 1 || !spec->roles.empty()));
}

std::vector<int32_t> SpareMembers(const std::optional<GangSpec>& spec, const std::vector<int32_t>& counts) {
  if (Indivisible(spec)) return {0};
  if (!spec->is_gang) return {kAnyNumber};
  std::vector<int32_t> spare = {std::max(0, counts[0] - std::max(spec->minimum, 0))};
  for (size_t i = 0; i < spec->roles.size(); ++i) {
    const RoleMinimum& role = spec->roles[i];
    spare.push_back(role.indivisible ? 0 : std::max(0, counts[i + 1] - std::max(role.minimum, 0)));
  }
  return spare;
}

}  // namespace

bool HasRole(const Pod& pod, const RoleMinimum& role) {
  if (role.selector) return role.selector->Matches(pod.labels);
  return pod.gang() != nullptr && pod.gang()->role == role.name;
}

uint64_t VictimGroups::QuorumsOf(const Pod& pod, const Membership& membership, const Entry& entry) {
  if (membership.victim_group) return (membership.essential ? 1 : 0) | (membership.least_peers > 0 ? 2 : 0);
  uint64_t quorums = 1;
  if (Indivisible(entry.spec) || !entry.spec->is_gang) return quorums;
  for (size_t i = 0; i < entry.spec->roles.size(); ++i) {
    if (HasRole(pod, entry.spec->roles[i])) quorums |= uint64_t{2} << i;
  }
  return quorums;
}

VictimGroups::Entry& VictimGroups::EntryFor(const std::string& key) {
  const auto [found, added] = entries_.try_emplace(key);
  if (added) found->second.id = ids_.Take();
  return found->second;
}

void VictimGroups::Relink(const std::string& key, Entry& entry, std::vector<std::string> links) {
  if (links == entry.links) return;
  for (const std::string& other : entry.links) {
    EntryFor(other).linked_from.erase(key);
    Touch(other);
  }
  entry.links = std::move(links);
  for (const std::string& other : entry.links) {
    EntryFor(other).linked_from.insert(key);
    Touch(other);
  }
}

// Within a namespace it is enough that one side declares a link.
std::vector<GroupId> VictimGroups::LinkedTo(const std::string& key, const Entry& entry) const {
  const auto is_foreign = [](const std::string& linked, const Entry& from) {
    return from.spec && std::ranges::count(from.spec->foreign, linked) > 0;
  };
  std::set<std::string> others = entry.linked_from;
  others.insert(entry.links.begin(), entry.links.end());
  std::vector<GroupId> linked;
  for (const std::string& name : others) {
    const Entry& other = entries_.at(name);
    if (is_foreign(name, entry) == is_foreign(key, other)) linked.push_back(other.id);
  }
  return linked;
}

GroupState VictimGroups::Summarize(const std::string& key, const Entry& entry, const Store& store,
                                   const Ledger& ledger,
                                   const absl::flat_hash_map<std::string, NodeId>& node_ids) const {
  GroupState state;
  std::vector<int32_t> counts(kMaxRoles + 1);
  std::vector<std::string_view> nodes;
  bool held = false;
  int32_t least_peers = 0;
  for (const PodPtr& pod : store.MembersOf(key)) {
    const Membership& membership = MembershipIn(*pod, key);
    state.name = membership.name;
    least_peers = std::max(least_peers, membership.least_peers);
    // Anyone can create a pod on a node that does not exist, and it never starts.
    const bool nowhere =
        pod->node.empty() || (pod->readiness == Readiness::kPending && !node_ids.contains(pod->node));
    const bool running = pod->phase == PodPhase::kActive && !nowhere && !pod->deadline &&
                         ledger.FindClaim(pod->uid) == nullptr;
    if (running) nodes.push_back(pod->node);
    if (running || pod->phase == PodPhase::kSucceeded) {
      ForEachBit(QuorumsOf(*pod, membership, entry), [&](int quorum) { ++counts[quorum]; });
    }
    held = held || (pod->node.empty() && ledger.FindByPod(pod->uid) != nullptr);
  }
  state.spare = SpareMembers(entry.spec, counts);
  if (least_peers > 0) state.spare.push_back(std::max(0, counts[1] - least_peers));
  state.unbreakable = held && entry.spec && counts[0] < entry.spec->minimum;
  std::ranges::sort(nodes);
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  for (const std::string_view node : nodes) {
    const auto found = node_ids.find(Absl(node));
    state.unbreakable = state.unbreakable || found == node_ids.end();
    if (found != node_ids.end()) state.nodes.push_back(found->second);
  }
  state.linked = LinkedTo(key, entry);
  return state;
}

void VictimGroups::Refresh(const Store& store, const Ledger& ledger,
                           const absl::flat_hash_map<std::string, NodeId>& node_ids,
                           absl::flat_hash_set<std::string>& stale_nodes) {
  while (!dirty_.empty()) {
    const std::string key = std::move(dirty_.extract(dirty_.begin()).value());
    const Store::PodSet& members = store.MembersOf(key);
    Entry& entry = EntryFor(key);
    const GangSpec* found = members.empty() ? nullptr : store.SpecOf(key);
    std::optional<GangSpec> spec = found == nullptr ? std::nullopt : std::optional(*found);
    Relink(key, entry, spec ? LinksOf(key, *spec, store) : std::vector<std::string>());
    if (members.empty() && entry.linked_from.empty()) {
      states_.Set(entry.id, nullptr);
      ids_.GiveBack(entry.id);
      entries_.erase(key);
      continue;
    }
    const bool respecified = spec != entry.spec;
    entry.spec = std::move(spec);
    GroupState state = Summarize(key, entry, store, ledger, node_ids);
    const bool tied = Binds(entry.spec) || !state.linked.empty();
    if (std::exchange(entry.tied, tied) != tied || respecified) {
      for (const PodPtr& pod : members) stale_nodes.insert(pod->node);
    }

    const GroupState* old = states_.Find(entry.id);
    if (old != nullptr) state.version = old->version;
    if (old != nullptr && *old == state) continue;
    state.version = ++version_;
    states_.Set(entry.id, std::make_shared<const GroupState>(std::move(state)));
  }
}

absl::InlinedVector<GroupRef, 1> VictimGroups::GroupRefsOf(const Pod& pod) const {
  absl::InlinedVector<GroupRef, 1> group_refs;
  for (const Membership& membership : pod.groups) {
    const Entry& entry = entries_.at(membership.key);
    if (entry.tied) group_refs.push_back({entry.id, QuorumsOf(pod, membership, entry)});
  }
  return group_refs;
}

std::optional<GroupId> VictimGroups::Find(const std::string& key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? std::nullopt : std::optional(found->second.id);
}

}  // namespace cardroom
