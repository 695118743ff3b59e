// Searches for plans that Volcano can carry out.
#pragma once

#include <memory>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "server/engine/engine.h"
#include "server/volcano/declined_plans.h"

namespace cardroom::server {

using Uids = absl::flat_hash_set<std::string>;

struct RoundPlan {
  Request request;
  DecisionPtr decision;
  std::string withheld;  // Why the plan is not carried out: it awaits approval, or this is a dry run.

  // Null if the pod has no place in a plan that may be carried out.
  const Placement* PlacementOf(const Pod& pod) const {
    return withheld.empty() ? decision->Find(pod.uid) : nullptr;
  }
};

using RoundPlanPtr = std::shared_ptr<const RoundPlan>;

// Victims are pods that Volcano schedules. Members that want no GPU are left to Volcano, which never asks
// about them. So are nodes whose device plugin needs a lock, which lasts until the pod starts and would keep
// a gang's second member from being placed.
class RoundPlanner {
 public:
  RoundPlanner(Engine& engine, const DeclinedPlans& declined) : engine_(engine), declined_(declined) {}

  // For the pod's whole job, with victims of its own queue.
  RoundPlanPtr Preempt(const PodPtr& pod) const;
  // The same with the pod on this node, and no victims.
  RoundPlanPtr PlaceOn(const PodPtr& pod, const std::string& node) const;

  // For the pod alone, with victims of any priority from `offered`. Its job has `taken` victims already.
  RoundPlanPtr Reclaim(const PodPtr& pod, const std::string& node, Uids offered, int taken) const;
  // The same over all nodes, with victims from every other queue that allows it. It is never proposed.
  RoundPlanPtr BestReclaim(const PodPtr& pod, int taken) const;

 private:
  Request RequestFor(const PodPtr& pod, bool alone) const;
  Request ReclaimRequest(const PodPtr& pod, int taken) const;
  RoundPlanPtr Search(const PodPtr& pod, Request request) const;

  Engine& engine_;
  const DeclinedPlans& declined_;
};

// Whether Volcano's reclaim might evict it for a pod of the request's queue.
bool OfOtherQueue(const Resident& resident, const Request& request);

}  // namespace cardroom::server
