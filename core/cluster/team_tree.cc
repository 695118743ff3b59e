#include "core/cluster/team_tree.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"

namespace cardroom {
namespace {

// Keeps every walk up the tree short.
constexpr int kMostLevels = 16;

class TreeBuilder {
 public:
  explicit TreeBuilder(const TeamQuotas& quotas) {
    std::set<std::string> vendors;
    for (const auto& [key, quota] : quotas) {
      if (quota.team.empty()) continue;
      for (const auto* amounts : {&quota.min, &quota.max}) {
        for (const NamedAmount& amount : *amounts) vendors.insert(amount.name);
      }
      Add(quota);
    }
    tree_.vendors.assign(vendors.begin(), vendors.end());
  }

  TeamTree Build() {
    std::vector<Draft*> top;
    for (auto& [name, draft] : drafts_)
      (HasParent(draft) ? ParentOf(draft)->children : top).push_back(&draft);
    for (Draft* draft : top) Enter(*draft, kNoTeam);
    for (const auto& [ns, draft] : owners_) tree_.by_namespace[ns] = draft->position;
    return std::move(tree_);
  }

 private:
  struct Draft {
    const TeamQuota* quota = nullptr;
    std::string problem;
    std::vector<Draft*> children;
    std::vector<const TeamQuota*> twins;  // Other quotas that declare the team.
    int32_t position = kNoTeam;           // Of the team that has the pods of its namespaces.
  };

  // The first problem stays.
  static void Blame(Draft& draft, const std::string& problem) {
    if (draft.problem.empty() && !problem.empty())
      draft.problem = absl::StrCat("ElasticQuota ", draft.quota->object, ": ", problem);
  }

  void Add(const TeamQuota& quota) {
    const auto [entry, added] = drafts_.try_emplace(quota.team, Draft{&quota});
    Draft& draft = entry->second;
    if (added) {
      Blame(draft, quota.problem);
    } else {
      draft.twins.push_back(&quota);
      Blame(draft, absl::StrCat("ElasticQuota ", quota.object, " declares the team ", quota.team,
                                " too; delete one of them"));
    }
    for (const std::string& ns : quota.namespaces) {
      Draft& owner = *owners_.try_emplace(ns, &draft).first->second;
      if (&owner == &draft) continue;
      for (const auto& [one, other] : {std::pair(&owner, &draft), std::pair(&draft, &owner)})
        Blame(*one,
              absl::StrCat("the namespace ", ns, " belongs to ElasticQuota ", other->quota->object, " too"));
    }
  }

  Draft* ParentOf(const Draft& draft) {
    const auto found = drafts_.find(draft.quota->parent);
    return found == drafts_.end() || !found->second.quota->of_koordinator ? nullptr : &found->second;
  }

  // A team whose line of parents does not end stands at the top, as a broken one.
  bool HasParent(Draft& draft) {
    if (draft.quota->parent.empty()) return false;
    const std::string label = "metadata.labels[quota.scheduling.koordinator.sh/parent]: ";
    const Draft* above = ParentOf(draft);
    if (above == nullptr) {
      Blame(draft, absl::StrCat(label, "there is no ElasticQuota named ", draft.quota->parent));
      return false;
    }
    for (int level = 1; above != nullptr && level < kMostLevels; ++level) above = ParentOf(*above);
    if (above == nullptr) return true;
    Blame(draft, absl::StrCat(label, "its parents form a circle, or more than ", kMostLevels, " levels"));
    return false;
  }

  static std::optional<int64_t> AmountIn(const std::vector<NamedAmount>& amounts, const std::string& vendor) {
    const auto found = std::ranges::find(amounts, vendor, &NamedAmount::name);
    return found == amounts.end() ? std::nullopt : std::optional(found->amount * (kTeamCard / 1000));
  }

  void Enter(Draft& draft, int32_t parent) {
    Team team{.name = draft.quota->team, .object = draft.quota->object, .parent = parent};
    std::vector<int64_t> unpromised;
    for (const std::string& vendor : tree_.vendors) {
      const int64_t min = team.min.emplace_back(AmountIn(draft.quota->min, vendor).value_or(0));
      std::optional<int64_t>& max = team.max.emplace_back(AmountIn(draft.quota->max, vendor));
      for (const TeamQuota* twin : draft.twins) {
        if (const std::optional<int64_t> other = AmountIn(twin->max, vendor))
          max = std::min(max.value_or(*other), *other);
      }
      const std::string own = absl::StrCat("spec.min has ", FormatTeamAmount(min), " of ", vendor);
      if (max && min > *max)
        Blame(draft, absl::StrCat(own, ", but spec.max allows only ", FormatTeamAmount(*max)));
      int64_t promised = 0;
      for (const Draft* child : draft.children) promised += AmountIn(child->quota->min, vendor).value_or(0);
      unpromised.push_back(std::max<int64_t>(min - promised, 0));
      if (promised > min)
        Blame(draft, absl::StrCat(own, ", but the quotas below it guarantee ", FormatTeamAmount(promised)));
    }
    team.problem = draft.problem.empty() && parent != kNoTeam ? tree_.teams[parent].problem : draft.problem;
    const auto position = draft.position = static_cast<int32_t>(tree_.teams.size());
    if (draft.quota->of_koordinator && draft.children.empty()) tree_.by_label[team.name] = position;
    tree_.teams.push_back(team);
    for (Draft* child : draft.children) Enter(*child, position);
    // Pods in a parent's own namespaces form one more team below it, so that the others can reclaim from
    // them.
    if (!draft.children.empty() && !draft.quota->namespaces.empty()) {
      draft.position = static_cast<int32_t>(tree_.teams.size());
      tree_.teams.push_back({team.name + "/own", team.object, position, draft.position + 1, team.problem,
                             std::move(unpromised),
                             std::vector<std::optional<int64_t>>(tree_.vendors.size())});
    }
    tree_.teams[position].end = static_cast<int32_t>(tree_.teams.size());
  }

  std::map<std::string, Draft> drafts_;   // By name.
  std::map<std::string, Draft*> owners_;  // By namespace.
  TeamTree tree_;
};

}  // namespace

TeamTree BuildTeamTree(const TeamQuotas& quotas) { return TreeBuilder(quotas).Build(); }

}  // namespace cardroom
