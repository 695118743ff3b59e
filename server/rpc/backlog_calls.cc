// cardroom.v1.Cluster.PlanBacklog and PlanManifests.
#include "core/base/status.h"
#include "core/what_if/affected.h"
#include "server/engine/broken_quotas.h"
#include "server/manifests/apply_manifests.h"
#include "server/rpc/calls.h"
#include "server/rpc/inputs.h"
#include "server/rpc/plan_messages.h"

namespace cardroom::server {
namespace {

// Sends the decisions for the `new_pods`, or else for all pending pods, that `shown` matches. Returns those
// for the other pods.
absl::StatusOr<std::vector<BacklogEntry>> SendBacklog(
    const Call& call, Cluster& copy, absl::Time now, std::optional<absl::flat_hash_set<std::string>> new_pods,
    const Selector& shown, const Send<v1::PlanBacklogResponse>& send) {
  BacklogWriter writer(send, new_pods ? std::ssize(*new_pods) : copy.store().waiting_gpu_pod_count());
  const BacklogOptions options{.restrict = call.engine.BacklogRestriction(call.cancelled),
                               .new_pods = std::move(new_pods),
                               .followers = kMostFollowers};
  std::vector<BacklogEntry> others;
  const auto add = [&](const BacklogEntry& entry) {
    if (call.cancelled()) return false;
    if (!options.new_pods || options.new_pods->contains(entry.pod->uid))
      return writer.Add(entry, shown.Matches(entry.pod->labels));
    others.push_back(entry);
    return true;
  };
  PlanBacklog(copy, now, add, options);
  if (call.cancelled()) return absl::UnavailableError("the call was cut short");
  if (!writer.Flush()) return absl::CancelledError();
  return others;
}

absl::Status SendAffected(const std::vector<BacklogEntry>& affected,
                          const Send<v1::PlanManifestsResponse>& send) {
  google::protobuf::RepeatedPtrField<v1::PlanBacklogResponse> entries;
  WriteEntries(affected, &entries);
  for (v1::PlanBacklogResponse& entry : entries) {
    v1::PlanManifestsResponse message;
    *message.mutable_affected() = std::move(entry);
    if (!send(message)) return absl::CancelledError();
  }
  return absl::OkStatus();
}

void WarnOfNewlyBroken(const View& before, const View& after, std::vector<std::string>& warnings) {
  const std::vector<std::string> known = WarningsOfBrokenQuotas(before);
  for (std::string& warning : WarningsOfBrokenQuotas(after)) {
    if (std::ranges::count(known, warning) == 0) warnings.push_back(std::move(warning));
  }
}

}  // namespace

absl::Status Handle(const Call& call, const v1::PlanBacklogRequest& in,
                    const Send<v1::PlanBacklogResponse>& send) {
  CARDROOM_ASSIGN(shown, ReadSelector("pod_selector", in.pod_selector()));
  CARDROOM_RETURN_IF_ERROR(call.engine.CheckReady());
  Cluster copy = call.engine.guarded().CopyCluster();
  return SendBacklog(call, copy, call.engine.guarded().Now(), std::nullopt, shown, send).status();
}

absl::Status Handle(const Call& call, const v1::PlanManifestsRequest& in,
                    const Send<v1::PlanManifestsResponse>& send) {
  if (in.manifests().empty()) return Invalid("manifests", "at least one is required");
  CARDROOM_ASSIGN(shown, ReadSelector("pod_selector", in.pod_selector()));
  CARDROOM_RETURN_IF_ERROR(call.engine.CheckReady());
  std::vector<Manifest> manifests;
  for (const v1::Manifest& manifest : in.manifests()) manifests.push_back({manifest.name(), manifest.data()});
  const ManifestContext context{
      .config = call.engine.config(),
      .converter = call.engine.converter(),
      .default_namespace = in.default_namespace().empty() ? "default" : in.default_namespace(),
      .now = call.engine.guarded().Now()};
  Cluster copy = call.engine.guarded().CopyCluster();
  std::optional<Cluster> unchanged;
  if (copy.store().waiting_gpu_pod_count() > 0) unchanged = copy;
  const ViewPtr before = copy.view();
  CARDROOM_ASSIGN(applied, ApplyManifests(manifests, context, copy));
  if (context.config.settings.teams) WarnOfNewlyBroken(*before, *copy.Publish(context.now), applied.warnings);

  v1::PlanManifestsResponse first;
  AddWarnings(applied.warnings, first.mutable_warnings());
  AddWarnings(applied.notes, first.mutable_notes());
  first.set_has_workload(applied.has_workload);
  if (!send(first)) return absl::CancelledError();
  const auto send_entry = [&](const v1::PlanBacklogResponse& entry) {
    v1::PlanManifestsResponse message;
    *message.mutable_entry() = entry;
    return send(message);
  };
  auto new_pods = applied.has_workload ? std::optional(std::move(applied.new_pods)) : std::nullopt;
  CARDROOM_ASSIGN(others, SendBacklog(call, copy, context.now, std::move(new_pods), shown, send_entry));
  if (!unchanged) return absl::OkStatus();
  return SendAffected(FindAffected(*unchanged, context.now, std::move(others),
                                   call.engine.BacklogRestriction(call.cancelled)),
                      send);
}

}  // namespace cardroom::server
