// Random affinity, spread, volumes and domains for a random world.
#pragma once

#include "test/core/support/random_world.h"

namespace cardroom::testing {

// Puts the nodes into zones and racks, and gives the pending and the running pods rules of every kind, soft
// ones too. One of `chances` is the percentage for each kind of rule. Call it last.
void AddRandomRules(Dice& dice, World& world, std::initializer_list<int> chances);

// Binds the pending gangs, or some of their members, to a zone or a rack. Call it after AddRandomRules.
void AddRandomDomains(Dice& dice, World& world);

}  // namespace cardroom::testing
