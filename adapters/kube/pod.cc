#include <algorithm>
#include <limits>

#include "absl/strings/str_replace.h"
#include "adapters/kube/readers.h"
#include "adapters/kube/selectors.h"
#include "adapters/kube/text.h"

namespace cardroom::kube {
namespace {

// The garbage collector deletes a pod whose DaemonSet does not exist, but only if it knows the kind. So that
// of another API group, such as OpenKruise's, may be made up, and counts for no more than a mark.
void ReadDaemonSet(const Field& owner, Pod& pod) {
  const std::string_view version = owner["apiVersion"].Text();
  if (version.empty() || version == "apps/v1") pod.kind = PodKind::kDaemonSet;
  if (version.starts_with("apps.kruise.io/v1")) pod.do_not_preempt = "its owner, a DaemonSet of OpenKruise";
}

void ReadOwner(const PodView& view, const Options& options, Pod& pod) {
  const std::vector<Field> owners = view.root["metadata"]["ownerReferences"].Items();
  for (const Field& owner : owners) {
    // A hand-written reference seldom says that it is the controller.
    if (!owner["controller"].Bool().value_or(owners.size() == 1)) continue;
    pod.owner = owner["uid"].String();
    pod.controller = {owner["apiVersion"].String(), owner["kind"].String(), owner["name"].String()};
    if (pod.controller.kind == "DaemonSet") ReadDaemonSet(owner, pod);
    pod.replica = pod.controller.kind == "ReplicaSet";
    if (pod.controller.kind == "Node" && !view.served()) pod.kind = PodKind::kMirror;
  }
  // Anyone can write this, but a kubelet runs no pod that has it.
  if (view.annotations["kubernetes.io/config.mirror"].present()) pod.kind = PodKind::kMirror;
  if (std::ranges::count(options.kai_reservation_namespaces, pod.ns) > 0) pod.kind = PodKind::kCardHolder;
}

void ReadPriority(const PodView& view, Pod& pod) {
  pod.priority = view.spec["priority"].Int32();
  pod.priority_class = view.spec["priorityClassName"].String();
  pod.system = pod.ns == "kube-system";
  // Every cluster has these two classes, whether or not a snapshot does.
  for (const auto& [name, value] : {std::pair("system-cluster-critical", 2'000'000'000),
                                    std::pair("system-node-critical", 2'000'001'000)}) {
    if (pod.priority_class != name) continue;
    pod.system = true;
    pod.priority = pod.priority.value_or(value);
  }
}

std::optional<absl::Duration> ReadSeconds(const Field& field) {
  constexpr int64_t kCentury = int64_t{100} * 365 * 24 * 3600;
  const std::optional<int64_t> seconds =
      field.Integer(std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max());
  return seconds ? std::optional(absl::Seconds(std::clamp<int64_t>(*seconds, 0, kCentury))) : std::nullopt;
}

void ReadLifecycle(const PodView& view, Pod& pod) {
  const std::string_view phase = view.status["phase"].Text();
  if (phase == "Succeeded") pod.phase = PodPhase::kSucceeded;
  if (phase == "Failed") pod.phase = PodPhase::kFailed;
  if (phase == "Pending") pod.readiness = Readiness::kPending;
  if (const auto seconds = ReadSeconds(view.spec["terminationGracePeriodSeconds"]))
    pod.grace_period = std::max(*seconds, kShortestGrace);
  // An unreadable deadline is one long past: the pod keeps its room, and nobody waits for it.
  const Field metadata = view.root["metadata"];
  if (!metadata["deletionTimestamp"].present()) return;
  pod.deadline = metadata["deletionTimestamp"].Time().value_or(absl::UnixEpoch());
  pod.terminating_since =
      *pod.deadline - ReadSeconds(metadata["deletionGracePeriodSeconds"]).value_or(pod.grace_period);
}

// A hand-written pod that states no readiness is ready.
void ReadReadiness(const PodView& view, Pod& pod) {
  if (pod.node.empty() || pod.readiness == Readiness::kPending) return;
  const Field ready = FindCondition(view.status, "Ready");
  if (ready.present() ? ready["status"].Text() != "True" : view.served()) pod.readiness = Readiness::kUnready;
}

// These times only order pods, so a bad one warns and does no more.
void ReadAge(const PodView& view, Pod& pod) {
  const std::optional<absl::Time> created = view.root["metadata"]["creationTimestamp"].Time();
  pod.created = created.value_or(absl::UnixEpoch());
  const std::string_view restart = view.spec["restartPolicy"].Text();
  pod.ends = restart == "Never" || restart == "OnFailure";
  pod.time_limit = ReadSeconds(view.spec["activeDeadlineSeconds"]).value_or(absl::InfiniteDuration());
  if (pod.node.empty()) return;
  pod.started = view.status["startTime"].Time();
  if (!pod.started) pod.started = FindCondition(view.status, "PodScheduled")["lastTransitionTime"].Time();
  if (!pod.started) pod.started = created;
  if (const Field checkpoint = view.annotations[kCheckpointAnnotation]; checkpoint.present()) {
    // RFC 3339 allows a space for the T, and `date --rfc-3339` writes one.
    const std::optional<absl::Time> saved =
        ParseTime(absl::StrReplaceAll(Absl(checkpoint.Text()), {{" ", "T"}}));
    pod.checkpoint = saved.value_or(absl::InfinitePast());
    pod.checkpoint_malformed = !saved;
  }
}

// Every dialect's marks count on every node, whichever dialects are installed.
void ReadProtection(const PodView& view, Pod& pod) {
  for (const auto& [key, value] : {std::pair("scheduling.koordinator.sh/disable-preemptible", "true"),
                                   std::pair("quota.scheduling.koordinator.sh/preemptible", "false")}) {
    if (view.labels[key].Text() == value) pod.do_not_preempt = key;
  }
  pod.guaranteed = view.labels["quota.scheduling.koordinator.sh/preemptible"].Text() == "false";
  // Outside KAI's own namespace anyone can write these, so they count for no more than a mark.
  if (view.labels["app"].Text() == "kai-resource-reservation" && view.labels["runai-gpu-group"].present())
    pod.do_not_preempt = "the labels of KAI's reservation pods";
  const Field preemptable = FirstOf(view.annotations, view.labels, "volcano.sh/preemptable");
  if (preemptable.present() && !ParseBool(preemptable.Text()).value_or(false))
    pod.do_not_preempt = preemptable.key();

  const Field cooldown = FirstOf(view.labels, view.annotations, "volcano.sh/cooldown-time");
  if (cooldown.present() && !absl::ParseDuration(cooldown.String(), &pod.cooldown)) {
    cooldown.WarnExpected("a duration such as 10m");
  }
}

// Only a hand-written pod names no scheduler; then its PodGroup or its quota label tells.
void ReadScheduler(const PodView& view, const Options& options, Pod& pod) {
  const std::string_view scheduler = view.spec["schedulerName"].Text();
  pod.by_volcano = scheduler.empty() ? view.annotations["scheduling.k8s.io/group-name"].present()
                                     : std::ranges::count(options.volcano_schedulers, scheduler) > 0;
  pod.by_koordinator = scheduler.empty() ? view.labels[kElasticQuotaLabel].present()
                                         : std::ranges::count(options.koord_schedulers, scheduler) > 0;
}

PendingSpec ReadDemand(const PodView& view, const Pod& pod, const Context& context) {
  PendingSpec pending;
  pending.container_count = static_cast<int32_t>(view.containers.size());
  pending.init_container_count = static_cast<int32_t>(view.spec["initContainers"].Items().size());
  ReadGpuDemand(view, context, pending);
  ReadPlacementRules(view, pod, context, pending);
  pending.never_preempts = NeverPreempts(view.spec["preemptionPolicy"]);
  for (const Field& gate : view.spec["schedulingGates"].Items())
    pending.gates.push_back(gate["name"].String());
  pending.scheduler_name = view.spec["schedulerName"].String();
  pending.within_queue = pod.by_volcano;
  if (!pod.node.empty()) return pending;
  pending.nominated_node = view.status["nominatedNodeName"].String();
  const Field hold = FindCondition(view.status, kHoldCondition);
  if (hold["status"].Text() != "False") pending.stored_hold = hold["message"].String();
  pending.stored_keep = FindCondition(view.status, kKeptCondition)["message"].String();
  return pending;
}

std::shared_ptr<const PendingSpec> ReadReplacement(const PodView& view, const Pod& pod,
                                                   const Context& context) {
  PendingSpec spec;
  const auto problem = view.root.reader().FirstWarningOf([&] { spec = ReadDemand(view, pod, context); });
  if (problem && spec.invalid.empty()) spec.invalid = *problem;
  return std::make_shared<const PendingSpec>(std::move(spec));
}

// What a claim gives a pod comes from no device plugin. The cards that a record names count all the same, as
// the claim may be left over from an attempt on another node.
void ReadHoldings(const PodView& view, const Context& context, Pod& pod) {
  ReadGpuUse(view, context, pod);
  if (!context.options.claims || !pod.gpu.any() || std::ranges::any_of(pod.gpu.cards, &CardUse::names_card))
    return;
  if (const std::optional<PodView> rest = WithoutClaimedResources(view)) {
    pod.hand_off = {};
    ReadGpuUse(*rest, context, pod);
  }
}

// Everything whose being unreadable leaves the pod's worth or its needs in doubt.
void ReadEssentials(const PodView& view, const Context& context, Pod& pod) {
  const Field metadata = view.root["metadata"];
  pod.ns = NamespaceOf(view.root);
  pod.name = metadata["name"].String();
  pod.uid = metadata["uid"].String();
  pod.labels = ReadLabels(view.labels);
  pod.node = view.spec["nodeName"].String();
  ReadOwner(view, context.options, pod);
  ReadPriority(view, pod);
  ReadLifecycle(view, pod);
  pod.requests = context.ToResources(view.requests, kTooMuch);
  std::erase_if(pod.requests.devices, [](const NamedAmount& wanted) { return wanted.amount == 0; });
  ReadScheduler(view, context.options, pod);
  // The label can name any team's quota, so it counts only under the scheduler that honours it.
  if (pod.by_koordinator) pod.elastic_quota = view.labels[kElasticQuotaLabel].String();
  pod.host_ports = ReadHostPorts(view);
  pod.terms = ReadPodTerms(view, pod);
  pod.claims = ReadClaims(view, pod);
  pod.gather_rules = ReadKueueTopology(view);
}

}  // namespace

Pod ReadPod(const Field& object, const Context& context) {
  Pod pod;
  std::optional<PodView> view;
  std::optional<PendingSpec> pending;
  const auto problem = object.reader().FirstWarningOf([&] {
    view.emplace(object);
    ReadEssentials(*view, context, pod);
    if (pod.node.empty() || context.for_requests) pending = ReadDemand(*view, pod, context);
  });
  // What an API server has accepted is unreadable only by its size, and its owner must not gain by that.
  pod.unreadable = problem.has_value() && !view->served();
  ReadReadiness(*view, pod);
  ReadAge(*view, pod);
  ReadProtection(*view, pod);
  if (auto gang = ReadGang(*view, pod, context.options)) pod.groups.push_back(*std::move(gang));
  if (auto group = ReadVictimGroup(*view, pod, context.options.victim_groups))
    pod.groups.push_back(*std::move(group));
  if (pending) {
    if (problem && pending->invalid.empty() && (pending->claims_devices || NamesGpuResource(*view, context)))
      pending->invalid = *problem;
    pod.pending = std::make_shared<const PendingSpec>(*std::move(pending));
  } else {
    ReadHoldings(*view, context, pod);
    if (context.with_replacements && !pod.controller.kind.empty() && pod.kind == PodKind::kOrdinary &&
        pod.phase == PodPhase::kActive)
      pod.replacement = ReadReplacement(*view, pod, context);
  }
  if (context.options.claims) pod.device_claims = ReadDeviceClaims(*view, pod);
  if (pod.pending == nullptr && !pod.device_claims.empty()) pod.hand_off.stopping = IsStopping(*view);
  return pod;
}

}  // namespace cardroom::kube
