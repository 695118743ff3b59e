// The rules of quotas, for the brute force.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "test/core/support/world.h"

namespace cardroom::testing {

struct Outlook {
  std::vector<std::pair<const Pod*, const Node*>> placed;
  std::set<std::string> victims;
  std::set<std::string> gone;  // Victims and terminating pods that are waited for.
  int64_t least_card = 0;      // The placed pods use no card with less memory.
};

// The instances that the container may get of a card with a geometry: those that would do, but for any within
// which a smaller one lies.
std::vector<Instance> InstancesOnOffer(const ContainerRequest& container, const Card& card);

// With `preempting_only`, it leaves out the quotas that nobody is evicted for where there is room.
bool QuotasHold(const World& world, const Outlook& outlook, bool preempting_only);

}  // namespace cardroom::testing
