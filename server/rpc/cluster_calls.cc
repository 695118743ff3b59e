// cardroom.v1.Cluster, but for the calls that have files of their own.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/documents/snapshot.h"
#include "core/base/status.h"
#include "server/engine/approvals.h"
#include "server/rpc/calls.h"
#include "server/rpc/inputs.h"
#include "server/rpc/plan_messages.h"

namespace cardroom::server {
namespace {

// How soon a stream that has nothing to send notices that its caller has gone.
constexpr absl::Duration kStreamPoll = absl::Milliseconds(100);

// One object at a time, since a text may hold millions of tiny ones.
absl::StatusOr<std::vector<kube::Value>> ReadObjects(const Call& call, const std::string& field,
                                                     const std::string& text, v1::ApplyObjectsResponse* out) {
  constexpr size_t kBytesPerObject = 3 * sizeof(kube::Value);  // The vector may be moving to twice its room.
  std::vector<kube::Value> values;
  absl::Status no_memory;
  const auto ignore = [&] { out->set_ignored_count(out->ignored_count() + 1); };
  const auto on_object = [&](const documents::Object& object) {
    kube::Conversion conversion = call.engine.converter().Convert(object);
    AddWarnings(conversion.warnings, out->mutable_warnings());
    if (conversion.ignored()) {
      ignore();
    } else {
      no_memory = call.memory.Grow(kBytesPerObject);
      values.push_back(std::move(conversion.value));
    }
    return no_memory;
  };
  const auto on_warning = [&](const std::string& warning) {
    AddWarnings({warning}, out->mutable_warnings());
    ignore();
  };
  const absl::Status status = documents::ReadSnapshotText(text, {on_object, on_warning});
  if (!no_memory.ok()) return absl::ResourceExhaustedError(no_memory.message());
  if (!status.ok()) return Invalid(field, std::string(status.message()));
  out->set_applied_count(std::ssize(values));
  return values;
}

void WriteEvent(const Event& event, v1::WatchDecisionsResponse* out) {
  static_assert(static_cast<int>(Event::Kind::kRestored) + 1 == v1::EVENT_KIND_RESTORED);
  out->set_sequence(event.sequence);
  Write(event.time, out->mutable_time());
  out->set_kind(static_cast<v1::EventKind>(static_cast<int>(event.kind) + 1));
  if (event.pod) Write(*event.pod, out->mutable_pod());
  if (event.pod && event.pod->name.empty()) out->mutable_pod()->clear_name();
  out->set_gang(event.gang);
  out->set_message(Utf8(event.message));
  if (event.decision) Write(*event.decision, event.gang, out->mutable_decision());
  if (event.victim) Write(*event.victim, out->mutable_victim());
  out->set_node(event.node);
  out->set_reservation_id(event.reservation);
  out->set_plan_id(event.plan_id);
  if (event.is_reclaim()) out->set_reclaims_for(Utf8(event.grounds.team));
}

bool Concerns(const Event& event, const std::string& ns) {
  const auto lives_there = [&](const Victim& victim) { return victim.pod->ns == ns; };
  return ns.empty() || (event.pod && event.pod->ns == ns) || (event.victim && lives_there(*event.victim)) ||
         (event.decision && std::ranges::any_of(event.decision->victims, lives_there));
}

void WritePlan(const Proposal& proposal, v1::Plan* out) {
  static_assert(static_cast<int>(Proposal::State::kDryRun) + 1 == v1::PLAN_STATE_DRY_RUN);
  out->set_id(proposal.id);
  out->set_state(static_cast<v1::PlanState>(static_cast<int>(proposal.state) + 1));
  Write(*proposal.question.pod, out->mutable_pod());
  out->set_priority(proposal.priority);
  Write(*proposal.decision, proposal.gang, out->mutable_decision());
  Write(proposal.created, out->mutable_create_time());
}

}  // namespace

absl::Status Handle(const Call& call, const v1::ApplyObjectsRequest& in, v1::ApplyObjectsResponse* out) {
  if (!in.has_text() && !in.has_data()) return Invalid("snapshot", "one of text and data is required");
  CARDROOM_ASSIGN(values, in.has_text() ? ReadObjects(call, "text", in.text(), out)
                                        : ReadObjects(call, "data", in.data(), out));
  return call.engine.Apply(std::move(values));
}

absl::Status Handle(const Call& call, const v1::DeleteObjectsRequest& in,
                    v1::DeleteObjectsResponse* /*out*/) {
  CARDROOM_RETURN_IF_ERROR(CheckCount("objects", in.objects_size()));
  v1::ApplyObjectsResponse unused;
  CARDROOM_ASSIGN(
      values, in.text().empty() ? std::vector<kube::Value>() : ReadObjects(call, "text", in.text(), &unused));
  for (int i = 0; i < in.objects_size(); ++i) {
    CARDROOM_ASSIGN(value, ReadIdentity(absl::StrCat("objects[", i, "]"), in.objects(i), call.engine));
    values.push_back(std::move(value));
  }
  return call.engine.Delete(values);
}

absl::Status Handle(const Call& call, const v1::ListReservationsRequest& in,
                    v1::ListReservationsResponse* out) {
  CARDROOM_RETURN_IF_ERROR(call.engine.CheckReady());
  const auto wanted = [&](const Hold& hold) {
    return (in.node().empty() || hold.placement.node == in.node()) &&
           (in.pod_namespace().empty() || hold.placement.pod->ns == in.pod_namespace());
  };
  for (const ReservationPtr& reservation : call.engine.Reservations()) {
    if (std::ranges::any_of(reservation->holds, wanted)) Write(*reservation, out->add_reservations());
  }
  return absl::OkStatus();
}

absl::Status Handle(const Call& call, const v1::ExplainRequest& in, v1::ExplainResponse* out) {
  CARDROOM_ASSIGN(pod, ResolvePod(in.pod(), call.engine, out->mutable_warnings()));
  const ExplainedPod explained = call.engine.Explain(pod, call.cancelled, in.nodes_only());
  if (call.cancelled()) return absl::UnavailableError("the call was cut short");
  const Explanation& explanation = explained.explanation;
  Write(*pod, out->mutable_pod());
  out->set_priority(explained.priority);
  out->set_reservation_id(explained.reservation);
  Write(explanation.decision, explained.gang, out->mutable_decision());
  for (const NodeGroup& group : explanation.groups) {
    v1::ExplainedNodes* nodes = out->add_nodes();
    nodes->set_cause(std::string(Name(group.cause)));
    nodes->set_reason(Utf8(group.reason));
    nodes->mutable_nodes()->Add(group.nodes.begin(), group.nodes.end());
    nodes->set_eviction_could_help_count(group.eviction_could_help);
  }
  if (explanation.nearest_miss) {
    out->mutable_nearest_miss()->set_node(explanation.nearest_miss->node);
    out->mutable_nearest_miss()->set_text(Utf8(explanation.nearest_miss->text));
  }
  if (explanation.runner_up) Write(*explanation.runner_up, explained.gang, out->mutable_runner_up());
  out->set_decided_by(Utf8(explanation.decided_by));
  out->set_protected_pod_count(std::ssize(explanation.protected_pods));
  WriteNoted(explanation.protected_pods, out->mutable_protected_pods());
  out->set_ignored_checkpoint_count(std::ssize(explanation.ignored_checkpoints));
  WriteNoted(explanation.ignored_checkpoints, out->mutable_ignored_checkpoints());
  return absl::OkStatus();
}

absl::Status Handle(const Call& call, const v1::WatchDecisionsRequest& in,
                    const Send<v1::WatchDecisionsResponse>& send) {
  if (in.recent_count() < 0) return Invalid("recent_count", "must not be negative");
  const Journal& journal = call.engine.guarded().journal();
  const auto unwanted = [&](const EventPtr& event) { return !Concerns(*event, in.pod_namespace()); };
  std::vector<EventPtr> events = journal.After(0, absl::ZeroDuration());
  int64_t last = events.empty() ? 0 : events.back()->sequence;
  std::erase_if(events, unwanted);
  events.erase(events.begin(), events.end() - std::min<int64_t>(in.recent_count(), std::ssize(events)));
  while (!call.cancelled()) {
    for (const EventPtr& event : events) {
      v1::WatchDecisionsResponse message;
      WriteEvent(*event, &message);
      if (!send(message)) return absl::CancelledError();
    }
    if (in.recent_only()) return absl::OkStatus();
    events = journal.After(last, kStreamPoll);
    if (!events.empty()) last = events.back()->sequence;
    std::erase_if(events, unwanted);
  }
  return absl::UnavailableError("the server is stopping");
}

absl::Status Handle(const Call& call, const v1::GetStatusRequest& /*in*/, v1::GetStatusResponse* out) {
  Engine& engine = call.engine;
  out->set_version(CARDROOM_VERSION);
  out->set_not_ready_reason(Utf8(engine.health().not_ready));
  out->set_ready(out->not_ready_reason().empty());
  out->set_watching(engine.watched() != nullptr);
  out->set_dry_run(engine.dry_run());
  Write(engine.guarded().Now(), out->mutable_time());
  const Totals totals = engine.Count();
  out->set_node_count(totals.nodes);
  out->set_pod_count(totals.pods);
  out->set_pending_gpu_pod_count(totals.pending_gpu_pods);
  out->set_reservation_count(totals.reservations);
  for (std::string& name : engine.GpuResourceNames()) out->add_gpu_resource_names(std::move(name));
  out->set_serves_claims(engine.converter().options().claims);
  out->set_search_count(engine.decision_cache().search_count());
  if (engine.watched() == nullptr) return absl::OkStatus();
  for (const WatchHealth& watch : engine.watched()->watches()) {
    v1::WatchStatus* written = out->add_watches();
    written->set_resource(watch.resource);
    written->set_synced(watch.age.has_value());
    written->set_absent(watch.absent);
    if (watch.age) Write(*watch.age, written->mutable_age());
    written->set_error(Utf8(watch.error));
    written->set_object_count(watch.object_count);
  }
  return absl::OkStatus();
}

absl::Status Handle(const Call& call, const v1::ListPlansRequest& /*in*/, v1::ListPlansResponse* out) {
  CARDROOM_RETURN_IF_ERROR(call.engine.CheckReady());
  for (const Proposal& proposal : ListProposals(call.engine)) WritePlan(proposal, out->add_plans());
  return absl::OkStatus();
}

absl::Status Handle(const Call& call, const v1::ApprovePlanRequest& in, v1::ApprovePlanResponse* out) {
  CARDROOM_RETURN_IF_ERROR(call.engine.CheckReady());
  CARDROOM_ASSIGN(answer, Approve(call.engine, in.plan_id()));
  Write(*answer.decision, answer.gang, out->mutable_decision());
  if (answer.reservation) out->set_reservation_id(answer.reservation->id);
  return absl::OkStatus();
}

absl::Status Handle(const Call& call, const v1::RejectPlanRequest& in, v1::RejectPlanResponse* out) {
  CARDROOM_RETURN_IF_ERROR(call.engine.CheckReady());
  CARDROOM_ASSIGN(proposal, Reject(call.engine, in.plan_id(), in.reason()));
  WritePlan(proposal, out->mutable_plan());
  return absl::OkStatus();
}

}  // namespace cardroom::server
