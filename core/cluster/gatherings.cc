#include "core/cluster/gatherings.h"

#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "core/rules/domains.h"

namespace cardroom {
namespace {

// A rule, with the groups whose members it is for.
struct ScopedRule {
  const GatherRule* rule = nullptr;
  std::set<std::string> groups;
  bool on_pods = false;  // It binds only the pods that carry it.

  bool Binds(const Pod& pod) const {
    const auto in_group = [&](const Membership& group) { return groups.contains(group.key); };
    if (!groups.empty() && std::ranges::none_of(pod.groups, in_group)) return false;
    if (on_pods) return std::ranges::count(pod.gather_rules, *rule) > 0;
    return (rule->roles.empty() || std::ranges::count(rule->roles, pod.gang()->role) > 0) &&
           (!rule->selector || rule->selector->Matches(pod.labels));
  }

  // Equal for the pods that it gathers together.
  std::vector<std::string> PartOf(const Pod& pod) const {
    std::vector<std::string> values;
    for (const std::string& key : rule->split_by) values.emplace_back(pod.labels.Get(key).value_or(""));
    return values;
  }

  bool operator==(const ScopedRule& other) const { return *rule == *other.rule && groups == other.groups; }
};

void AddRulesOfGang(const Pod& pod, const Store& store, std::vector<ScopedRule>& rules) {
  const Membership& gang = *pod.gang();
  const GangSpec* spec = store.SpecOf(gang.key);
  if (spec == nullptr) spec = gang.declared ? &*gang.declared : store.GangSpecOf(pod);
  if (spec == nullptr) return;
  for (const GatherRule& rule : spec->gather_rules) {
    ScopedRule scoped{&rule, {gang.key}};
    if (rule.with_linked) scoped.groups.insert(spec->linked.begin(), spec->linked.end());
    if (std::ranges::count(rules, scoped) == 0) rules.push_back(std::move(scoped));
  }
  const auto parent = store.gang_specs.find(spec->parent);
  if (parent == store.gang_specs.end()) return;
  for (const GatherRule& rule : parent->second.gather_rules) {
    const std::vector<std::string> children = store.ChildrenOf(spec->parent);
    const ScopedRule scoped{&rule, {children.begin(), children.end()}};
    if (std::ranges::count(rules, scoped) == 0) rules.push_back(scoped);
  }
}

std::vector<ScopedRule> RulesOf(const std::vector<Member>& members, const Store& store) {
  std::vector<ScopedRule> rules;
  std::set<std::string_view> gangs;
  for (const Member& member : members) {
    const Pod& pod = *member.pod;
    if (pod.gang() != nullptr && gangs.insert(pod.gang()->key).second) AddRulesOfGang(pod, store, rules);
    for (const GatherRule& rule : pod.gather_rules) {
      ScopedRule scoped{.rule = &rule, .on_pods = true};
      // A job's pods may each have a gang of their own, which their scheduler has made.
      if (const Membership* group = pod.job() != nullptr ? pod.job() : pod.gang())
        scoped.groups = {group->key};
      if (std::ranges::count(rules, scoped) == 0) rules.push_back(std::move(scoped));
    }
  }
  return rules;
}

Reason NoSuchLevel(const std::string& level, const std::string& object) {
  return {
      "NO_SUCH_LEVEL", "its members must share a domain of the level {}, which {} defines", {level, object}};
}

Gathering ByTiers(const GatherRule& rule, const RuleStore& objects, RuleFindings& findings) {
  const bool hard = rule.required_tier || !rule.required.empty();
  if (hard && findings.DoubtIfHidden(objects, "hypernodes.topology.volcano.sh")) return {};
  std::optional<int32_t> highest = rule.required_tier;
  std::set<int32_t> tiers;
  for (const auto& [name, domain] : objects.All<HyperNode>()) {
    if (hard) findings.DoubtIfUnreadable("HyperNode", *domain);
    if (!rule.required.empty() && domain->tier_name == rule.required) highest = domain->tier;
    tiers.insert(domain->tier);
  }
  if (rule.required_tier && tiers.empty())
    findings.Doubt("its members must share a HyperNode, and none is known");
  if (hard && !highest) findings.Refuse(NoSuchLevel(rule.required, "no HyperNode"));
  // Volcano takes the whole cluster for the tier above all others.
  Gathering gathering{.required = highest && *highest <= (tiers.empty() ? 0 : *tiers.rbegin())};
  if (gathering.required) tiers.erase(std::next(tiers.insert(*highest).first), tiers.end());
  for (const int32_t tier : tiers)
    gathering.levels.push_back({.name = absl::StrCat("HyperNode of tier ", tier), .tier = tier});
  return gathering;
}

// Null if there is none. KAI has used Kueue's objects, and Kueue's pods do not say which one is theirs.
std::shared_ptr<const Topology> TopologyFor(const GatherRule& rule, const RuleStore& objects) {
  if (auto own = objects.Find<Topology>(Topology::Key(rule.source, rule.topology))) return own;
  if (rule.source == TopologySource::kKai)
    return objects.Find<Topology>(Topology::Key(TopologySource::kKueue, rule.topology));
  const std::string& level = rule.required.empty() ? rule.preferred : rule.required;
  for (const auto& [name, topology] : objects.All<Topology>()) {
    if (rule.source == TopologySource::kKueue && name.starts_with(Topology::Key(rule.source, "")) &&
        std::ranges::count(topology->levels, level, &Topology::Level::name) > 0)
      return topology;
  }
  return nullptr;
}

std::string_view KindOf(TopologySource source) {
  if (source == TopologySource::kKoordinator) return "clusternetworktopologies.scheduling.koordinator.sh";
  if (source == TopologySource::kKai) return "topologies.kai.scheduler";
  return source == TopologySource::kKueue ? "topologies.kueue.x-k8s.io" : "";
}

Gathering ByLevels(const GatherRule& rule, const RuleStore& objects, RuleFindings& findings) {
  const bool hard = !rule.required.empty();
  const std::shared_ptr<const Topology> topology = TopologyFor(rule, objects);
  const bool doubted = hard && (topology != nullptr ? findings.DoubtIfUnreadable("Topology", *topology)
                                                    : findings.DoubtIfHidden(objects, KindOf(rule.source)));
  std::vector<Topology::Level> path = topology != nullptr ? topology->levels : std::vector<Topology::Level>();
  // Without an object, a level that is named by its label needs none.
  for (const std::string& name : {rule.required, rule.preferred}) {
    if (topology == nullptr && rule.source != TopologySource::kKoordinator && !name.empty())
      path.push_back({name, {name}});
  }
  const auto depth = [&](const std::string& name) {
    const auto found = std::ranges::find(path, name, &Topology::Level::name);
    return found == path.end() ? 0 : found - path.begin() + 1;
  };
  if (hard && depth(rule.required) == 0) {
    const bool koordinator = rule.source == TopologySource::kKoordinator;
    if (!doubted)
      findings.Refuse(NoSuchLevel(rule.required, koordinator ? "no ClusterNetworkTopology named default"
                                                             : "no Topology named " + rule.topology));
    return {};
  }
  Gathering gathering{.required = hard};
  const ptrdiff_t widest = hard ? depth(rule.required) : 1;
  for (ptrdiff_t i = std::max(depth(rule.preferred), depth(rule.required)); i >= widest; --i)
    gathering.levels.push_back({path[i - 1].name, {path.begin(), path.begin() + i}});
  return gathering;
}

// Where the pods are that the rule gathers with this member, other than the request's own.
std::vector<std::string> NodesBeside(const Pod& member, const ScopedRule& scoped, const Store& store,
                                     const Ledger& ledger, const std::set<std::string_view>& own) {
  std::set<std::string> nodes;
  for (const std::string& group : scoped.groups) {
    for (const PodPtr& pod : store.MembersOf(group)) {
      if (own.contains(pod->uid) || pod->phase != PodPhase::kActive || pod->deadline ||
          ledger.FindClaim(pod->uid) != nullptr || !scoped.Binds(*pod) ||
          scoped.PartOf(*pod) != scoped.PartOf(member))
        continue;
      const ReservationPtr held = ledger.FindByPod(pod->uid);
      nodes.insert(held ? held->Find(pod->uid)->placement.node : pod->node);
    }
  }
  nodes.erase("");
  return {nodes.begin(), nodes.end()};
}

void AddNodesBelow(const HyperNode& domain, const RuleStore& rules, const View& view,
                   std::set<const HyperNode*>& visited, std::map<const HyperNode*, std::vector<NodeId>>& own,
                   std::vector<NodeId>& nodes) {
  if (!visited.insert(&domain).second) return;
  const auto [entry, added] = own.try_emplace(&domain);
  std::vector<NodeId>& direct = entry->second;
  for (size_t i = 0; added && i < domain.nodes.size(); ++i)
    ForEachMatch(view, domain.nodes[i], [&](NodeId id) { direct.push_back(id); });
  for (size_t i = 0; added && i < domain.node_patterns.size(); ++i) {
    const RE2 pattern(domain.node_patterns[i], RE2::Quiet);
    std::ranges::copy_if(view.index->order, std::back_inserter(direct),
                         [&](NodeId id) { return RE2::PartialMatch(view.nodes[id]->node->name, pattern); });
  }
  nodes.insert(nodes.end(), direct.begin(), direct.end());
  for (const std::string& name : domain.children) {
    if (const auto child = rules.Find<HyperNode>(name))
      AddNodesBelow(*child, rules, view, visited, own, nodes);
  }
}

}  // namespace

RuleFindings FindGatherings(const Store& store, const Ledger& ledger, Request& request) {
  RuleFindings findings;
  for (const ScopedRule& scoped : RulesOf(request.members, store)) {
    const GatherRule& rule = *scoped.rule;
    std::set<std::string_view> own;
    std::map<std::vector<std::string>, std::vector<Member*>> parts;
    for (Member& member : request.members) {
      own.insert(member.pod->uid);
      if (scoped.Binds(*member.pod)) parts[scoped.PartOf(*member.pod)].push_back(&member);
    }
    if (parts.empty()) continue;
    Gathering gathering = rule.source == TopologySource::kVolcano ? ByTiers(rule, store.rules, findings)
                                                                  : ByLevels(rule, store.rules, findings);
    if (gathering.levels.empty()) continue;
    for (const auto& [part, members] : parts) {
      for (Member* member : members)
        member->gatherings.push_back(static_cast<int32_t>(request.gatherings.size()));
      gathering.beside = NodesBeside(*members.front()->pod, scoped, store, ledger, own);
      request.gatherings.push_back(gathering);
    }
  }
  return findings;
}

std::vector<NetworkDomain> BuildNetwork(const RuleStore& rules, const View& view) {
  std::map<std::string_view, int32_t> parent_tiers;
  for (const auto& [name, parent] : rules.All<HyperNode>()) {
    for (const std::string& child : parent->children) {
      int32_t& tier = parent_tiers.try_emplace(child, parent->tier).first->second;
      tier = std::min(tier, parent->tier);
    }
  }
  std::vector<NetworkDomain> network;
  std::map<const HyperNode*, std::vector<NodeId>> own;
  for (const auto& [name, hyper_node] : rules.All<HyperNode>()) {
    NetworkDomain& domain = network.emplace_back(NetworkDomain{.tier = hyper_node->tier});
    if (const auto parent = parent_tiers.find(name);
        parent != parent_tiers.end() && parent->second > domain.tier)
      domain.parent_tier = parent->second;
    std::set<const HyperNode*> visited;
    AddNodesBelow(*hyper_node, rules, view, visited, own, domain.nodes);
    std::ranges::sort(domain.nodes, {}, [&](NodeId id) { return view.index->rank[id]; });
    domain.nodes.erase(std::ranges::unique(domain.nodes).begin(), domain.nodes.end());
  }
  return network;
}

}  // namespace cardroom
