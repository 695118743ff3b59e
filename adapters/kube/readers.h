// Internal: the reading of each kind and of a pod's parts.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "adapters/kube/converter.h"
#include "adapters/kube/views.h"

namespace cardroom::kube {

inline constexpr std::string_view kElasticQuotaLabel = "quota.scheduling.koordinator.sh/name";

// What the readers share.
struct Context {
  // Whether `name` is the whole-GPU resource or belongs to a dialect.
  bool IsGpuResource(std::string_view name) const;
  const Dialect* Find(DialectId id) const;

  // Without the pod count, and with each amount cut to `most`.
  Resources ToResources(const Amounts& amounts, int64_t most) const;

  Options options;
  std::vector<std::shared_ptr<const Dialect>> dialects;
  bool for_requests = false;  // See Converter::ForRequests.
};

struct KindReader {
  Kind kind;
  std::function<Value(const Field& object, const Context& context)> read;
};

Node ReadNode(const Field& object, const Context& context);
Pod ReadPod(const Field& object, const Context& context);
Budget ReadBudget(const Field& object);
PriorityClass ReadPriorityClass(const Field& object);
PreemptionPolicy ReadPreemptionPolicy(const Field& object);

// Sorts the cards, and empties an inventory that breaks core's limits, with a warning on `object`.
void Normalize(Inventory& inventory, const Field& object);

std::optional<TaintEffect> ReadTaintEffect(const Field& effect);
bool NeverPreempts(const Field& policy);

// Which nodes a pending pod accepts or prefers, and the constraints that only its scheduler checks.
void ReadPlacementRules(const PodView& view, const Pod& pod, PendingSpec& pending);
std::vector<PodTerm> ReadAntiAffinity(const PodView& view, const Pod& pod);
std::vector<HostPort> ReadHostPorts(const PodView& view);

// Whether the pod asks for any GPU resource, readably or not.
bool NamesGpuResource(const PodView& view, const Context& context);
void ReadGpuDemand(const PodView& view, const Context& context, PendingSpec& pending);
// What kAllocationCondition says, if it is about this pod on this node.
std::optional<GpuUse> ReadStoredAllocation(const PodView& view, const Context& context, const Pod& pod);
// Sets `gpu` and `hand_off` of a bound pod.
void ReadGpuUse(const PodView& view, const Context& context, Pod& pod);

}  // namespace cardroom::kube
