#include "clients/cpp/client.h"

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/time/clock.h"
#include "cardroom/v1/cluster.grpc.pb.h"
#include "cardroom/v1/scheduler.grpc.pb.h"
#include "cardroom/v1/session.grpc.pb.h"

namespace cardroom::client {
namespace {

using Scheduler = v1::Scheduler::Stub;
using Cluster = v1::Cluster::Stub;
using Session = v1::Session::Stub;

struct Attempt {
  grpc::Status status;
  bool repeatable = true;
};

// A channel that lost its server fails every call until its own back-off has passed, and reconnects only
// while some thread waits on it.
void AwaitServer(grpc::Channel& channel, absl::Time until) {
  if (channel.GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY) {
    absl::SleepFor(until - absl::Now());
    return;
  }
  grpc::experimental::ChannelResetConnectionBackoff(&channel);
  channel.WaitForConnected(absl::ToChronoTime(until));
}

absl::Status WithRetries(grpc::Channel& channel, const Options& options,
                         absl::FunctionRef<Attempt(grpc::ClientContext&)> attempt) {
  const absl::Time deadline = absl::Now() + options.timeout;
  absl::Duration backoff = options.backoff;
  for (int count = 1;; ++count, backoff *= 2) {
    grpc::ClientContext context;
    if (deadline != absl::InfiniteFuture()) context.set_deadline(absl::ToChronoTime(deadline));
    const auto [status, repeatable] = attempt(context);
    if (status.error_code() != grpc::StatusCode::UNAVAILABLE || !repeatable ||
        count >= options.max_attempts || absl::Now() + backoff >= deadline) {
      return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
    }
    AwaitServer(channel, absl::Now() + backoff);
  }
}

template <typename Stub>
struct Service {
  explicit Service(const std::shared_ptr<grpc::Channel>& shared) : channel(shared), stub(shared) {}

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                                const Request& request, const Options& options) {
    Response response;
    const absl::Status status = WithRetries(*channel, options, [&](grpc::ClientContext& context) {
      return Attempt{(stub.*method)(&context, request, &response)};
    });
    if (!status.ok()) return status;
    return response;
  }

  template <typename Request, typename Response>
  absl::Status Stream(std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(grpc::ClientContext*,
                                                                                    const Request&),
                      const Request& request, Options options, const Visitor<Response>& visit) {
    options.timeout = options.stream_timeout;
    return WithRetries(*channel, options, [&](grpc::ClientContext& context) {
      const auto reader = (stub.*method)(&context, request);
      Response message;
      bool delivered = false;
      bool wanted = true;
      // After a cancellation, what has arrived must still be read before the call can finish.
      while (reader->Read(&message)) {
        delivered = true;
        if (wanted && !visit(message)) {
          wanted = false;
          context.TryCancel();
        }
      }
      const grpc::Status status = reader->Finish();
      return Attempt{wanted ? status : grpc::Status::OK, !delivered};
    });
  }

  const std::shared_ptr<grpc::Channel> channel;
  Stub stub;
};

}  // namespace

struct Client::Connection {
  explicit Connection(const std::shared_ptr<grpc::Channel>& channel)
      : scheduler(channel), cluster(channel), session(channel) {}

  Service<Scheduler> scheduler;
  Service<Cluster> cluster;
  Service<Session> session;
};

Client Client::Connect(const std::string& address, const Options& options,
                       std::shared_ptr<grpc::ChannelCredentials> credentials) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxSendMessageSize(kMaxMessageBytes);
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // Pings are as rare as servers demand by default. With them on, the timeout also ends a connection whose
  // peer acknowledges nothing.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 330'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  // The server is on loopback or in the cluster, where an http_proxy for the internet does not lead.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  if (credentials == nullptr) credentials = grpc::InsecureChannelCredentials();
  return Client(grpc::CreateCustomChannel(address, credentials, arguments), options);
}

Client::Client(std::shared_ptr<grpc::Channel> channel, const Options& options)
    : connection_(std::make_shared<Connection>(channel)), options_(options) {}

Client Client::WithTimeout(absl::Duration timeout) const {
  Client copy = *this;
  copy.options_.timeout = timeout;
  return copy;
}

absl::StatusOr<v1::FilterResponse> Client::Filter(const v1::FilterRequest& request) const {
  return connection_->scheduler.Call(&Scheduler::Filter, request, options_);
}

absl::StatusOr<v1::ScoreResponse> Client::Score(const v1::ScoreRequest& request) const {
  return connection_->scheduler.Call(&Scheduler::Score, request, options_);
}

absl::StatusOr<v1::SelectVictimsResponse> Client::SelectVictims(
    const v1::SelectVictimsRequest& request) const {
  return connection_->scheduler.Call(&Scheduler::SelectVictims, request, options_);
}

absl::StatusOr<v1::ReserveResponse> Client::Reserve(const v1::ReserveRequest& request) const {
  return connection_->scheduler.Call(&Scheduler::Reserve, request, options_);
}

absl::StatusOr<v1::ReleaseResponse> Client::Release(const v1::ReleaseRequest& request) const {
  return connection_->scheduler.Call(&Scheduler::Release, request, options_);
}

absl::StatusOr<v1::BindResponse> Client::Bind(const v1::BindRequest& request) const {
  return connection_->scheduler.Call(&Scheduler::Bind, request, options_);
}

absl::StatusOr<v1::ApplyObjectsResponse> Client::ApplyObjects(const v1::ApplyObjectsRequest& request) const {
  return connection_->cluster.Call(&Cluster::ApplyObjects, request, options_);
}

absl::StatusOr<v1::DeleteObjectsResponse> Client::DeleteObjects(
    const v1::DeleteObjectsRequest& request) const {
  return connection_->cluster.Call(&Cluster::DeleteObjects, request, options_);
}

absl::StatusOr<v1::ListReservationsResponse> Client::ListReservations(
    const v1::ListReservationsRequest& request) const {
  return connection_->cluster.Call(&Cluster::ListReservations, request, options_);
}

absl::StatusOr<v1::ExplainResponse> Client::Explain(const v1::ExplainRequest& request) const {
  return connection_->cluster.Call(&Cluster::Explain, request, options_);
}

absl::StatusOr<v1::GetStatusResponse> Client::GetStatus() const {
  return connection_->cluster.Call(&Cluster::GetStatus, v1::GetStatusRequest(), options_);
}

absl::StatusOr<v1::ListPlansResponse> Client::ListPlans() const {
  return connection_->cluster.Call(&Cluster::ListPlans, v1::ListPlansRequest(), options_);
}

absl::StatusOr<v1::ApprovePlanResponse> Client::ApprovePlan(const v1::ApprovePlanRequest& request) const {
  Options once = options_;
  once.max_attempts = 1;
  return connection_->cluster.Call(&Cluster::ApprovePlan, request, once);
}

absl::StatusOr<v1::RejectPlanResponse> Client::RejectPlan(const v1::RejectPlanRequest& request) const {
  return connection_->cluster.Call(&Cluster::RejectPlan, request, options_);
}

absl::StatusOr<v1::CheckNodeResponse> Client::CheckNode(const v1::CheckNodeRequest& request) const {
  return connection_->session.Call(&Session::CheckNode, request, options_);
}

absl::StatusOr<v1::RankNodesResponse> Client::RankNodes(const v1::RankNodesRequest& request) const {
  return connection_->session.Call(&Session::RankNodes, request, options_);
}

absl::StatusOr<v1::ChooseVictimsResponse> Client::ChooseVictims(
    const v1::ChooseVictimsRequest& request) const {
  return connection_->session.Call(&Session::ChooseVictims, request, options_);
}

absl::StatusOr<v1::NoteEvictionResponse> Client::NoteEviction(const v1::NoteEvictionRequest& request) const {
  return connection_->session.Call(&Session::NoteEviction, request, options_);
}

absl::StatusOr<v1::PlaceResponse> Client::Place(const v1::PlaceRequest& request) const {
  return connection_->session.Call(&Session::Place, request, options_);
}

absl::StatusOr<v1::UnplaceResponse> Client::Unplace(const v1::UnplaceRequest& request) const {
  return connection_->session.Call(&Session::Unplace, request, options_);
}

absl::StatusOr<v1::CloseRoundResponse> Client::CloseRound(const v1::CloseRoundRequest& request) const {
  return connection_->session.Call(&Session::CloseRound, request, options_);
}

absl::Status Client::PlanBacklog(const Visitor<v1::PlanBacklogResponse>& visit) const {
  return connection_->cluster.Stream(&Cluster::PlanBacklog, v1::PlanBacklogRequest(), options_, visit);
}

absl::Status Client::ListCards(const v1::ListCardsRequest& request,
                               const Visitor<v1::ListCardsResponse>& visit) const {
  return connection_->cluster.Stream(&Cluster::ListCards, request, options_, visit);
}

absl::Status Client::WatchDecisions(const v1::WatchDecisionsRequest& request,
                                    const Visitor<v1::WatchDecisionsResponse>& visit) const {
  Options endless = options_;
  endless.stream_timeout = absl::InfiniteDuration();
  return connection_->cluster.Stream(&Cluster::WatchDecisions, request, endless, visit);
}

}  // namespace cardroom::client
