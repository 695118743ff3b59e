// Decides which jobs are starved, and which room is kept for them. docs/starvation.md has the rules.
//
//   keeper.Begin(cluster, now);       // Quick. It reads the cluster.
//   keeper.Look(request_for);         // Slow. It searches, and needs the cluster only for each request.
//   cluster.SetKept(keeper.room());
//
// The keeps themselves are in the cluster's view. A Keeper only remembers when to look at a job again, so a
// new one goes on where another has stopped. Not thread-safe.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/cluster/cluster.h"
#include "core/model/keep.h"

namespace cardroom {

// How many cards the kept nodes may have together.
int64_t MostKeptCards(const View& view, const Settings& settings);

class Keeper {
 public:
  // The request of a waiting pod, or nothing if no room is to be kept for it.
  using RequestFor = absl::FunctionRef<std::optional<Request>(const PodPtr&)>;

  // Ends the keeps whose job has room or is gone, or whose time is up, and lines up the jobs to look at.
  void Begin(const Cluster& cluster, absl::Time now);
  // Gives starved jobs a place, and moves the keeps that have a better one. It looks at a few hundred jobs at
  // most, and leaves the others for the next time.
  void Look(RequestFor request_for);
  // For Cluster::SetKept. It is the one that Begin found if nothing has changed, and null if there is no
  // keep.
  std::shared_ptr<const KeptRoom> room();

  // All three, for a cluster that no other thread uses.
  void Review(Cluster& cluster, absl::Time now);

  // In place of Look, for a caller that goes through the waiting jobs in order itself.
  void Refused(const PodPtr& pod, const Request& request);
  void Served(const Plan& plan);

 private:
  struct Waiter {
    PodPtr pod;
    int32_t priority = 0;
    bool has_place = false;
  };
  struct Memory {
    absl::Time due = absl::InfinitePast();
    int failures = 0;
    int64_t node_versions = 0;  // Their sum, over its kept nodes.
    int64_t lacked_cards = 0;   // If the limit had no room for its place: the cards of that.
    absl::Time has_plan_since = absl::InfiniteFuture();
    bool evicts_nobody = false;  // It has had victims for long, and its scheduler has not taken them.
  };

  Keep* KeepOf(const std::string& uid);
  bool HasKeepOrRests(const std::string& uid) const;
  void EndKeeps(const Cluster& cluster);
  void LineUp(const Cluster& cluster);
  bool IsDue(const Waiter& waiter);
  bool MayBeOvertaken(const Waiter& waiter);
  void LookAt(const Waiter& waiter, std::optional<Request> request);
  bool CanStart(Request& request, Keep* own, Memory& memory) const;
  bool FindPlace(const PodPtr& pod, Request request, Memory& memory);
  void RuleOutTakenNodes(const Keep* own, Request& request) const;
  int64_t CardsLeftFor(int32_t priority, const Keep* own) const;
  void DisplaceLower(const Keep& placed);
  int64_t VersionsOf(const Keep& keep) const;

  absl::flat_hash_map<std::string, Memory> memories_;  // By UID.

  // Of one review.
  Settings settings_;
  absl::Time now_;
  ViewPtr view_;
  std::shared_ptr<const KeptRoom> room_;
  std::vector<Keep> keeps_;
  absl::flat_hash_map<std::string, size_t> latest_;  // By a member's UID: a position in `keeps_`.
  std::vector<Waiter> line_;
  int64_t most_cards_ = 0;
  int looks_ = 0;
  absl::flat_hash_map<std::string, int> failures_;  // By namespace.
  bool full_ = false;  // A job waits for room within the limit, so no later one gets any.
  // By priority: when the youngest GPU pod that runs was created. Worked out when first needed.
  std::optional<std::map<int32_t, absl::Time>> youngest_;
};

}  // namespace cardroom
