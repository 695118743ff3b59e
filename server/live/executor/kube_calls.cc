#include "server/live/executor/kube_calls.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "adapters/documents/printable.h"
#include "adapters/kube/text.h"
#include "adapters/kubeapi/json.h"
#include "core/base/status.h"
#include "server/live/records/record_json.h"

namespace cardroom::server {
namespace {

constexpr absl::Duration kSchedulerWaits = absl::Seconds(3);  // For a request that holds up its call.
constexpr int kMaxConflicts = 5;

std::string PodPath(const Pod& pod, std::string_view subresource = {}) {
  return kubeapi::Resource{"", "v1", "pods"}.ObjectPath(pod.ns, pod.name, subresource);
}

std::string NodePath(const std::string& node) {
  return kubeapi::Resource{"", "v1", "nodes"}.ObjectPath("", node);
}

std::string Now() { return kube::FormatTime(absl::Now()); }

Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json Identity(const Pod& pod) { return {{"namespace", pod.ns}, {"name", pod.name}, {"uid", pod.uid}}; }

// An entry of a strategic patch. An empty message removes the condition.
Json Condition(std::string_view type, const char* reason, const std::string& message) {
  if (message.empty()) return {{"type", type}, {"$patch", "delete"}};
  return {{"type", type},
          {"status", "True"},
          {"reason", reason},
          {"message", message},
          {"lastTransitionTime", Now()}};
}

// The API server has two ways to say that the pod of this name is another one.
absl::Status OfPod(const absl::StatusOr<std::string>& reply) {
  const absl::Status& status = reply.status();
  const bool replaced =
      (absl::IsInvalidArgument(status) && absl::StrContains(status.message(), "metadata.uid")) ||
      (absl::IsAborted(status) && absl::StrContains(status.message(), "UID in"));
  return replaced ? absl::NotFoundError(status.message()) : status;
}

// The request named a resource version, and the object has changed since.
bool IsOutdated(const absl::Status& status) {
  return absl::IsAborted(status) && absl::StrContains(status.message(), "ResourceVersion in");
}

std::string VersionOf(const std::string& object) {
  simdjson::dom::parser parser = kubeapi::NewObjectParser();
  return kubeapi::Text(parser.parse(object)["metadata"]["resourceVersion"]);
}

std::string ConditionPatch(const Pod& pod, const Json& condition) {
  Json patch;
  patch["metadata"]["uid"] = pod.uid;
  patch["status"]["conditions"][0] = condition;
  return Dump(patch);
}

Json DeleteOptions(const Pod& pod, Run run) {
  Json options = {{"apiVersion", "v1"}, {"kind", "DeleteOptions"}, {"preconditions", {{"uid", pod.uid}}}};
  // With a grace period of 0 the pod would be gone while its containers still run.
  if (pod.grace_period <= kShortestGrace)
    options["gracePeriodSeconds"] = absl::ToInt64Seconds(kShortestGrace);
  if (run == Run::kDry) options["dryRun"] = Json::array({"All"});
  return options;
}

}  // namespace

bool IsTransient(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) || absl::IsCancelled(status) ||
         absl::IsAborted(status) || absl::IsUnauthenticated(status) || absl::IsResourceExhausted(status);
}

absl::StatusOr<PodPtr> KubeCalls::GetPod(const std::string& ns, const std::string& name) const {
  CARDROOM_ASSIGN(body, client_.Get(PodPath({.ns = ns, .name = name}), {.timeout = absl::Seconds(5)}));
  CARDROOM_ASSIGN(conversion, converter_.ConvertPod(body));
  return std::make_shared<const Pod>(std::get<Pod>(std::move(conversion.value)));
}

absl::Status KubeCalls::Mark(const Pod& pod, const PodMarks& marks) const {
  Json patch;
  patch["metadata"]["uid"] = pod.uid;
  if (marks.hold) patch["status"]["conditions"][0] = Condition(kube::kHoldCondition, "RoomHeld", *marks.hold);
  if (marks.nominated_node) patch["status"]["nominatedNodeName"] = OrNull(*marks.nominated_node);
  if (marks.wake) {
    patch["metadata"]["annotations"][std::string(kWakeKey)] =
        absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", absl::Now(), absl::UTCTimeZone());
  }
  return OfPod(client_.StrategicPatch(PodPath(pod, "status"), Dump(patch)));
}

absl::StatusOr<PodPtr> KubeCalls::VoidBinding(const Pod& pod) const {
  const auto fetch = [&]() -> absl::StatusOr<PodPtr> {
    absl::StatusOr<PodPtr> now = GetPod(pod.ns, pod.name);
    return absl::IsNotFound(now.status()) || (now.ok() && (*now)->uid != pod.uid) ? PodPtr() : now;
  };
  CARDROOM_ASSIGN(before, fetch());
  if (!before || !before->node.empty()) return before;
  const absl::Status marked = Mark(pod, {.wake = true});
  if (!marked.ok() && !absl::IsNotFound(marked)) return marked;
  return fetch();
}

absl::Status KubeCalls::SetCondition(const Pod& pod, std::string_view type, const char* reason,
                                     const std::string& message) const {
  const std::string patch = ConditionPatch(pod, Condition(type, reason, message));
  return OfPod(client_.StrategicPatch(PodPath(pod, "status"), patch));
}

absl::Status KubeCalls::RemoveConditions(const Pod& pod, const std::vector<std::string_view>& types,
                                         const std::string& version) const {
  Json patch;
  patch["metadata"] = {{"uid", pod.uid}, {"resourceVersion", version}};
  for (const std::string_view type : types) patch["status"]["conditions"].push_back(Condition(type, "", ""));
  return OfPod(client_.StrategicPatch(PodPath(pod, "status"), Dump(patch)));
}

absl::Status KubeCalls::RehearseDelete(const Pod& pod) const {
  return OfPod(client_.Delete(PodPath(pod), Dump(DeleteOptions(pod, Run::kDry))));
}

absl::Status KubeCalls::MarkAndDelete(const Pod& pod, const std::string& message) const {
  const std::string mark =
      ConditionPatch(pod, Condition(kDisruptionCondition, "PreemptionByScheduler", message));
  absl::Status status;
  for (int conflicts = 0; conflicts <= kMaxConflicts; ++conflicts) {
    const absl::StatusOr<std::string> marked = client_.StrategicPatch(PodPath(pod, "status"), mark);
    if (!marked.ok()) return OfPod(marked);
    Json options = DeleteOptions(pod, Run::kReal);
    if (conflicts < kMaxConflicts) options["preconditions"]["resourceVersion"] = VersionOf(*marked);
    status = OfPod(client_.Delete(PodPath(pod), Dump(options)));
    if (!IsOutdated(status)) break;
  }
  return status;
}

absl::Status KubeCalls::Evict(const Pod& pod, Run run) const {
  const Json eviction = {{"apiVersion", "policy/v1"},
                         {"kind", "Eviction"},
                         {"metadata", {{"namespace", pod.ns}, {"name", pod.name}}},
                         {"deleteOptions", DeleteOptions(pod, run)}};
  return OfPod(client_.Post(PodPath(pod, "eviction"), Dump(eviction), {.wait_when_throttled = false}));
}

KubeEvent EventOn(const Pod& pod, std::string reason, std::string message, std::string_view suffix) {
  const std::string time = absl::StrCat(absl::Hex(absl::ToUnixNanos(absl::Now())));
  return {.ns = pod.ns,
          .name = pod.uid + "." + (suffix.empty() ? time : std::string(suffix)),
          .object = {"v1", "Pod", pod.name},
          .uid = pod.uid,
          .reason = std::move(reason),
          .message = std::move(message)};
}

absl::Status KubeCalls::PostEvent(const KubeEvent& event) const {
  const Json body = {{"apiVersion", "v1"},
                     {"kind", "Event"},
                     {"metadata", {{"name", event.name}}},
                     {"involvedObject",
                      {{"apiVersion", event.object.api_version},
                       {"kind", event.object.kind},
                       {"namespace", event.ns},
                       {"name", event.object.name},
                       {"uid", event.uid}}},
                     {"type", "Normal"},
                     {"reason", event.reason},
                     {"message", documents::Printable(event.message, 1000)},
                     {"source", {{"component", "cardroom"}}},
                     {"firstTimestamp", Now()},
                     {"lastTimestamp", Now()},
                     {"count", 1}};
  return client_.Post(kubeapi::Resource{"", "v1", "events"}.CollectionPath(event.ns), Dump(body)).status();
}

absl::StatusOr<NodeAnnotation> KubeCalls::GetNodeAnnotation(const std::string& node,
                                                            std::string_view key) const {
  CARDROOM_ASSIGN(body, client_.Get(NodePath(node)));
  simdjson::dom::parser parser = kubeapi::NewObjectParser();
  const kubeapi::MaybeElement metadata = parser.parse(body)["metadata"];
  NodeAnnotation annotation{.resource_version = kubeapi::Text(metadata["resourceVersion"])};
  if (annotation.resource_version.empty())
    return absl::UnavailableError("the API server's node is unreadable");
  if (metadata["annotations"][key].is_string())
    annotation.value = kubeapi::Text(metadata["annotations"][key]);
  return annotation;
}

absl::Status KubeCalls::SetNodeAnnotation(const std::string& node, std::string_view key,
                                          const NodeAnnotation& annotation) const {
  Json patch;
  patch["metadata"]["resourceVersion"] = annotation.resource_version;
  patch["metadata"]["annotations"][std::string(key)] = OrNull(annotation.value.value_or(""));
  return client_.MergePatch(NodePath(node), Dump(patch)).status();
}

absl::Status KubeCalls::SetRest(const std::string& node, const std::optional<Rest>& rest) const {
  Json patch;
  Json& annotation = patch["metadata"]["annotations"][std::string(kube::kRestAnnotation)];
  if (rest) {
    annotation = Dump({{"version", kRecordVersion},
                       {"until", kube::FormatTime(rest->until)},
                       {"failures", rest->failures},
                       {"cause", rest->cause}});
  }
  return client_.MergePatch(NodePath(node), Dump(patch)).status();
}

// A patch replaces the whole list, so the resource version guards the taints of others.
absl::Status KubeCalls::SetWakeTaint(const std::string& node, bool present) const {
  absl::Status status = absl::AbortedError("");
  for (int conflicts = 0; conflicts < kMaxConflicts && absl::IsAborted(status); ++conflicts) {
    CARDROOM_ASSIGN(body, client_.Get(NodePath(node)));
    simdjson::dom::parser parser = kubeapi::NewObjectParser();
    const kubeapi::MaybeElement object = parser.parse(body);
    const std::string version = kubeapi::Text(object["metadata"]["resourceVersion"]);
    if (version.empty()) return absl::UnavailableError("the API server's node is unreadable");
    Json taints = Json::array();
    bool found = false;
    if (simdjson::dom::array listed; object["spec"]["taints"].get(listed) == simdjson::SUCCESS) {
      for (const simdjson::dom::element taint : listed) {
        const bool ours = kubeapi::Text(taint["key"]) == kWakeKey;
        found = found || ours;
        if (!ours) taints.push_back(Json::parse(simdjson::minify(taint), nullptr, false));
      }
    }
    if (found == present) return absl::OkStatus();
    if (present) taints.push_back({{"key", kWakeKey}, {"effect", "PreferNoSchedule"}});
    const Json patch = {{"metadata", {{"resourceVersion", version}}}, {"spec", {{"taints", taints}}}};
    status = client_.MergePatch(NodePath(node), Dump(patch)).status();
  }
  return status;
}

absl::Status KubeCalls::RemoveLabels(const Pod& pod, const kube::Record& record) const {
  if (record.labels.empty()) return absl::OkStatus();
  Json patch;
  patch["metadata"]["uid"] = pod.uid;
  for (const auto& [key, value] : record.labels) patch["metadata"]["labels"][key] = nullptr;
  return OfPod(client_.MergePatch(PodPath(pod), Dump(patch)));
}

absl::Status KubeCalls::Annotate(const Pod& pod, const kube::Record& record) const {
  const Json patch = {{"metadata", {{"uid", pod.uid}, {"annotations", record.annotations}}}};
  return OfPod(client_.MergePatch(PodPath(pod), Dump(patch), {.timeout = kSchedulerWaits}));
}

// The resource version makes sure that the pod is still not bound.
absl::Status KubeCalls::Unannotate(const Pod& pod, const kube::Record& record) const {
  absl::Status status = absl::AbortedError("");
  for (int conflicts = 0; conflicts < kMaxConflicts && absl::IsAborted(status); ++conflicts) {
    const absl::StatusOr<std::string> body = client_.Get(PodPath(pod), {.timeout = kSchedulerWaits});
    if (!body.ok()) return absl::IsNotFound(body.status()) ? absl::OkStatus() : body.status();
    simdjson::dom::parser parser = kubeapi::NewObjectParser();
    const kubeapi::MaybeElement object = parser.parse(*body);
    if (kubeapi::Text(object["metadata"]["uid"]) != pod.uid) return absl::OkStatus();
    if (!kubeapi::Text(object["spec"]["nodeName"]).empty())
      return absl::FailedPreconditionError("it is bound");
    Json patch;
    for (const auto& [key, value] : record.annotations) {
      if (object["metadata"]["annotations"][key].is_string()) patch["metadata"]["annotations"][key] = nullptr;
    }
    if (patch.is_null()) return absl::OkStatus();
    patch["metadata"]["resourceVersion"] = kubeapi::Text(object["metadata"]["resourceVersion"]);
    status = client_.MergePatch(PodPath(pod), Dump(patch), {.timeout = kSchedulerWaits}).status();
  }
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

// Returns the pod. The write names its resource version, since a late one would rename a bound pod's claim.
absl::StatusOr<std::string> KubeCalls::SetExtendedClaim(const Pod& pod,
                                                        const std::string& extended_claim) const {
  CARDROOM_ASSIGN(body, client_.Get(PodPath(pod)));
  simdjson::dom::parser parser = kubeapi::NewObjectParser();
  const kubeapi::MaybeElement object = parser.parse(body);
  if (!kubeapi::Text(object["spec"]["nodeName"]).empty()) return absl::FailedPreconditionError("it is bound");
  const Json wanted = Json::parse(extended_claim, nullptr, false);
  if (wanted.is_null() && !object["status"]["extendedResourceClaimStatus"].is_object()) return body;
  const Json patch = {{"metadata", {{"uid", pod.uid}, {"resourceVersion", VersionOf(body)}}},
                      {"status", {{"extendedResourceClaimStatus", wanted}}}};
  CARDROOM_ASSIGN(patched, client_.MergePatch(PodPath(pod, "status"), Dump(patch)));
  if (!wanted.is_null() && !parser.parse(patched)["status"]["extendedResourceClaimStatus"].is_object()) {
    return absl::FailedPreconditionError(
        "the API server drops status.extendedResourceClaimStatus; turn on its feature gate "
        "DRAExtendedResource");
  }
  return patched;
}

absl::Status KubeCalls::Bind(const Pod& pod, const std::string& node, const kube::Record& record,
                             const std::string& allocation, const std::string& extended_claim) const {
  Json binding = {{"apiVersion", "v1"},
                  {"kind", "Binding"},
                  {"metadata", Identity(pod)},
                  {"target", {{"apiVersion", "v1"}, {"kind", "Node"}, {"name", node}}}};
  if (!record.annotations.empty()) binding["metadata"]["annotations"] = record.annotations;
  Json first = {{"metadata", {{"uid", pod.uid}, {"labels", record.labels}}}};
  first["status"]["conditions"][0] = Condition(kube::kAllocationCondition, kAllocatedReason, allocation);
  absl::Status status;
  for (int conflicts = 0; conflicts < kMaxConflicts; ++conflicts) {
    absl::StatusOr<std::string> body;
    if (!allocation.empty()) body = client_.StrategicPatch(PodPath(pod, "status"), Dump(first));
    if (!allocation.empty() && !body.ok()) return OfPod(body);
    if (!extended_claim.empty()) {
      body = SetExtendedClaim(pod, extended_claim);
    } else if (allocation.empty()) {
      body = client_.Get(PodPath(pod));
    }
    status = OfPod(body);
    if (absl::IsAborted(status)) continue;
    if (!body.ok()) return status;
    binding["metadata"]["resourceVersion"] = VersionOf(*body);
    status = OfPod(client_.Post(PodPath(pod, "binding"), Dump(binding)));
    if (!IsOutdated(status)) break;
  }
  return status;
}

absl::Status KubeCalls::SetPolicyStatus(const kubeapi::Resource& resource, const std::string& name,
                                        int64_t generation, const std::string& problem) const {
  Json patch;
  patch["status"]["conditions"][0] = {{"type", "Valid"},
                                      {"status", problem.empty() ? "True" : "False"},
                                      {"reason", problem.empty() ? "Accepted" : "Broken"},
                                      {"message", problem},
                                      {"observedGeneration", generation},
                                      {"lastTransitionTime", Now()}};
  return client_.MergePatch(resource.ObjectPath("", name, "status"), Dump(patch)).status();
}

}  // namespace cardroom::server
