#include "server/live/executor/claim_calls.h"

#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "adapters/documents/snapshot.h"
#include "adapters/kubeapi/json.h"
#include "adapters/kubeapi/protobuf.h"
#include "adapters/kubeapi/resource.h"
#include "core/base/status.h"
#include "server/journal/log.h"
#include "server/live/executor/claim_text.h"
#include "server/live/records/record_json.h"

namespace cardroom::server {
namespace {

using kubeapi::ProtoField;

// Each conflict is another writer's success, and a whole gang may be reserving one claim.
constexpr int kMostClaimConflicts = kMaxPodsPerClaim;

// Its change voids the writes that name an earlier resource version.
constexpr char kTouchKey[] = "cardroom.io/touched";

// The numbers of fields in Kubernetes' protobuf messages.
enum ClaimField : uint8_t { kClaimMetadata = 1, kClaimStatus = 3 };
enum MetadataField : uint8_t { kResourceVersion = 6, kAnnotations = 12, kFinalizers = 14 };
enum MapField : uint8_t { kMapKey = 1, kMapValue = 2 };
enum StatusField : uint8_t { kReservedFor = 2 };
enum ConsumerField : uint8_t {
  kConsumerGroup = 1,
  kConsumerResource = 3,
  kConsumerName = 4,
  kConsumerUid = 5
};

kubeapi::Resource DraResource(const char* plural) { return {std::string(kube::kDraApi), "v1", plural}; }

std::string ClaimPath(const std::string& ns, const std::string& name, std::string_view subresource = {}) {
  return DraResource("resourceclaims").ObjectPath(ns, name, subresource);
}

std::string AsManager(std::string path) {
  return kubeapi::WithQuery(std::move(path), "fieldManager", kFieldManager);
}

absl::Status AboutClaim(const std::string& name, const absl::Status& status) {
  return status.ok() ? status
                     : absl::Status(status.code(), absl::StrCat("claim ", name, ": ", status.message()));
}

bool HadNoAnswer(const absl::Status& status) {
  return absl::IsDeadlineExceeded(status) || absl::IsUnavailable(status) || absl::IsCancelled(status);
}

bool WasRefused(const absl::Status& status) {
  return absl::IsPermissionDenied(status) || absl::IsInvalidArgument(status);
}

bool ReservesFor(const DeviceClaim& claim, const Pod& pod) {
  return std::ranges::count(claim.pods, pod.uid) > 0;
}

absl::Status CheckClaim(const DeviceClaim& claim, const ClaimGrant& grant) {
  const char* problem = nullptr;
  if (!grant.ref.empty() && claim.uid != grant.uid) {
    problem = "it has been replaced";
  } else if (claim.deleting) {
    problem = "it is being deleted";
  } else if (claim.allocated && !std::ranges::is_permutation(claim.devices, grant.devices)) {
    problem = "its allocation differs from the devices that are held for it";
  }
  return problem == nullptr ? absl::OkStatus() : absl::FailedPreconditionError(problem);
}

std::string ConsumerFields(const std::vector<Consumer>& consumers) {
  std::string fields;
  for (const Consumer& consumer : consumers) {
    fields += ProtoField(kReservedFor, ProtoField(kConsumerGroup, consumer.group) +
                                           ProtoField(kConsumerResource, consumer.resource) +
                                           ProtoField(kConsumerName, consumer.name) +
                                           ProtoField(kConsumerUid, consumer.uid));
  }
  return fields;
}

}  // namespace

// A claim as the API server had it at one resource version.
struct ClaimCalls::Copy {
  std::unique_ptr<simdjson::dom::parser> parser;
  simdjson::dom::element json;
  DeviceClaim claim;
  std::string version;
};

// One write. It changes either the metadata or the status.
struct ClaimCalls::Edit {
  bool add_finalizer = false;
  bool touch = false;
  std::optional<std::vector<Consumer>> consumers;
  std::string allocation;  // As JSON. Empty leaves it as it is.
};

absl::StatusOr<ClaimCalls::Copy> ClaimCalls::Parse(const absl::StatusOr<std::string>& reply) const {
  if (!reply.ok()) return reply.status();
  const absl::Status unreadable = absl::UnavailableError("the API server's reply is unreadable");
  Copy copy{.parser = std::make_unique<simdjson::dom::parser>(kubeapi::NewObjectParser())};
  if (copy.parser->parse(*reply).get(copy.json) != simdjson::SUCCESS) return unreadable;
  kube::Conversion conversion = converter_.Convert({.root = copy.json, .kind = "ResourceClaim"});
  auto* claim = std::get_if<DeviceClaim>(std::get_if<DeviceObject>(&conversion.value));
  copy.version = kubeapi::Text(copy.json["metadata"]["resourceVersion"]);
  if (claim == nullptr || copy.version.empty()) return unreadable;
  copy.claim = std::move(*claim);
  return copy;
}

absl::StatusOr<ClaimCalls::Copy> ClaimCalls::Send(const Copy& copy, const Edit& edit) const {
  Json metadata = {{"resourceVersion", copy.version}};
  if (edit.touch) metadata["annotations"][kTouchKey] = copy.version;
  if (edit.add_finalizer) {
    simdjson::dom::array present;
    if (copy.json["metadata"]["finalizers"].get(present) == simdjson::SUCCESS)
      metadata["finalizers"] = Json::parse(simdjson::minify(present), IsShallow, false);
    metadata["finalizers"].push_back(kube::kClaimFinalizer);
  }
  std::string patch = R"({"metadata":)" + Dump(metadata);
  if (edit.consumers) {
    patch += R"(,"status":{"reservedFor":)" + WriteConsumers(*edit.consumers);
    if (!edit.allocation.empty()) patch += R"(,"allocation":)" + edit.allocation;
    patch += "}";
  }
  const std::string path = ClaimPath(copy.claim.ns, copy.claim.name, edit.consumers ? "status" : "");
  const absl::StatusOr<std::string> reply = client_.MergePatch(AsManager(path), patch + "}");
  const bool reencoded = absl::IsInvalidArgument(reply.status()) && edit.allocation.empty() &&
                         absl::StrContains(reply.status().message(), "Invalid value");
  return Parse(reencoded ? SendAsProtobuf(copy, edit) : reply);
}

absl::StatusOr<std::string> ClaimCalls::SendAsProtobuf(const Copy& copy, const Edit& edit) const {
  const DeviceClaim& claim = copy.claim;
  absl::StatusOr<std::string> object =
      client_.Send({.path = ClaimPath(claim.ns, claim.name), .encoding = kubeapi::Encoding::kProtobuf});
  if (object.ok() && edit.consumers) object = kubeapi::WithoutProtoField(*object, kClaimStatus, kReservedFor);
  if (!object.ok()) return object;
  std::string metadata = ProtoField(kResourceVersion, copy.version);
  if (edit.touch)
    metadata +=
        ProtoField(kAnnotations, ProtoField(kMapKey, kTouchKey) + ProtoField(kMapValue, copy.version));
  if (edit.add_finalizer) metadata += ProtoField(kFinalizers, kube::kClaimFinalizer);
  std::string fields = ProtoField(kClaimMetadata, metadata);
  if (edit.consumers) fields += ProtoField(kClaimStatus, ConsumerFields(*edit.consumers));
  CARDROOM_ASSIGN(body, kubeapi::WithProtoFields(*object, fields));
  return client_.Send({.verb = kubeapi::Verb::kPut,
                       .path = AsManager(ClaimPath(claim.ns, claim.name, edit.consumers ? "status" : "")),
                       .body = std::move(body),
                       .encoding = kubeapi::Encoding::kProtobuf});
}

absl::StatusOr<ClaimCalls::Edit> ClaimCalls::NextForReserve(const Copy& copy, const Pod& pod,
                                                            const std::string& node,
                                                            const ClaimGrant& grant) const {
  // An earlier attempt has left it so, and the write that undoes this may be on its way.
  if (ReservesFor(copy.claim, pod)) return Edit{.touch = true};
  Edit edit{.consumers = ConsumersOf(copy.json)};
  edit.consumers->push_back({pod.name, pod.uid});
  if (copy.claim.allocated) return edit;
  const auto read_class = [&](const std::string& name) {
    return client_.Get(DraResource("deviceclasses").ObjectPath("", name));
  };
  CARDROOM_ASSIGN(allocation, WriteAllocation(copy.json, grant.devices, node, read_class));
  edit.allocation = std::move(allocation);
  return edit;
}

absl::Status ClaimCalls::TryToReserve(const Pod& pod, const std::string& node, const ClaimGrant& grant,
                                      absl::FunctionRef<void()> before_writing) const {
  absl::StatusOr<Copy> copy = Parse(client_.Get(ClaimPath(pod.ns, grant.claim)));
  if (!copy.ok()) return copy.status();
  CARDROOM_RETURN_IF_ERROR(CheckClaim(copy->claim, grant));
  // An allocation that someone has made without the finalizer is meant to outlast its pods.
  if (!copy->claim.finalizer && !copy->claim.allocated) copy = Send(*copy, {.add_finalizer = true});
  if (!copy.ok()) return copy.status();
  CARDROOM_ASSIGN(edit, NextForReserve(*copy, pod, node, grant));
  before_writing();
  CARDROOM_ASSIGN(stored, Send(*copy, edit));
  // An API server drops the fields of a feature that is turned off.
  return CheckClaim(stored.claim, grant);
}

absl::Status ClaimCalls::Reserve(const Pod& pod, const std::string& node, const ClaimGrant& grant,
                                 std::vector<WrittenClaim>& written) const {
  bool noted = false;
  const auto note = [&] {
    if (!std::exchange(noted, true)) written.push_back({grant.claim});
  };
  absl::Status status;
  if (grant.ref.empty()) {
    note();
    const std::string path = AsManager(DraResource("resourceclaims").CollectionPath(pod.ns));
    status = client_.Post(path, WriteExtendedClaim(pod, grant)).status();
    if (WasRefused(status)) written.pop_back();
  }
  for (int conflicts = 0; status.ok() || absl::IsAborted(status); ++conflicts) {
    status = TryToReserve(pod, node, grant, note);
    if (status.ok() || conflicts == kMostClaimConflicts) break;
  }
  if (noted && WasRefused(status) && !grant.ref.empty()) written.pop_back();
  if (noted && HadNoAnswer(status)) written.back().in_doubt = true;
  // To the caller, NotFound would mean that the pod is gone.
  if (absl::IsNotFound(status)) status = absl::FailedPreconditionError(status.message());
  return AboutClaim(grant.claim, status);
}

absl::Status ClaimCalls::RehearseCreate(const Pod& pod, ClaimGrant grant) const {
  grant.claim = NewExtendedClaimName(pod);
  const std::string path = AsManager(DraResource("resourceclaims").CollectionPath(pod.ns));
  return client_.Post(kubeapi::WithQuery(path, "dryRun", "All"), WriteExtendedClaim(pod, grant)).status();
}

absl::StatusOr<bool> ClaimCalls::TryToWithdraw(const Pod& pod, const WrittenClaim& claim) const {
  CARDROOM_ASSIGN(copy, Parse(client_.Get(ClaimPath(pod.ns, claim.name))));
  const OwnWrites own = OwnWritesIn(copy.json);
  if (ReservesFor(copy.claim, pod)) {
    Edit edit{.consumers = ConsumersOf(copy.json)};
    std::erase_if(*edit.consumers, [&](const Consumer& consumer) { return consumer.uid == pod.uid; });
    if (edit.consumers->empty()) edit.allocation = "null";
    if (std::ranges::count(own.consumers, pod.uid, &Consumer::uid) == 0 ||
        (edit.consumers->empty() && !own.allocated))
      return false;
    CARDROOM_RETURN_IF_ERROR(Send(copy, edit).status());
  } else if (claim.in_doubt) {
    CARDROOM_RETURN_IF_ERROR(Send(copy, {.touch = true}).status());
  }
  if (!own.created || !copy.claim.extended || copy.claim.owner != pod.uid || copy.claim.deleting) return true;
  const Json options = {
      {"apiVersion", "v1"}, {"kind", "DeleteOptions"}, {"preconditions", {{"uid", copy.claim.uid}}}};
  const absl::Status deleted = client_.Delete(ClaimPath(pod.ns, claim.name), Dump(options)).status();
  if (!WasRefused(deleted)) return deleted.ok() ? absl::StatusOr<bool>(true) : deleted;
  // It holds no device any more.
  Log(Severity::kWarning, absl::StrCat("cannot delete claim ", copy.claim.Key(), ": ", deleted.message()));
  return true;
}

absl::StatusOr<bool> ClaimCalls::Withdraw(const Pod& pod, const WrittenClaim& claim) const {
  absl::StatusOr<bool> withdrawn = TryToWithdraw(pod, claim);
  for (int conflicts = 0; conflicts < kMostClaimConflicts && absl::IsAborted(withdrawn.status()); ++conflicts)
    withdrawn = TryToWithdraw(pod, claim);
  if (absl::IsNotFound(withdrawn.status())) return true;
  return withdrawn.ok() ? withdrawn : AboutClaim(claim.name, withdrawn.status());
}

absl::StatusOr<bool> ClaimCalls::VoidAllocation(const std::string& ns, const std::string& name) const {
  absl::StatusOr<Copy> copy = Parse(client_.Get(ClaimPath(ns, name)));
  if (copy.ok() && copy->claim.allocated) return false;
  if (copy.ok()) copy = Send(*copy, {.touch = true});
  if (copy.ok() || absl::IsNotFound(copy.status())) return true;
  return AboutClaim(name, copy.status());
}

}  // namespace cardroom::server
