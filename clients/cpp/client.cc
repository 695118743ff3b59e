#include "clients/cpp/client.h"

#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/time/clock.h"
#include "clients/cpp/servers.h"

namespace cardroom::client {
namespace {

using Cluster = v1::Cluster::Stub;

struct Attempt {
  grpc::Status status;
  bool repeatable = true;
};

absl::Status WithRetries(Servers& servers, const Options& options,
                         absl::FunctionRef<Attempt(Link&, grpc::ClientContext&)> attempt) {
  const absl::Time deadline = absl::Now() + options.timeout;
  absl::Duration backoff = options.backoff;
  for (int count = 1;; ++count, backoff *= 2) {
    const absl::StatusOr<LinkPtr> link = servers.Pick(deadline);
    absl::Status status = link.status();
    bool repeatable = true;
    if (link.ok()) {
      grpc::ClientContext context;
      if (deadline != absl::InfiniteFuture()) context.set_deadline(absl::ToChronoTime(deadline));
      const Attempt made = attempt(**link, context);
      status = {static_cast<absl::StatusCode>(made.status.error_code()), made.status.error_message()};
      repeatable = made.repeatable;
    }
    if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) servers.Doubt();
    if (!absl::IsUnavailable(status) || !repeatable || count >= options.max_attempts ||
        absl::Now() + backoff >= deadline) {
      return status;
    }
    servers.Await(absl::Now() + backoff);
  }
}

template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Call(Servers& servers, Stub Link::*stub,
                              grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                              const Request& request, const Options& options) {
  Response response;
  const absl::Status status = WithRetries(servers, options, [&](Link& link, grpc::ClientContext& context) {
    return Attempt{((link.*stub).*method)(&context, request, &response)};
  });
  if (!status.ok()) return status;
  return response;
}

template <typename Request, typename Response>
absl::Status Stream(Servers& servers,
                    std::unique_ptr<grpc::ClientReader<Response>> (Cluster::*method)(grpc::ClientContext*,
                                                                                     const Request&),
                    const Request& request, Options options, const Visitor<Response>& visit) {
  options.timeout = options.stream_timeout;
  return WithRetries(servers, options, [&](Link& link, grpc::ClientContext& context) {
    const auto reader = (link.cluster.*method)(&context, request);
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

}  // namespace

Client Client::Connect(const std::string& address, const Options& options,
                       std::shared_ptr<grpc::ChannelCredentials> credentials) {
  return {options, std::make_shared<Servers>(address, Security{.credentials = std::move(credentials)})};
}

absl::StatusOr<Client> Client::Connect(const std::string& address, const Options& options, const Tls& tls) {
  if (absl::Status status = CheckAddresses(address); !status.ok()) return status;
  if (tls.ca.empty()) {
    if (tls.certificate.empty() && tls.key.empty() && tls.server_name.empty())
      return Connect(address, options);
    return absl::InvalidArgumentError("a client certificate or a server name needs the server's CA too");
  }
  auto files = access::TlsFiles::Open({tls.certificate, tls.key, tls.ca}, options.on_reload);
  if (!files.ok()) return files.status();
  return Client(options, std::make_shared<Servers>(address, Security{*std::move(files), tls.server_name}));
}

Client::Client(std::shared_ptr<grpc::Channel> channel, const Options& options)
    : Client(options, std::make_shared<Servers>(channel)) {}

Client::Client(const Options& options, std::shared_ptr<Servers> servers)
    : servers_(std::move(servers)), options_(options) {}

Client Client::WithTimeout(absl::Duration timeout) const {
  Client copy = *this;
  copy.options_.timeout = timeout;
  return copy;
}

// A method that passes its request on, with the client's options.
#define CARDROOM_CALL(Service, stub, Name)                                                  \
  absl::StatusOr<v1::Name##Response> Client::Name(const v1::Name##Request& request) const { \
    return Call(*servers_, &Link::stub, &v1::Service::Stub::Name, request, options_);       \
  }

CARDROOM_CALL(Scheduler, scheduler, Filter)
CARDROOM_CALL(Scheduler, scheduler, Score)
CARDROOM_CALL(Scheduler, scheduler, SelectVictims)
CARDROOM_CALL(Scheduler, scheduler, Reserve)
CARDROOM_CALL(Scheduler, scheduler, Release)
CARDROOM_CALL(Scheduler, scheduler, Bind)
CARDROOM_CALL(Cluster, cluster, ApplyObjects)
CARDROOM_CALL(Cluster, cluster, DeleteObjects)
CARDROOM_CALL(Cluster, cluster, ListReservations)
CARDROOM_CALL(Cluster, cluster, Explain)
CARDROOM_CALL(Cluster, cluster, GetUsage)
CARDROOM_CALL(Cluster, cluster, RejectPlan)
CARDROOM_CALL(Session, session, CheckNode)
CARDROOM_CALL(Session, session, RankNodes)
CARDROOM_CALL(Session, session, ChooseVictims)
CARDROOM_CALL(Session, session, NoteEviction)
CARDROOM_CALL(Session, session, Place)
CARDROOM_CALL(Session, session, Unplace)
CARDROOM_CALL(Session, session, CloseRound)
CARDROOM_CALL(Admission, admission, AdmitPod)

absl::StatusOr<v1::GetStatusResponse> Client::GetStatus() const {
  return Call(*servers_, &Link::cluster, &Cluster::GetStatus, v1::GetStatusRequest(), options_);
}

absl::StatusOr<v1::ListPlansResponse> Client::ListPlans() const {
  return Call(*servers_, &Link::cluster, &Cluster::ListPlans, v1::ListPlansRequest(), options_);
}

absl::StatusOr<v1::ApprovePlanResponse> Client::ApprovePlan(const v1::ApprovePlanRequest& request) const {
  Options once = options_;
  once.max_attempts = 1;
  return Call(*servers_, &Link::cluster, &Cluster::ApprovePlan, request, once);
}

absl::Status Client::PlanBacklog(const Visitor<v1::PlanBacklogResponse>& visit) const {
  return PlanBacklog({}, visit);
}

absl::Status Client::PlanBacklog(const v1::PlanBacklogRequest& request,
                                 const Visitor<v1::PlanBacklogResponse>& visit) const {
  return Stream(*servers_, &Cluster::PlanBacklog, request, options_, visit);
}

absl::Status Client::PlanManifests(const v1::PlanManifestsRequest& request,
                                   const Visitor<v1::PlanManifestsResponse>& visit) const {
  return Stream(*servers_, &Cluster::PlanManifests, request, options_, visit);
}

absl::Status Client::ListCards(const v1::ListCardsRequest& request,
                               const Visitor<v1::ListCardsResponse>& visit) const {
  return Stream(*servers_, &Cluster::ListCards, request, options_, visit);
}

absl::Status Client::WatchDecisions(const v1::WatchDecisionsRequest& request,
                                    const Visitor<v1::WatchDecisionsResponse>& visit) const {
  Options endless = options_;
  endless.stream_timeout = absl::InfiniteDuration();
  return Stream(*servers_, &Cluster::WatchDecisions, request, endless, visit);
}

}  // namespace cardroom::client
