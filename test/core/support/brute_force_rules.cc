#include "test/core/support/brute_force_rules.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace cardroom::testing {
namespace {

using Placed = std::pair<const Pod*, const Node*>;
using Placeds = std::vector<Placed>;

bool Together(const Node& a, const Node& b, const std::string& key) {
  return a.labels.Get(key) && a.labels.Get(key) == b.labels.Get(key);
}

class Judge {
 public:
  Judge(const World& world, const Outlook& outlook, bool at_once) : world_(world), members_(outlook.placed) {
    for (const Pod& pod : world.pods) {
      const auto node = std::ranges::find(world.nodes, pod.node, &Node::name);
      if (node == world.nodes.end()) continue;
      const bool victim = outlook.victims.contains(pod.name);
      const bool gone = outlook.gone.contains(pod.name);
      const bool stays = !victim && !pod.deadline;
      if (!gone) present_.emplace_back(&pod, &*node);
      if (!gone || victim) seen_.emplace_back(&pod, &*node);
      if (stays) staying_.emplace_back(&pod, &*node);
      if (stays || (at_once && !gone)) anchors_.emplace_back(&pod, &*node);
    }
  }

  bool Run() const {
    for (const Placed& member : members_) {
      Placeds others = members_;
      std::erase(others, member);
      if (!Apart(member, others) || !Near(member, others) || !Spread(member, others) ||
          !VolumesFit(member, others) || !Gathered(member))
        return false;
    }
    std::set<std::string> taken;
    return ClaimsGetVolumes(0, taken) && CanStart({});
  }

 private:
  static Placeds Joined(Placeds some, const Placeds& more) {
    some.insert(some.end(), more.begin(), more.end());
    return some;
  }

  template <typename T>
  const T* Find(const std::string& name) const {
    for (const RuleObject& object : world_.rule_objects) {
      if (const T* own = std::get_if<T>(&object); own != nullptr && own->name == name) return own;
    }
    return nullptr;
  }

  bool Matches(const PodTerm& term, const Pod& pod) const {
    const bool listed = std::ranges::count(term.pods.namespaces, pod.ns) > 0;
    const bool in_namespace =
        term.namespace_selector ? listed || term.namespace_selector->Matches(Find<Namespace>(pod.ns)->labels)
                                : listed || term.pods.namespaces.empty();
    return in_namespace && term.pods.selector.Matches(pod.labels);
  }

  bool Apart(const Placed& member, const Placeds& others) const {
    const auto repels = [&](const Placed& a, const Placed& b) {
      return std::ranges::any_of(a.first->terms, [&](const PodTerm& term) {
        return term.weight == 0 && Matches(term, *b.first) &&
               Together(*a.second, *b.second, term.topology_key);
      });
    };
    return std::ranges::none_of(Joined(present_, others), [&](const Placed& other) {
      return repels(member, other) || repels(other, member);
    });
  }

  bool Near(const Placed& member, const Placeds& others) const {
    const std::vector<PodTerm>& terms = member.first->pending->affinity;
    const auto of_the_kind = [&](const Placed& other) {
      return std::ranges::all_of(terms, [&](const PodTerm& term) { return Matches(term, *other.first); });
    };
    const auto anchored = [&](const PodTerm& term) {
      return std::ranges::any_of(Joined(anchors_, others), [&](const Placed& other) {
        return of_the_kind(other) && Together(*member.second, *other.second, term.topology_key);
      });
    };
    if (std::ranges::all_of(terms, anchored)) return true;
    // The first of its kind must pass whichever of the others have started or gone by then.
    const auto no_obstacle = [&](const Placed& other) {
      const auto labelled = [&](const PodTerm& term) {
        return other.second->labels.Get(term.topology_key).has_value();
      };
      const auto beside = [&](const PodTerm& term) {
        return Together(*member.second, *other.second, term.topology_key);
      };
      return !of_the_kind(other) || std::ranges::all_of(terms, beside) ||
             (!other.first->node.empty() && std::ranges::none_of(terms, labelled));
    };
    return of_the_kind(member) && std::ranges::all_of(Joined(seen_, members_), no_obstacle) &&
           std::ranges::all_of(terms, [&](const PodTerm& term) {
             return member.second->labels.Get(term.topology_key).has_value();
           });
  }

  bool Spread(const Placed& member, const Placeds& others) const {
    const PendingSpec& pending = *member.first->pending;
    const auto has_keys = [&](const Node& node) {
      return std::ranges::all_of(pending.spread, [&](const SpreadConstraint& constraint) {
        return !constraint.required || node.labels.Get(constraint.topology_key);
      });
    };
    if (!has_keys(*member.second)) return false;
    for (const SpreadConstraint& constraint : pending.spread) {
      if (!constraint.required) continue;
      std::map<std::string_view, int> counts;
      for (const Node& node : world_.nodes) {
        if (!has_keys(node) ||
            (constraint.honours_node_affinity && !pending.node_selector.Matches(node.labels)))
          continue;
        int& count = counts[node.labels.Get(constraint.topology_key).value_or("")];
        for (const auto& [pod, on] : Joined(staying_, others))
          count += int{on == &node && constraint.pods.Matches(*pod)};
      }
      int least = std::ssize(counts) < constraint.min_domains ? 0 : std::numeric_limits<int>::max();
      for (const auto& [domain, count] : counts) least = std::min(least, count);
      const int own = counts[member.second->labels.Get(constraint.topology_key).value_or("")];
      if (own + int{constraint.pods.Matches(*member.first)} - least > constraint.max_skew) return false;
    }
    return true;
  }

  // The claims of the random worlds have one driver, and those that are bound have a volume each.
  std::set<std::string> AttachedOn(const Node& node, const Placeds& pods) const {
    std::set<std::string> attached;
    for (const auto& [pod, on] : pods) {
      for (const ClaimUse& use : pod->claims) {
        if (on == &node && Find<VolumeClaim>(pod->KeyOf(use))->bound) attached.insert(pod->KeyOf(use));
      }
    }
    return attached;
  }

  bool VolumesFit(const Placed& member, const Placeds& others) const {
    const Pod& pod = *member.first;
    const Node& node = *member.second;
    for (const ClaimUse& use : pod.claims) {
      const VolumeClaim& claim = *Find<VolumeClaim>(pod.KeyOf(use));
      const auto uses = [&](const Placed& other) {
        return other.first->ns == pod.ns && std::ranges::count(other.first->claims, use) > 0;
      };
      if (claim.bound && !node.Matches(Find<Volume>(claim.volume)->nodes)) return false;
      if (claim.traits.access_modes == VolumeTraits::kReadWriteOncePod &&
          std::ranges::any_of(Joined(present_, others), uses))
        return false;
    }
    const auto* limits = Find<AttachLimits>(node.name);
    const int64_t after = std::ssize(AttachedOn(node, Joined(present_, members_)));
    return limits == nullptr || after == std::ssize(AttachedOn(node, present_)) ||
           after <= limits->by_driver.front().amount;
  }

  // A member has at most one claim that is not bound, and it is its own.
  bool ClaimsGetVolumes(size_t next, std::set<std::string>& taken) const {
    if (next == members_.size()) return true;
    const Pod& pod = *members_[next].first;
    const auto bound = [&](const ClaimUse& use) { return Find<VolumeClaim>(pod.KeyOf(use))->bound; };
    if (std::ranges::all_of(pod.claims, bound)) return ClaimsGetVolumes(next + 1, taken);
    for (const RuleObject& object : world_.rule_objects) {
      const auto* volume = std::get_if<Volume>(&object);
      if (volume == nullptr || !volume->available || !members_[next].second->Matches(volume->nodes) ||
          !taken.insert(volume->name).second)
        continue;
      if (ClaimsGetVolumes(next + 1, taken)) return true;
      taken.erase(volume->name);
    }
    return false;
  }

  bool Gathered(const Placed& member) const {
    for (const GangSpec& gang : world_.gangs) {
      for (const GatherRule& rule : gang.gather_rules) {
        const auto bound_by = [&](const Pod& pod) {
          return pod.gang() != nullptr && (rule.with_linked || pod.gang()->key == gang.key) &&
                 (rule.roles.empty() || std::ranges::count(rule.roles, pod.gang()->role) > 0);
        };
        const auto astray = [&](const Placed& other) {
          return bound_by(*other.first) && !Together(*member.second, *other.second, rule.required);
        };
        if (!rule.required.empty() && bound_by(*member.first) && std::ranges::any_of(members_, astray))
          return false;
      }
    }
    return true;
  }

  bool CanStart(Placeds started) const {
    if (started.size() == members_.size()) return true;
    return std::ranges::any_of(members_, [&](const Placed& next) {
      return std::ranges::count(started, next) == 0 && Near(next, started) && Spread(next, started) &&
             CanStart(Joined(started, {next}));
    });
  }

  const World& world_;
  const Placeds& members_;
  Placeds present_;  // Not waited for.
  Placeds seen_;     // Those, and the victims.
  Placeds staying_;  // Neither terminating nor victims.
  Placeds anchors_;
};

}  // namespace

bool RulesHold(const World& world, const Outlook& outlook, bool at_once) {
  return Judge(world, outlook, at_once).Run();
}

}  // namespace cardroom::testing
