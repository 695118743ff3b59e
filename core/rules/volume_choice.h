// Which of the volumes that exist the members' unbound claims take. As in kube-scheduler, each claim in turn
// takes the smallest that its node can reach, and a claim that finds none must be provisioned.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/rules/rule_book.h"

namespace cardroom {

// See RuleBook::Class::volumes.
std::vector<std::vector<std::vector<const Volume*>>> ReachableVolumes(const View& view,
                                                                      const MemberRules& rules);

class VolumeChoice {
 public:
  // False if some claim of one more such member gets no volume on that node.
  bool Add(const RuleBook::Class& member_class, const NodeState& node);

 private:
  absl::flat_hash_set<const Volume*> taken_;
  std::map<std::string, const Volume*> shared_;  // By claim, for those that several pods use.
};

}  // namespace cardroom
