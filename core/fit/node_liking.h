// How well each node meets a pod's soft wishes. The parts weigh as they do in kube-scheduler, and each runs
// from 0 to its weight.
#pragma once

#include <vector>

#include "core/fit/search_rules.h"

namespace cardroom {

class NodeLiking {
 public:
  // With the other pods as they are at that horizon.
  NodeLiking(const SearchContext& search, const MemberClass& member_class, Horizon horizon);

  // Takes the members and victims of `check` into account.
  void Update(const RuleCheck& check);

  float Of(NodeId id) const { return liking_.empty() ? 0 : liking_[id]; }
  float total_weight() const { return total_weight_; }
  // Whether some part is about other pods. Then all of it comes before packing.
  bool about_pods() const { return about_pods_; }
  bool depends_on_members() const;

 private:
  // Adds `amounts`, by NodeId, scaled so that the highest gets `weight` and one of `lowest` nothing.
  void Blend(const std::vector<float>& amounts, float lowest, float weight);
  void AddWishesOfNodes();
  void AddPreferredDomains();
  void AddAffinity(const RuleCheck& check);
  void AddSpread(const RuleCheck& check);

  const SearchContext& search_;
  const MemberClass& class_;
  std::vector<float> liking_;  // By NodeId. Empty without any wish.
  std::vector<float> fixed_;   // The part that does not depend on other pods.
  float total_weight_ = 0;
  float fixed_weight_ = 0;
  bool about_pods_ = false;
};

}  // namespace cardroom
