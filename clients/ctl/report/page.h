// A cluster and its pending pods as one HTML page that needs no other file.
#pragma once

#include <map>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "cardroom/v1/cluster.pb.h"

namespace cardroom::report {

// A decision, with the words that the other commands have for it.
struct Pending {
  v1::PlanBacklogResponse entry;
  std::string outcome;
  std::vector<std::string> cards;                          // For each placement.
  std::vector<std::string> victim_facts;                   // For each victim.
  std::vector<std::pair<std::string, std::string>> notes;  // Each with its label.
  v1::NearestMiss nearest_miss;
};

struct Contents {
  absl::Time time;
  std::string pod_namespace;  // The filters that chose all this, if any.
  std::string node_selector;
  std::vector<std::string> warnings;
  v1::GetUsageResponse usage;
  v1::ListCardsResponse cards;
  std::map<std::string, std::string> plain_models;  // By node.
  std::map<std::string, double> part_shares;        // By model, for MIG instances and replicas.
  std::vector<Pending> pending;
};

void WritePage(const Contents& contents, std::ostream& out);

}  // namespace cardroom::report
