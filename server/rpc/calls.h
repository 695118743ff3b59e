// The API's calls, as functions of messages. None of their files includes gRPC, which is slow to compile.
#pragma once

#include <functional>

#include "adapters/memory/limit.h"
#include "cardroom/v1/admission.pb.h"
#include "cardroom/v1/cluster.pb.h"
#include "cardroom/v1/scheduler.pb.h"
#include "cardroom/v1/session.pb.h"
#include "server/engine/engine.h"

namespace cardroom::server {

class Session;

struct Call {
  Engine& engine;
  Session& session;
  absl::Duration timeout;           // What is left of the caller's deadline.
  std::function<bool()> cancelled;  // The caller has gone, or the server is stopping.
  memory::Grant& memory;            // Grow it before taking more than the request's fields let one expect.
};

// Sends one message of a stream. False if the stream has ended.
template <typename Message>
using Send = std::function<bool(const Message&)>;

// scheduler_calls.cc
absl::Status Handle(const Call& call, const v1::FilterRequest& in, v1::FilterResponse* out);
absl::Status Handle(const Call& call, const v1::ScoreRequest& in, v1::ScoreResponse* out);
absl::Status Handle(const Call& call, const v1::SelectVictimsRequest& in, v1::SelectVictimsResponse* out);
absl::Status Handle(const Call& call, const v1::ReserveRequest& in, v1::ReserveResponse* out);
absl::Status Handle(const Call& call, const v1::ReleaseRequest& in, v1::ReleaseResponse* out);
absl::Status Handle(const Call& call, const v1::BindRequest& in, v1::BindResponse* out);

// cluster_calls.cc
absl::Status Handle(const Call& call, const v1::ApplyObjectsRequest& in, v1::ApplyObjectsResponse* out);
absl::Status Handle(const Call& call, const v1::DeleteObjectsRequest& in, v1::DeleteObjectsResponse* out);
absl::Status Handle(const Call& call, const v1::ListReservationsRequest& in,
                    v1::ListReservationsResponse* out);
absl::Status Handle(const Call& call, const v1::ExplainRequest& in, v1::ExplainResponse* out);
absl::Status Handle(const Call& call, const v1::WatchDecisionsRequest& in,
                    const Send<v1::WatchDecisionsResponse>& send);
absl::Status Handle(const Call& call, const v1::GetStatusRequest& in, v1::GetStatusResponse* out);
absl::Status Handle(const Call& call, const v1::ListPlansRequest& in, v1::ListPlansResponse* out);
absl::Status Handle(const Call& call, const v1::ApprovePlanRequest& in, v1::ApprovePlanResponse* out);
absl::Status Handle(const Call& call, const v1::RejectPlanRequest& in, v1::RejectPlanResponse* out);

// backlog_calls.cc
absl::Status Handle(const Call& call, const v1::PlanBacklogRequest& in,
                    const Send<v1::PlanBacklogResponse>& send);
absl::Status Handle(const Call& call, const v1::PlanManifestsRequest& in,
                    const Send<v1::PlanManifestsResponse>& send);

// get_usage.cc
absl::Status Handle(const Call& call, const v1::GetUsageRequest& in, v1::GetUsageResponse* out);

// session_calls.cc
absl::Status Handle(const Call& call, const v1::CheckNodeRequest& in, v1::CheckNodeResponse* out);
absl::Status Handle(const Call& call, const v1::RankNodesRequest& in, v1::RankNodesResponse* out);
absl::Status Handle(const Call& call, const v1::ChooseVictimsRequest& in, v1::ChooseVictimsResponse* out);
absl::Status Handle(const Call& call, const v1::NoteEvictionRequest& in, v1::NoteEvictionResponse* out);
absl::Status Handle(const Call& call, const v1::PlaceRequest& in, v1::PlaceResponse* out);
absl::Status Handle(const Call& call, const v1::UnplaceRequest& in, v1::UnplaceResponse* out);
absl::Status Handle(const Call& call, const v1::CloseRoundRequest& in, v1::CloseRoundResponse* out);

// admission_calls.cc
absl::Status Handle(const Call& call, const v1::AdmitPodRequest& in, v1::AdmitPodResponse* out);

// list_cards.cc
absl::Status Handle(const Call& call, const v1::ListCardsRequest& in,
                    const Send<v1::ListCardsResponse>& send);

}  // namespace cardroom::server
