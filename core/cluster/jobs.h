// Jobs that declare no gang, as preemptors: which of their pods are useless without each other.
#pragma once

#include <optional>

#include "core/cluster/gang_family.h"

namespace cardroom {

// A controller creates a job's pods one by one. Where they do not tell how many there are, the job is taken
// for complete once the newest is this old.
inline constexpr absl::Duration kJobSettleTime = absl::Seconds(3);

struct Job {
  GangFamily family;  // With a `problem`, some of its pods are missing or cannot be scheduled.
  bool size_known = false;
};

// Nothing unless the pod is one that its job needs, and no gang binds it. `siblings` are as for FindFamily.
std::optional<Job> FindJob(const PodPtr& pod, absl::Span<const PodPtr> siblings, const Store& store,
                           const Ledger& ledger);

// For a pod that its job can spare: one that the job cannot, and that has no room yet. May be null.
PodPtr AwaitedBySpare(const Pod& pod, const Store& store, const Ledger& ledger);

// One pending pod of each job that has some of its GPUs and waits for the rest, by name.
std::vector<PodPtr> BegunJobs(const Store& store, const Ledger& ledger);

}  // namespace cardroom
