// Calls a cardroom-server. proto/cardroom/v1 documents each call; main.cc beside this file is an example.
//
// "Does not fit" is a normal reply. A status is the server's own, or else Unavailable (no server, or one
// that is not ready) or DeadlineExceeded (a call that changes state may have done so: ask again).
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cardroom/v1/admission.pb.h"
#include "cardroom/v1/cluster.pb.h"
#include "cardroom/v1/scheduler.pb.h"
#include "cardroom/v1/session.pb.h"

namespace grpc {
class Channel;
class ChannelCredentials;
}  // namespace grpc

namespace cardroom::client {

// The largest request that a server takes, and the largest reply that Connect accepts.
inline constexpr int kMaxMessageBytes = 128 << 20;

struct Options {
  // For a call with all its attempts.
  absl::Duration timeout = absl::Seconds(10);
  // For the whole of PlanBacklog, PlanManifests or ListCards. WatchDecisions has no deadline.
  absl::Duration stream_timeout = absl::Minutes(10);
  // Only Unavailable is tried again, and never for ApprovePlan or once a stream has delivered a message.
  int max_attempts = 3;
  // Before the second attempt; it doubles with each further one. A new connection ends it early.
  absl::Duration backoff = absl::Milliseconds(100);
  // Hears, on a calling thread, that the files of Tls have changed: OK, or why the old ones stay in use.
  std::function<void(const absl::Status&)> on_reload;
};

// `ca` signs the server's certificate; with all four empty the connection is plain text. `certificate` and
// `key` are the client's own, for a server that asks. These three are paths of PEM files, which are read
// again when they change. `server_name` replaces the address's host as what the certificate must be for.
struct Tls {
  std::string ca, certificate, key, server_name;
};

class Servers;

// Gets each message of a stream on the calling thread. Returning false ends the call with OK.
template <typename Message>
using Visitor = std::function<bool(const Message&)>;

// Thread-safe. Copies are cheap and share the connection.
class Client {
 public:
  // `address` is "host:port" or "unix:path"; or several, separated by commas; or "dns:///name:port", which
  // stands for every address of the name. Of several servers, calls go to the one that is ready: the leader.
  // It connects with the first call, and again whenever the connection was lost. Null credentials mean
  // plain text.
  static Client Connect(const std::string& address, const Options& options = {},
                        std::shared_ptr<grpc::ChannelCredentials> credentials = nullptr);

  // The same. InvalidArgument, ready to print, for a malformed address or a file that cannot be used.
  static absl::StatusOr<Client> Connect(const std::string& address, const Options& options, const Tls& tls);

  explicit Client(std::shared_ptr<grpc::Channel> channel, const Options& options = {});

  Client WithTimeout(absl::Duration timeout) const;

  absl::StatusOr<v1::FilterResponse> Filter(const v1::FilterRequest& request) const;
  absl::StatusOr<v1::ScoreResponse> Score(const v1::ScoreRequest& request) const;
  absl::StatusOr<v1::SelectVictimsResponse> SelectVictims(const v1::SelectVictimsRequest& request) const;
  absl::StatusOr<v1::ReserveResponse> Reserve(const v1::ReserveRequest& request) const;
  absl::StatusOr<v1::ReleaseResponse> Release(const v1::ReleaseRequest& request) const;
  absl::StatusOr<v1::BindResponse> Bind(const v1::BindRequest& request) const;

  absl::StatusOr<v1::ApplyObjectsResponse> ApplyObjects(const v1::ApplyObjectsRequest& request) const;
  absl::StatusOr<v1::DeleteObjectsResponse> DeleteObjects(const v1::DeleteObjectsRequest& request) const;
  absl::StatusOr<v1::ListReservationsResponse> ListReservations(
      const v1::ListReservationsRequest& request) const;
  absl::StatusOr<v1::ExplainResponse> Explain(const v1::ExplainRequest& request) const;
  absl::StatusOr<v1::GetUsageResponse> GetUsage(const v1::GetUsageRequest& request) const;
  absl::StatusOr<v1::GetStatusResponse> GetStatus() const;
  absl::StatusOr<v1::ListPlansResponse> ListPlans() const;
  absl::StatusOr<v1::ApprovePlanResponse> ApprovePlan(const v1::ApprovePlanRequest& request) const;
  absl::StatusOr<v1::RejectPlanResponse> RejectPlan(const v1::RejectPlanRequest& request) const;

  absl::StatusOr<v1::CheckNodeResponse> CheckNode(const v1::CheckNodeRequest& request) const;
  absl::StatusOr<v1::RankNodesResponse> RankNodes(const v1::RankNodesRequest& request) const;
  absl::StatusOr<v1::ChooseVictimsResponse> ChooseVictims(const v1::ChooseVictimsRequest& request) const;
  absl::StatusOr<v1::NoteEvictionResponse> NoteEviction(const v1::NoteEvictionRequest& request) const;
  absl::StatusOr<v1::PlaceResponse> Place(const v1::PlaceRequest& request) const;
  absl::StatusOr<v1::UnplaceResponse> Unplace(const v1::UnplaceRequest& request) const;
  absl::StatusOr<v1::CloseRoundResponse> CloseRound(const v1::CloseRoundRequest& request) const;

  absl::StatusOr<v1::AdmitPodResponse> AdmitPod(const v1::AdmitPodRequest& request) const;

  absl::Status PlanBacklog(const Visitor<v1::PlanBacklogResponse>& visit) const;
  absl::Status PlanBacklog(const v1::PlanBacklogRequest& request,
                           const Visitor<v1::PlanBacklogResponse>& visit) const;
  absl::Status PlanManifests(const v1::PlanManifestsRequest& request,
                             const Visitor<v1::PlanManifestsResponse>& visit) const;
  absl::Status ListCards(const v1::ListCardsRequest& request,
                         const Visitor<v1::ListCardsResponse>& visit) const;
  absl::Status WatchDecisions(const v1::WatchDecisionsRequest& request,
                              const Visitor<v1::WatchDecisionsResponse>& visit) const;

 private:
  Client(const Options& options, std::shared_ptr<Servers> servers);

  std::shared_ptr<Servers> servers_;
  Options options_;
};

}  // namespace cardroom::client
