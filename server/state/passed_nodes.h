// The nodes that a scheduler has passed for a pod with a constraint that only the scheduler can check.
#pragma once

#include <string>
#include <vector>

#include "server/state/question.h"

namespace cardroom::server {

// kube-scheduler stops filtering once it has found enough nodes, at least 100, and starts elsewhere the next
// time. So an offer of 100 or more may be a sample. Samples are added up, and are taken for all that there
// is once one comes twice in a row, or several in a row bring nothing new.
class PassedNodes {
 public:
  // `sorted` is the offer's list in order of name.
  void AddFilter(const NodeList& sorted, size_t cluster_size, absl::Time now);
  void AddPreempt(const Offer& offer, absl::Time now);

  // Null until the first offer.
  const NodeList& nodes() const { return all_; }
  // Nodes that were passed only on condition that pods go count only if these go.
  const std::vector<std::string>& required_victims() const { return required_victims_; }
  // The scheduler would pass no other node as things are.
  bool complete() const { return complete_; }

 private:
  NodeList latest_;    // The last filter offer.
  NodeList filtered_;  // The sum of the filter offers that count.
  NodeList all_;       // Those, and the nodes of the preemption call that followed.
  std::vector<std::string> required_victims_;
  absl::Time summing_since_ = absl::InfinitePast();
  absl::Time filtered_at_ = absl::InfinitePast();
  int barren_samples_ = 0;
  bool complete_ = false;
};

}  // namespace cardroom::server
