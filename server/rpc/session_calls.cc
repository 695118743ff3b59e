// cardroom.v1.Session.
#include "adapters/documents/printable.h"
#include "core/base/status.h"
#include "server/rpc/calls.h"
#include "server/rpc/inputs.h"
#include "server/volcano/session.h"

namespace cardroom::server {
namespace {

absl::Status Require(const std::string& field, const std::string& value) {
  return value.empty() ? Invalid(field, "is required") : absl::OkStatus();
}

absl::StatusOr<SessionPod> ReadSessionPod(const Call& call, const v1::SessionPod& pod) {
  CARDROOM_RETURN_IF_ERROR(Require("pod.uid", pod.uid()));
  CARDROOM_RETURN_IF_ERROR(CheckSize("pod.json", pod.json()));
  CARDROOM_RETURN_IF_ERROR(call.engine.CheckReady());
  return SessionPod{pod.uid(), pod.json()};
}

}  // namespace

absl::Status Handle(const Call& call, const v1::CheckNodeRequest& in, v1::CheckNodeResponse* out) {
  CARDROOM_RETURN_IF_ERROR(Require("node", in.node()));
  CARDROOM_ASSIGN(pod, ReadSessionPod(call, in.pod()));
  const NodeAnswer answer = call.session.Check(pod, in.node());
  out->set_standing(static_cast<v1::NodeStanding>(static_cast<int>(answer.standing) + 1));
  out->set_reason(documents::Printable(answer.reason, 1000));
  return absl::OkStatus();
}

absl::Status Handle(const Call& call, const v1::RankNodesRequest& in, v1::RankNodesResponse* out) {
  CARDROOM_RETURN_IF_ERROR(CheckCount("nodes", in.nodes_size()));
  CARDROOM_ASSIGN(pod, ReadSessionPod(call, in.pod()));
  const std::string planned = call.session.PlannedNode(pod);
  for (const std::string& node : in.nodes()) out->add_scores(!node.empty() && node == planned ? 100 : 0);
  return absl::OkStatus();
}

absl::Status Handle(const Call& call, const v1::ChooseVictimsRequest& in, v1::ChooseVictimsResponse* out) {
  CARDROOM_RETURN_IF_ERROR(CheckCount("candidate_uids", in.candidate_uids_size()));
  if (!v1::VictimScope_IsValid(in.scope())) return Invalid("scope", "is unknown");
  CARDROOM_ASSIGN(pod, ReadSessionPod(call, in.pod()));
  const auto victims =
      call.session.ChooseVictims(pod, in.node(), {in.candidate_uids().begin(), in.candidate_uids().end()},
                                 in.scope() == v1::VICTIM_SCOPE_OTHER_QUEUES);
  out->set_abstained(!victims);
  if (victims) out->mutable_victim_uids()->Add(victims->begin(), victims->end());
  return absl::OkStatus();
}

absl::Status Handle(const Call& call, const v1::NoteEvictionRequest& in, v1::NoteEvictionResponse* /*out*/) {
  CARDROOM_RETURN_IF_ERROR(Require("victim_uid", in.victim_uid()));
  call.session.NoteEviction(in.victim_uid(), in.undone());
  return absl::OkStatus();
}

absl::Status Handle(const Call& call, const v1::PlaceRequest& in, v1::PlaceResponse* out) {
  CARDROOM_RETURN_IF_ERROR(Require("node", in.node()));
  if (in.mode() != v1::PLACE_MODE_BIND && in.mode() != v1::PLACE_MODE_WAIT)
    return Invalid("mode", "is required");
  CARDROOM_ASSIGN(pod, ReadSessionPod(call, in.pod()));
  const absl::Status status = call.session.Place(
      pod, in.node(), in.mode() == v1::PLACE_MODE_BIND ? PlaceMode::kBind : PlaceMode::kWait);
  out->set_accepted(status.ok());
  out->set_reason(documents::Printable(std::string(status.message()), 1000));
  return absl::OkStatus();
}

absl::Status Handle(const Call& call, const v1::UnplaceRequest& in, v1::UnplaceResponse* /*out*/) {
  CARDROOM_RETURN_IF_ERROR(Require("pod_uid", in.pod_uid()));
  call.session.Unplace(in.pod_uid());
  return absl::OkStatus();
}

absl::Status Handle(const Call& call, const v1::CloseRoundRequest& in, v1::CloseRoundResponse* /*out*/) {
  call.session.Close(in.in_doubt());
  return absl::OkStatus();
}

}  // namespace cardroom::server
