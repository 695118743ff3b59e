// Gives a random world the devices of DRA drivers, with the claims that hold them or ask for them.
#pragma once

#include "test/core/support/random_world.h"

namespace cardroom::testing {

// Nodes publish whole cards, shareable ones or partitions, and some NICs and a channel. Some pools are
// tainted, incomplete or left over from an older generation. Running pods share claims now and then, and some
// claims outlive their pods. In a quarter of the worlds the nodes and pods keep their other cards too.
//
// Call it once the pending pods are there. It does not go with AddRandomQuotas.
void UseClaims(Dice& dice, World& world);

// A pending pod of priority 200 that asks for the devices that the first pending pod does. It shares some of
// that pod's claims, and the others are added to the world.
Pod RandomRival(Dice& dice, World& world, const std::string& name);

}  // namespace cardroom::testing
