// Tells operators of the teams' quotas that are malformed or contradictory.
#pragma once

#include <string>
#include <thread>
#include <vector>

#include "server/engine/engine.h"

namespace cardroom::server {

// One for each broken quota, which covers the teams below it. They are safe to print.
std::vector<std::string> WarningsOfBrokenQuotas(const View& view);

// Logs each of those once, when it arises. It waits until the watches are current, since a quota may be
// listed before its parent. The thread must end before the engine and its watched cluster do.
std::jthread LogBrokenQuotas(Engine& engine);

}  // namespace cardroom::server
