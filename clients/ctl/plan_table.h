// Decisions as a table, with a row for each pod.
#pragma once

#include <span>

#include "clients/ctl/commands.h"

namespace cardroom::ctl {

// Both are true for an empty `name_space`.
bool IsIn(const v1::PodRef& pod, const std::string& name_space);
bool HasPodIn(const v1::PlanBacklogResponse& entry, const std::string& name_space);

struct PlanTableOptions {
  bool runners_up = false;  // The pods exist, so the server can be asked which plan came second.
  // If set, the table has the column FROM, with what this says of each pod.
  std::function<std::string(const v1::PodRef&)> from;
};

// It ends with an empty line.
void PrintPlanTable(const Context& context, std::span<const v1::PlanBacklogResponse> entries,
                    const PlanTableOptions& options);

// For the pending pods that a change affects. The first prints nothing if there are none.
void PrintAffected(const Context& context, std::span<const v1::PlanBacklogResponse> affected);
std::string AffectedInShort(std::span<const v1::PlanBacklogResponse> affected);

}  // namespace cardroom::ctl
