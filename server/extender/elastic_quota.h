// Keeps evictions from serving a pod that koord-scheduler refuses for its quota, whatever room there is.
//
// Its preemption plugins call `preempt` for such a pod just as for one that is short of CPU. The difference
// shows only afterwards, in the pod's condition, from which the converter sets PendingSpec::quota_mates.
#pragma once

#include "server/state/state.h"

namespace cardroom::server {

// Call it for each offer. A preempt offer that follows no filter offer starts a doubt that lasts for `grace`,
// in which the pod gets no plan.
void NoteQuotaDoubt(const Pod& pod, bool filter, absl::Time now, absl::Duration grace, TrackedPod& tracked);

// For a pod beyond its quota, a preempt offer without the nodes where the scheduler names others' pods.
Offer WithinQuota(const Offer& offer, const Pod& pod, const Store& store);

}  // namespace cardroom::server
