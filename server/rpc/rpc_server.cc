#include "server/rpc/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "adapters/documents/printable.h"
#include "cardroom/v1/admission.grpc.pb.h"
#include "cardroom/v1/cluster.grpc.pb.h"
#include "cardroom/v1/scheduler.grpc.pb.h"
#include "cardroom/v1/session.grpc.pb.h"
#include "server/engine/log.h"
#include "server/engine/status.h"
#include "server/rpc/calls.h"
#include "server/rpc/gate.h"
#include "server/session/session.h"

namespace cardroom::server {
namespace {

constexpr int kMaxRequestBytes = 128 << 20;
constexpr absl::Duration kHealthPeriod = absl::Milliseconds(50);

struct Method {
  std::string_view name;
  access::Role role;  // What a caller needs.
};

// What every handler does around its call.
class Dispatcher {
 public:
  explicit Dispatcher(Engine& engine) : engine_(engine), gate_(engine.config().access) {}

  template <typename In, typename Out>
  grpc::Status operator()(const Method& method, grpc::ServerContext* context, const In& in, Out* out) const {
    const absl::Time began = absl::Now();
    absl::Status status = Authorize(method, context);
    if (status.ok()) status = Handle(Begin(context), in, out);
    engine_.NoteCall(method.name, status.code(), began);
    return Finish(in, status);
  }

  template <typename In, typename Out>
  grpc::Status operator()(const Method& method, grpc::ServerContext* context, const In& in,
                          grpc::ServerWriter<Out>* writer) const {
    if (const absl::Status status = Authorize(method, context); !status.ok()) return Finish(in, status);
    writer->SendInitialMetadata();
    const Send<Out> send = [writer](const Out& message) { return writer->Write(message); };
    return Finish(in, Handle(Begin(context), in, send));
  }

  void Stop() { stopping_ = true; }

 private:
  absl::Status Authorize(const Method& method, grpc::ServerContext* context) const {
    return gate_.Check(context->auth_context().get(), method.role, method.name);
  }

  Call Begin(grpc::ServerContext* context) const {
    return {.engine = engine_,
            .session = session_,
            .timeout = absl::FromChrono(context->deadline()) - absl::Now(),
            .cancelled = [this, context] { return stopping_ || context->IsCancelled(); }};
  }

  static grpc::Status Finish(const google::protobuf::Message& in, const absl::Status& status) {
    if (status.ok()) return grpc::Status::OK;
    // The message travels in a header, which has a size limit.
    const std::string message = documents::Printable(std::string(status.message()), 1500);
    Log(Severity::kDebug, in.GetTypeName() + ": " + absl::StatusCodeToString(status.code()) + ": " + message);
    return {static_cast<grpc::StatusCode>(status.code()), message};
  }

  Engine& engine_;
  const Gate gate_;
  mutable Session session_{engine_};
  std::atomic<bool> stopping_ = false;
};

// A method cannot be served without stating its role, and one that is not listed here answers UNIMPLEMENTED.
#define CARDROOM_METHOD(Name, role, Out)                                                            \
  grpc::Status Name(grpc::ServerContext* context, const v1::Name##Request* in, Out* out) override { \
    return dispatch_({#Name, access::Role::role}, context, *in, out);                               \
  }
#define CARDROOM_UNARY(Name, role) CARDROOM_METHOD(Name, role, v1::Name##Response)
#define CARDROOM_STREAM(Name, role) CARDROOM_METHOD(Name, role, grpc::ServerWriter<v1::Name##Response>)

class SchedulerService final : public v1::Scheduler::Service {
 public:
  explicit SchedulerService(const Dispatcher& dispatch) : dispatch_(dispatch) {}

  CARDROOM_UNARY(Filter, kReader)
  CARDROOM_UNARY(Score, kReader)
  CARDROOM_UNARY(SelectVictims, kReader)
  CARDROOM_UNARY(Reserve, kScheduler)
  CARDROOM_UNARY(Release, kScheduler)
  CARDROOM_UNARY(Bind, kScheduler)

 private:
  const Dispatcher& dispatch_;
};

class ClusterService final : public v1::Cluster::Service {
 public:
  explicit ClusterService(const Dispatcher& dispatch) : dispatch_(dispatch) {}

  CARDROOM_UNARY(ApplyObjects, kAdmin)
  CARDROOM_UNARY(DeleteObjects, kAdmin)
  CARDROOM_STREAM(PlanBacklog, kReader)
  CARDROOM_STREAM(ListCards, kReader)
  CARDROOM_UNARY(ListReservations, kReader)
  CARDROOM_UNARY(Explain, kReader)
  CARDROOM_STREAM(WatchDecisions, kReader)
  CARDROOM_UNARY(GetStatus, kReader)
  CARDROOM_UNARY(ListPlans, kReader)
  CARDROOM_UNARY(ApprovePlan, kApprover)
  CARDROOM_UNARY(RejectPlan, kApprover)

 private:
  const Dispatcher& dispatch_;
};

class SessionService final : public v1::Session::Service {
 public:
  explicit SessionService(const Dispatcher& dispatch) : dispatch_(dispatch) {}

  CARDROOM_UNARY(CheckNode, kScheduler)
  CARDROOM_UNARY(RankNodes, kScheduler)
  CARDROOM_UNARY(ChooseVictims, kScheduler)
  CARDROOM_UNARY(NoteEviction, kScheduler)
  CARDROOM_UNARY(Place, kScheduler)
  CARDROOM_UNARY(Unplace, kScheduler)
  CARDROOM_UNARY(CloseRound, kScheduler)

 private:
  const Dispatcher& dispatch_;
};

class AdmissionService final : public v1::Admission::Service {
 public:
  explicit AdmissionService(const Dispatcher& dispatch) : dispatch_(dispatch) {}

  CARDROOM_UNARY(AdmitPod, kReader)

 private:
  const Dispatcher& dispatch_;
};

class GrpcServer final : public RpcServer {
 public:
  explicit GrpcServer(Engine& engine) : engine_(engine), dispatch_(engine) {}

  ~GrpcServer() override {
    health_keeper_ = {};
    dispatch_.Stop();
    if (server_) server_->Shutdown(absl::ToChronoTime(absl::Now() + kDrainTime));
  }

  absl::Status Listen(const std::string& address) {
    const bool on_port = !address.empty() && !address.starts_with("unix:");
    grpc::ServerBuilder builder;
    int port = 0;
    if (!address.empty()) {
      CARDROOM_ASSIGN(credentials, CredentialsFor(engine_.config().access, address));
      credentials_ = std::move(credentials);
      builder.AddListeningPort(address, credentials_, &port);
    }
    // Clients ping during a call, to notice a server that hangs.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 500);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    // Two servers that shared a port would each hand out the same cards.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    // With fewer, a thread is started and ended for nearly every call.
    builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 8);
    builder.RegisterService(&scheduler_).RegisterService(&cluster_).RegisterService(&session_);
    builder.RegisterService(&admission_);
    server_ = builder.BuildAndStart();
    if (!server_) return absl::UnavailableError("cannot listen on " + documents::Printable(address));
    address_ = on_port ? address.substr(0, address.rfind(':') + 1) + std::to_string(port) : address;
    SetHealth();
    if (engine_.backend() == nullptr) return absl::OkStatus();
    health_keeper_ = std::jthread([this](const std::stop_token& stop) {
      while (Pause(kHealthPeriod, stop)) SetHealth();
    });
    return absl::OkStatus();
  }

  const std::string& address() const override { return address_; }

  std::shared_ptr<grpc::Channel> InProcessChannel() override {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    return server_->InProcessChannel(arguments);
  }

 private:
  void SetHealth() {
    const std::string problem = engine_.health().not_ready;
    if (std::exchange(serving_, problem.empty()) == problem.empty()) return;
    for (const char* name : {"", v1::Scheduler::service_full_name(), v1::Cluster::service_full_name(),
                             v1::Session::service_full_name()}) {
      server_->GetHealthCheckService()->SetServingStatus(name, problem.empty());
    }
    for (const char* name : {"liveness", v1::Admission::service_full_name()}) {
      server_->GetHealthCheckService()->SetServingStatus(name, true);
    }
    Log(Severity::kInfo, problem.empty() ? "ready" : "not ready: " + problem);
  }

  Engine& engine_;
  Dispatcher dispatch_;
  SchedulerService scheduler_{dispatch_};
  ClusterService cluster_{dispatch_};
  SessionService session_{dispatch_};
  AdmissionService admission_{dispatch_};
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
  std::optional<bool> serving_;
  std::jthread health_keeper_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(Engine& engine, const std::string& address) {
  static std::once_flag once;
  std::call_once(once, [] {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  });
  auto server = std::make_unique<GrpcServer>(engine);
  if (absl::Status status = server->Listen(address); !status.ok()) return status;
  return server;
}

}  // namespace cardroom::server
