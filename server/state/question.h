// What a caller asks of Reserve, and what it is told.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/view/request.h"
#include "server/journal/journal.h"

namespace cardroom::server {

using NodeList = std::shared_ptr<const std::vector<std::string>>;

// Equal if both are null, or both list the same.
inline bool SameNodes(const NodeList& a, const NodeList& b) { return a == b || (a && b && *a == *b); }

// The nodes that a scheduler passed for a pod, in one call to its extender.
struct Offer {
  enum class Phase : uint8_t { kFilter, kPreempt };

  Phase phase = Phase::kFilter;
  NodeList nodes;                                 // Never null.
  std::vector<std::vector<std::string>> victims;  // For kPreempt: the UIDs that must leave each node.
  std::string nominated_node;                     // The pod's, as the scheduler saw it.

  bool Lists(const std::string& node) const { return std::ranges::find(*nodes, node) != nodes->end(); }
};

struct Question {
  PodPtr pod;
  std::vector<PodPtr> siblings;
  Reach reach = Reach::kEviction;
  NodeList only_nodes;
  std::vector<std::string> spared;  // UIDs.
  // It is asked for a scheduler, whose offers count where a constraint is not modelled.
  bool by_scheduler = false;
  // Its caller has said nothing of nodes, and the server would evict. Where a constraint is not modelled,
  // that takes an earlier offer.
  bool unchecked = false;
  // It is asked in a round of a Session, and only a later round can carry its plan out.
  bool in_rounds = false;
};

// Says whether the caller has gone. May be empty.
using Abandoned = std::function<bool()>;

struct Answer {
  DecisionPtr decision;
  std::string gang;
  ReservationPtr reservation;  // Null if nothing is held.
  std::string plan_id;         // Of a plan that was proposed instead.
  std::string passed_node;     // Where the pod may be bound now.
  // What was searched, if the search found no plan.
  std::optional<Request> request;
};

}  // namespace cardroom::server
