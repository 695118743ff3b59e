// Kept room, as it is stored in the condition kube::kKeptCondition of a starved pod.
#pragma once

#include <map>
#include <string>

#include "server/state/state.h"

namespace cardroom::server {

// By the UID of each pod that should carry one.
std::map<std::string, std::string> WriteKeepRecords(const State& state);

// Takes up the keeps that pending pods carry, with their nodes and deadlines. A record that is unreadable, of
// another version or another pod's keeps nothing, and none gets more time or room than the config allows.
void RestoreKeeps(WritableState& state) CARDROOM_LOCKED;

}  // namespace cardroom::server
