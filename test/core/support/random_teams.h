// Divides a random world among teams.
#pragma once

#include "test/core/support/random_world.h"

namespace cardroom::testing {

// Up to five teams, flat or in a tree, with guarantees and limits close to what they use. A few quotas are
// contradictory, and a few pods are in no team. The pending pods share a team, and often a priority with
// running ones. Call it last.
void AddRandomTeams(Dice& dice, World& world);

}  // namespace cardroom::testing
