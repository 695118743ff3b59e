#include "core/rules/volume_choice.h"

#include <algorithm>

namespace cardroom {

std::vector<std::vector<std::vector<const Volume*>>> ReachableVolumes(const View& view,
                                                                      const MemberRules& rules) {
  std::vector<std::vector<std::vector<const Volume*>>> reachable;
  for (const UnboundClaim& claim : rules.unbound_claims) {
    auto& by_node = reachable.emplace_back(view.index->rank.size());
    for (const auto& volume : claim.volumes) {
      const auto add = [&](NodeId id) {
        if (by_node[id].empty() || by_node[id].back() != volume.get()) by_node[id].push_back(volume.get());
      };
      if (volume->nodes.empty()) std::ranges::for_each(view.index->order, add);
      for (const Selector& term : volume->nodes) ForEachMatch(view, term, add);
    }
  }
  return reachable;
}

bool VolumeChoice::Add(const RuleBook::Class& member_class, const NodeState& node) {
  for (size_t i = 0; i < member_class.volumes.size(); ++i) {
    const UnboundClaim& claim = member_class.member->rules.unbound_claims[i];
    const std::vector<const Volume*>& reachable = member_class.volumes[i][node.id];
    if (const auto chosen = shared_.find(claim.name); chosen != shared_.end()) {
      if (std::ranges::count(reachable, chosen->second) == 0) return false;
      continue;
    }
    const auto free = std::ranges::find_if(reachable, [&](const Volume* v) { return !taken_.contains(v); });
    if (free == reachable.end()) {
      if (!claim.provisioned || !node.node->Matches(*claim.provisioned)) return false;
      continue;
    }
    taken_.insert(*free);
    if (!claim.name.empty()) shared_[claim.name] = *free;
  }
  return true;
}

}  // namespace cardroom
