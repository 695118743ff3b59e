// What the brute force knows of cards and counted devices.
#pragma once

#include <vector>

#include "test/core/support/world.h"

namespace cardroom::testing {

using Records = std::vector<std::vector<CardUse>>;

// Null if the node counts none of that name.
const CountedDevices* CountedAs(const Node& node, const std::string& resource);

// The request of a pending pod that the node can serve, whatever is free. Null if there is none.
const GpuRequest* RequestOn(const Node& node, const Pod& pod);

// What the containers of a request need where cards may have instances: one entry for each instance.
std::vector<ContainerRequest> InstancesOf(const GpuRequest& request);
// Whether the request is read so on this node.
bool TakesInstances(const Node& node, const GpuRequest& request);

// Whether the cards hold the new `records` beside the pods that stay.
bool CardsHold(const Node& node, const std::vector<const Pod*>& staying, const Records& records);
// Whether the records have more of the card's memory, cores or counters than there is.
bool Overflows(const Card& card, const Records& records);

// Tries every card, and every instance, for every container.
bool CardsCanBeAssigned(const Node& node, const std::vector<const Pod*>& staying,
                        const std::vector<const Pod*>& members);

bool GetsWhatItAsksFor(const Node& node, const Pod& pod, const std::vector<CardUse>& record);

// In thousandths of a card.
int64_t ShareOf(const Pod& pod, const Node& node);

}  // namespace cardroom::testing
