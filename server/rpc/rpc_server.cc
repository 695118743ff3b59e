#include "server/rpc/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "absl/strings/numbers.h"
#include "adapters/documents/printable.h"
#include "cardroom/v1/cluster.grpc.pb.h"
#include "cardroom/v1/scheduler.grpc.pb.h"
#include "cardroom/v1/session.grpc.pb.h"
#include "server/engine/log.h"
#include "server/rpc/calls.h"
#include "server/session/session.h"

namespace cardroom::server {
namespace {

constexpr int kMaxRequestBytes = 128 << 20;
constexpr absl::Duration kHealthPeriod = absl::Milliseconds(50);

// What every handler does around its call.
class Dispatcher {
 public:
  explicit Dispatcher(Engine& engine) : engine_(engine) {}

  template <typename In, typename Out>
  grpc::Status operator()(grpc::ServerContext* context, const In& in, Out* out) const {
    return Finish(in, Handle(Begin(context), in, out));
  }

  template <typename In, typename Out>
  grpc::Status operator()(grpc::ServerContext* context, const In& in, grpc::ServerWriter<Out>* writer) const {
    writer->SendInitialMetadata();
    const Send<Out> send = [writer](const Out& message) { return writer->Write(message); };
    return Finish(in, Handle(Begin(context), in, send));
  }

  void Stop() { stopping_ = true; }

 private:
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
  mutable Session session_{engine_};
  std::atomic<bool> stopping_ = false;
};

#define CARDROOM_METHOD(Name, Out)                                                                  \
  grpc::Status Name(grpc::ServerContext* context, const v1::Name##Request* in, Out* out) override { \
    return dispatch_(context, *in, out);                                                            \
  }
#define CARDROOM_UNARY(Name) CARDROOM_METHOD(Name, v1::Name##Response)
#define CARDROOM_STREAM(Name) CARDROOM_METHOD(Name, grpc::ServerWriter<v1::Name##Response>)

class SchedulerService final : public v1::Scheduler::Service {
 public:
  explicit SchedulerService(const Dispatcher& dispatch) : dispatch_(dispatch) {}

  CARDROOM_UNARY(Filter)
  CARDROOM_UNARY(Score)
  CARDROOM_UNARY(SelectVictims)
  CARDROOM_UNARY(Reserve)
  CARDROOM_UNARY(Release)
  CARDROOM_UNARY(Bind)

 private:
  const Dispatcher& dispatch_;
};

class ClusterService final : public v1::Cluster::Service {
 public:
  explicit ClusterService(const Dispatcher& dispatch) : dispatch_(dispatch) {}

  CARDROOM_UNARY(ApplyObjects)
  CARDROOM_UNARY(DeleteObjects)
  CARDROOM_STREAM(PlanBacklog)
  CARDROOM_STREAM(ListCards)
  CARDROOM_UNARY(ListReservations)
  CARDROOM_UNARY(Explain)
  CARDROOM_STREAM(WatchDecisions)
  CARDROOM_UNARY(GetStatus)
  CARDROOM_UNARY(ListPlans)
  CARDROOM_UNARY(ApprovePlan)
  CARDROOM_UNARY(RejectPlan)

 private:
  const Dispatcher& dispatch_;
};

class SessionService final : public v1::Session::Service {
 public:
  explicit SessionService(const Dispatcher& dispatch) : dispatch_(dispatch) {}

  CARDROOM_UNARY(CheckNode)
  CARDROOM_UNARY(RankNodes)
  CARDROOM_UNARY(ChooseVictims)
  CARDROOM_UNARY(NoteEviction)
  CARDROOM_UNARY(Place)
  CARDROOM_UNARY(Unplace)
  CARDROOM_UNARY(CloseRound)

 private:
  const Dispatcher& dispatch_;
};

// gRPC would take a missing or wrapped-around port for another one.
bool HasPort(const std::string& address) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  return colon != std::string::npos && colon > 0 && absl::SimpleAtoi(address.substr(colon + 1), &port) &&
         port <= 65535;
}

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
    if (on_port && !HasPort(address)) {
      return absl::InvalidArgumentError("expected HOST:PORT to listen on, found " +
                                        documents::Quoted(address));
    }
    grpc::ServerBuilder builder;
    int port = 0;
    if (!address.empty()) builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port);
    // Two servers that shared a port would each hand out the same cards.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    // With fewer, a thread is started and ended for nearly every call.
    builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 8);
    builder.RegisterService(&scheduler_).RegisterService(&cluster_).RegisterService(&session_);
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
    server_->GetHealthCheckService()->SetServingStatus("liveness", true);
    Log(Severity::kInfo, problem.empty() ? "ready" : "not ready: " + problem);
  }

  Engine& engine_;
  Dispatcher dispatch_;
  SchedulerService scheduler_{dispatch_};
  ClusterService cluster_{dispatch_};
  SessionService session_{dispatch_};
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
