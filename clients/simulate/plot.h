// Results as SVG pictures that stand alone.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "clients/simulate/packing.h"
#include "clients/simulate/preemption.h"

namespace cardroom::simulate {

// Allocated against arrived load: the whole run, and beside it the end, where the policies part.
std::string PlotPacking(const std::vector<PackingResult>& results, std::string_view caption);

// A bar for each policy: GPU-hours lost, victims, and the urgent jobs' wait.
std::string PlotPreemption(const std::vector<PreemptionResult>& results, std::string_view caption);

}  // namespace cardroom::simulate
