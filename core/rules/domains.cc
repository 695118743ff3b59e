#include "core/rules/domains.h"

#include <algorithm>

namespace cardroom {
namespace {

using NodeLists = std::vector<std::vector<NodeId>>;

void ForEachMatchOfAll(const NodeIndex& index, const Selector& selector,
                       absl::FunctionRef<void(NodeId)> visit) {
  std::vector<int32_t> failures(index.rank.size());
  int32_t failed_if_absent = 0;
  for (const Requirement& requirement : selector.requirements) {
    const bool absent_passes = requirement.Accepts(std::nullopt);
    if (!absent_passes) ++failed_if_absent;
    const auto values = index.by_label.find(requirement.key);
    if (values == index.by_label.end()) continue;
    for (const auto& [value, nodes] : values->second) {
      if (requirement.Accepts(value) == absent_passes) continue;
      for (const NodeId id : nodes) failures[id] += absent_passes ? 1 : -1;
    }
  }
  for (const NodeId id : index.order) {
    if (failures[id] + failed_if_absent == 0) visit(id);
  }
}

NodeLists DomainsOfPath(const NodeIndex& index, const std::vector<Topology::Level>& path) {
  std::vector<int32_t> of_node(index.rank.size());
  int32_t count = 1;
  for (const Topology::Level& level : path) {
    std::vector<Domains> by_key;
    for (const std::string& key : level.keys) by_key.push_back(DomainsByLabel(index, key));
    absl::flat_hash_map<std::tuple<int32_t, size_t, int32_t>, int32_t> numbers;
    for (const NodeId id : index.order) {
      const auto own =
          std::ranges::find_if(by_key, [&](const Domains& d) { return d.of_node[id] != kNoDomain; });
      if (own == by_key.end()) of_node[id] = kNoDomain;
      if (of_node[id] == kNoDomain) continue;
      of_node[id] = numbers.try_emplace({of_node[id], own - by_key.begin(), own->of_node[id]}, numbers.size())
                        .first->second;
    }
    count = static_cast<int32_t>(numbers.size());
  }
  NodeLists domains(count);
  for (const NodeId id : index.order) {
    if (of_node[id] != kNoDomain) domains[of_node[id]].push_back(id);
  }
  return domains;
}

NodeLists DomainsOfTier(const View& view, int32_t tier) {
  NodeLists domains;
  for (const NetworkDomain& domain : *view.network) {
    if (domain.tier <= tier && domain.parent_tier > tier && !domain.nodes.empty())
      domains.push_back(domain.nodes);
  }
  std::ranges::stable_sort(domains, {}, [&](const auto& nodes) { return view.index->rank[nodes.front()]; });
  return domains;
}

}  // namespace

void ForEachMatch(const View& view, const Selector& selector, absl::FunctionRef<void(NodeId)> visit) {
  if (selector.matches_nothing) return;
  const NodeIndex& index = *view.index;
  // A selector that lists a few values, as that of a local volume does, is not worth a pass over all nodes.
  const Requirement* first = selector.requirements.empty() ? nullptr : &selector.requirements.front();
  if (first == nullptr || first->op != Requirement::Op::kIn) return ForEachMatchOfAll(index, selector, visit);
  const auto values = index.by_label.find(first->key);
  if (values == index.by_label.end()) return;
  std::vector<NodeId> listed;
  for (auto value = first->values.begin(); value != first->values.end(); ++value) {
    const auto nodes = values->second.find(*value);
    if (nodes != values->second.end() && std::find(first->values.begin(), value, *value) == value)
      listed.insert(listed.end(), nodes->second.begin(), nodes->second.end());
  }
  const bool alone = selector.requirements.size() == 1;
  if (!alone && listed.size() > index.order.size() / 16) return ForEachMatchOfAll(index, selector, visit);
  for (const NodeId id : listed) {
    if (alone || view.nodes[id]->node->Matches(selector)) visit(id);
  }
}

std::vector<bool> NodesMatching(const View& view, const NodeTerms& terms) {
  std::vector<bool> matching(view.index->rank.size(), terms.empty());
  for (const Selector& term : terms) ForEachMatch(view, term, [&](NodeId id) { matching[id] = true; });
  return matching;
}

std::vector<bool> NodesSelectedBy(const View& view, const PendingSpec& pending) {
  if (pending.node_selector == Selector{})
    return pending.node_affinity.empty() ? std::vector<bool>() : NodesMatching(view, pending.node_affinity);
  const std::vector<bool> by_affinity = NodesMatching(view, pending.node_affinity);
  std::vector<bool> selected(by_affinity.size());
  ForEachMatch(view, pending.node_selector, [&](NodeId id) { selected[id] = by_affinity[id]; });
  return selected;
}

void ForEachTainted(const NodeIndex& index, const PendingSpec& pending,
                    absl::FunctionRef<void(NodeId)> visit) {
  for (const auto& [taint, nodes] : index.taints) {
    if (taint.effect != TaintEffect::kPreferNoSchedule && !Tolerates(pending, taint))
      std::ranges::for_each(nodes, visit);
  }
}

Domains DomainsByLabel(const NodeIndex& index, std::string_view key) {
  Domains domains{.of_node = std::vector<int32_t>(index.rank.size(), kNoDomain)};
  const auto values = index.by_label.find(Absl(key));
  if (values == index.by_label.end()) return domains;
  domains.sizes.reserve(values->second.size());
  for (const auto& [value, nodes] : values->second) {
    for (const NodeId id : nodes) domains.of_node[id] = domains.count();
    domains.sizes.push_back(static_cast<int32_t>(nodes.size()));
  }
  return domains;
}

std::vector<std::vector<NodeId>> DomainsFor(const View& view, const Gathering& gathering,
                                            const DomainLevel& level) {
  NodeLists domains = level.tier ? DomainsOfTier(view, *level.tier) : DomainsOfPath(*view.index, level.path);
  std::vector<bool> beside(view.index->rank.size());
  for (const std::string& name : gathering.beside) {
    if (const std::optional<NodeId> id = view.FindNode(name)) beside[*id] = true;
  }
  // Members that lie in several domains already may be joined in any of those.
  const auto has_none = [&](const std::vector<NodeId>& nodes) {
    return std::ranges::none_of(nodes, [&](NodeId id) { return beside[id]; });
  };
  if (!std::ranges::all_of(domains, has_none)) std::erase_if(domains, has_none);
  return domains;
}

}  // namespace cardroom
