// Keeps evictions from serving a pod that koord-scheduler or CapacityScheduling refuses for its quota,
// whatever room there is.
//
// They call `preempt` for such a pod just as for one that is short of CPU. The difference shows only
// afterwards, in the pod's condition, from which the converter sets PendingSpec::quota_mates or
// PendingSpec::under_capacity.
#pragma once

#include "server/state/state.h"

namespace cardroom::server {

// Call it for each offer. A preempt offer that follows no filter offer starts a doubt that lasts for `grace`,
// in which the pod gets no plan, if a quota may be the cause.
void NoteQuotaDoubt(const Pod& pod, const Offer& offer, const State& state, absl::Duration grace,
                    TrackedPod& tracked);

// For a pod beyond its quota, a preempt offer without the nodes where the scheduler names others' pods.
Offer WithinQuota(const Offer& offer, const Pod& pod, const Store& store);

}  // namespace cardroom::server
