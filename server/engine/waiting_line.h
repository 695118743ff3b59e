// Second looks at the pods that wait, since their schedulers may not ask again for minutes.
#pragma once

#include "server/engine/engine.h"

namespace cardroom::server {

// Takes every pending GPU pod for one that waits: an earlier process may have refused it.
void AdoptPending(Engine& engine);

// Asks again for the pods that wait, by priority, so that those and only those that can go on are woken.
void Revisit(Engine& engine, const std::stop_token& stop);

// Before a pod begins a new job, asks again for the waiting jobs that are begun and do not rank lower.
void ServeBegunJobs(Engine& engine, const Pod& pod);

// Plans again for the proposals that an earlier one has outdated. Where a cluster is watched, Revisit does
// that.
void RenewOutdatedPlans(Engine& engine);

// Drops the pod's reservation if it has waited for Settings::max_wait and a quicker plan exists, and makes
// the pod wait for that. It searches less and less often for the same pod.
void DropIfQuickerPlan(Engine& engine, const PodPtr& pod);

// Counts the failure, and looks for another place if there have been several.
void NoteFailedBind(Engine& engine, const PodPtr& pod, const std::string& node);

}  // namespace cardroom::server
