// What the brute force knows of claims: who keeps their devices, and every alternative and device for every
// request.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "test/core/support/brute_force_devices.h"

namespace cardroom::testing {

// In a World that is written for the brute force alone, a bound pod of the kind kPlaceholder stands for a
// hold. Its `granted` are the claims that the hold is about to allocate or to join.
class ClaimRules {
 public:
  using Pods = std::vector<const Pod*>;

  explicit ClaimRules(const World& world);

  // Terminating pods, one for each that has gone and is still listed by a claim. Each is named by its UID.
  const std::vector<Pod>& remnants() const { return remnants_; }
  // The pending pods, but without the requests that mean a class on this node.
  Pods AsReadOn(const Node& node, const Pods& members) const;

  bool CanAllocate(const Node& node, const Pods& staying, const Pods& members) const;
  // Whether the pods that share a claim are on one node.
  static bool KeepsSharersTogether(const std::vector<std::pair<const Pod*, const Node*>>& placed);
  // What is wrong with the claims of the placements on one node. Empty if nothing.
  std::string Check(const Node& node, const Pods& staying, const std::vector<const Placement*>& placed) const;

  int64_t ShareOf(const Pod& pod) const;  // In thousandths of a card.
  // For each of its claims: its size, in parts of which `card` make a card, and how many pods have it.
  std::vector<std::pair<int64_t, int64_t>> ClaimsOf(const Pod& pod, int64_t card) const;
  // In units of kTeamCard, the most that each new claim of a pending pod may get on the node, by its name.
  std::vector<std::pair<std::string, int64_t>> MostShares(const Node& node, const Pod& pod) const;

 private:
  class Attempt;

  // A claim that has devices, or that a hold is about to give some.
  struct Allocation {
    const DeviceClaim* stored = nullptr;  // Null if only holds have it.
    std::string ns;
    std::string claim;
    const std::vector<AllocatedDevice>* results = nullptr;
    std::string node;
    std::vector<DeviceUse> uses;
    Pods users;          // On that node, with holds and remnants.
    bool fixed = false;  // Their leaving does not free it.
  };

  void AddStored(const DeviceClaim& claim);
  void AddHeld(const Pod& hold, const ClaimGrant& grant);
  Allocation& Add(Allocation allocation);
  const Allocation* AllocationOf(const Pod& pod, const DeviceClaimRef& ref) const;
  // The class that the pod's extended resource means on the node, or null. A pod here asks for at most one.
  const DeviceClass* ClassMeant(const Node& node, const Pod& pod) const;

  const World& world_;
  std::map<std::string, std::vector<ListedDevice>> devices_;  // By node.
  std::vector<Allocation> allocations_;
  std::vector<Pod> remnants_;
  std::map<std::string, Pod> without_resource_;  // By name.
};

// The first device that the allocated claims have more of than there is. Empty if there is none.
std::string OverCommittedDevice(const World& world);

}  // namespace cardroom::testing
