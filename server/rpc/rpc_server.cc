#include "server/rpc/rpc_server.h"

#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>

#include <array>
#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "adapters/memory/limit.h"
#include "adapters/memory/trimmer.h"
#include "core/base/status.h"
#include "server/journal/log.h"
#include "server/rpc/calls.h"
#include "server/rpc/gate.h"
#include "server/rpc/reflection.h"
#include "server/rpc/request_memory.h"
#include "server/volcano/session.h"

namespace cardroom::server {
namespace {

constexpr int kMaxRequestBytes = 128 << 20;
// For requests as they arrive. Beyond it, gRPC ends calls with RESOURCE_EXHAUSTED.
constexpr size_t kWireBytes = size_t{256} << 20;
// For requests that have arrived, and their responses.
constexpr size_t kCallBytes = size_t{512} << 20;
constexpr absl::Duration kHealthPeriod = absl::Milliseconds(50);

using google::protobuf::Message;
using Writer = grpc::ServerWriter<grpc::ByteBuffer>;

struct Method {
  std::string_view name;
  access::Role role;         // What a caller needs.
  const Message* prototype;  // Of the request.
  bool streams;
  // Gives `send` the response, or each message of the stream.
  absl::Status (*handle)(const Call& call, const Message& in, const Send<Message>& send);
};

template <typename In, typename Out>
Method Unary(std::string_view name, access::Role role) {
  return {name, role, &In::default_instance(), false,
          [](const Call& call, const Message& in, const Send<Message>& send) {
            Out out;
            absl::Status status = Handle(call, static_cast<const In&>(in), &out);
            if (status.ok() && !send(out)) return absl::InternalError("the response cannot be written");
            return status;
          }};
}

template <typename In, typename Out>
Method Stream(std::string_view name, access::Role role) {
  return {name, role, &In::default_instance(), true,
          [](const Call& call, const Message& in, const Send<Message>& send) {
            return Handle(call, static_cast<const In&>(in), Send<Out>(send));
          }};
}

// A method cannot be served without stating its role, and one that is not listed here answers UNIMPLEMENTED.
#define CARDROOM_METHOD(Kind, Name, role) \
  Kind<v1::Name##Request, v1::Name##Response>(#Name, access::Role::role)

constexpr const char* kSchedulerService = "cardroom.v1.Scheduler";
constexpr const char* kClusterService = "cardroom.v1.Cluster";
constexpr const char* kSessionService = "cardroom.v1.Session";
constexpr const char* kAdmissionService = "cardroom.v1.Admission";

std::vector<std::pair<const char*, std::vector<Method>>> MethodsByService() {
  return {{kSchedulerService,
           {
               CARDROOM_METHOD(Unary, Filter, kReader),
               CARDROOM_METHOD(Unary, Score, kReader),
               CARDROOM_METHOD(Unary, SelectVictims, kReader),
               CARDROOM_METHOD(Unary, Reserve, kScheduler),
               CARDROOM_METHOD(Unary, Release, kScheduler),
               CARDROOM_METHOD(Unary, Bind, kScheduler),
           }},
          {kClusterService,
           {
               CARDROOM_METHOD(Unary, ApplyObjects, kAdmin),
               CARDROOM_METHOD(Unary, DeleteObjects, kAdmin),
               CARDROOM_METHOD(Stream, PlanBacklog, kReader),
               CARDROOM_METHOD(Stream, PlanManifests, kReader),
               CARDROOM_METHOD(Unary, GetUsage, kReader),
               CARDROOM_METHOD(Stream, ListCards, kReader),
               CARDROOM_METHOD(Unary, ListReservations, kReader),
               CARDROOM_METHOD(Unary, Explain, kReader),
               CARDROOM_METHOD(Stream, WatchDecisions, kReader),
               CARDROOM_METHOD(Unary, GetStatus, kReader),
               CARDROOM_METHOD(Unary, ListPlans, kReader),
               CARDROOM_METHOD(Unary, ApprovePlan, kApprover),
               CARDROOM_METHOD(Unary, RejectPlan, kApprover),
           }},
          {kSessionService,
           {
               CARDROOM_METHOD(Unary, CheckNode, kScheduler),
               CARDROOM_METHOD(Unary, RankNodes, kScheduler),
               CARDROOM_METHOD(Unary, ChooseVictims, kScheduler),
               CARDROOM_METHOD(Unary, NoteEviction, kScheduler),
               CARDROOM_METHOD(Unary, Place, kScheduler),
               CARDROOM_METHOD(Unary, Unplace, kScheduler),
               CARDROOM_METHOD(Unary, CloseRound, kScheduler),
           }},
          {kAdmissionService, {CARDROOM_METHOD(Unary, AdmitPod, kReader)}}};
}

bool Serialize(const Message& message, grpc::ByteBuffer* bytes) {
  bool owned = false;
  return grpc::SerializationTraits<Message>::Serialize(message, bytes, &owned).ok();
}

std::optional<size_t> MemoryFor(const Method& method, grpc::ByteBuffer& bytes) {
  if (!bytes.Valid()) return std::nullopt;
  grpc::ProtoBufferReader wire(&bytes);
  return MemoryToServe(*method.prototype->GetDescriptor(), bytes.Length(), wire);
}

// What every handler does around its call.
class Dispatcher {
 public:
  explicit Dispatcher(Engine& engine) : engine_(engine), gate_(engine.config().access) {}

  grpc::Status Answer(const Method& method, grpc::ServerContext* context, grpc::ByteBuffer& in,
                      grpc::ByteBuffer* out) {
    const absl::Time began = absl::Now();
    absl::Status status = Authorize(method, context);
    if (status.ok())
      status = Run(method, context, in, [out](const Message& message) { return Serialize(message, out); });
    engine_.NoteCall(method.name, status.code(), began);
    return Finish(method, status);
  }

  grpc::Status Answer(const Method& method, grpc::ServerContext* context, grpc::ByteBuffer& in,
                      Writer* writer) {
    if (const absl::Status status = Authorize(method, context); !status.ok()) return Finish(method, status);
    writer->SendInitialMetadata();
    return Finish(method, Run(method, context, in, [writer](const Message& message) {
                    grpc::ByteBuffer bytes;
                    return Serialize(message, &bytes) && writer->Write(bytes);
                  }));
  }

  void Stop() { stopping_ = true; }

 private:
  absl::Status Authorize(const Method& method, grpc::ServerContext* context) const {
    return gate_.Check(context->auth_context().get(), method.role, method.name);
  }

  absl::Status Run(const Method& method, grpc::ServerContext* context, grpc::ByteBuffer& bytes,
                   const Send<Message>& send) {
    const auto malformed = [&] {
      return absl::InvalidArgumentError("the request is no " + method.prototype->GetTypeName());
    };
    const std::optional<size_t> needed = MemoryFor(method, bytes);
    if (!needed) return malformed();
    memory::Grant grant(memory_limit_);
    if (const absl::Status status = grant.Grow(*needed); !status.ok()) {
      return absl::ResourceExhaustedError(status.message());
    }
    google::protobuf::Arena arena;
    Message* in = method.prototype->New(&arena);
    if (grpc::ProtoBufferReader wire(&bytes); !in->ParseFromZeroCopyStream(&wire)) return malformed();
    bytes.Clear();  // They count against kWireBytes.
    const Call call{.engine = engine_,
                    .session = session_,
                    .timeout = absl::FromChrono(context->deadline()) - absl::Now(),
                    .cancelled = [this, context] { return stopping_ || context->IsCancelled(); },
                    .memory = grant};
    return method.handle(call, *in, send);
  }

  static grpc::Status Finish(const Method& method, const absl::Status& status) {
    if (status.ok()) return grpc::Status::OK;
    // The message travels in a header, which has a size limit.
    const std::string message = documents::Printable(std::string(status.message()), 1500);
    Log(Severity::kDebug,
        method.prototype->GetTypeName() + ": " + absl::StatusCodeToString(status.code()) + ": " + message);
    return {static_cast<grpc::StatusCode>(status.code()), message};
  }

  Engine& engine_;
  const Gate gate_;
  Session session_{engine_};
  memory::Limit memory_limit_{kCallBytes};
  std::atomic<bool> stopping_ = false;
};

// Takes requests as bytes. A generated service would parse each one before its role or its size is checked.
class Service final : public grpc::Service {
 public:
  Service(const char* name, const std::vector<Method>& methods, Dispatcher& dispatcher) {
    using grpc::ByteBuffer;
    using grpc::internal::RpcMethod;
    for (const Method& method : methods) {
      const char* path = paths_.emplace_back(absl::StrCat("/", name, "/", std::string(method.name))).c_str();
      const auto answer = [method, &dispatcher](Service*, grpc::ServerContext* context, const ByteBuffer* in,
                                                auto* out) {
        // The buffer is this call's own, and gRPC only destroys it afterwards.
        return dispatcher.Answer(method, context, const_cast<ByteBuffer&>(*in), out);
      };
      if (method.streams) {
        AddMethod(new grpc::internal::RpcServiceMethod(
            path, RpcMethod::SERVER_STREAMING,
            new grpc::internal::ServerStreamingHandler<Service, ByteBuffer, ByteBuffer>(answer, this)));
      } else {
        AddMethod(new grpc::internal::RpcServiceMethod(
            path, RpcMethod::NORMAL_RPC,
            new grpc::internal::RpcMethodHandler<Service, ByteBuffer, ByteBuffer>(answer, this)));
      }
    }
  }

 private:
  std::list<std::string> paths_;
};

class ReflectionService final : public grpc::Service {
 public:
  ReflectionService() {
    AddMethod(new grpc::internal::RpcServiceMethod(
        kReflectionPath, grpc::internal::RpcMethod::BIDI_STREAMING,
        new grpc::internal::BidiStreamingHandler<ReflectionService, grpc::ByteBuffer, grpc::ByteBuffer>(
            [](ReflectionService*, grpc::ServerContext*, auto* stream) { return Answer(*stream); }, this)));
  }

 private:
  static grpc::Status Answer(grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>& stream) {
    constexpr size_t kMaxBytes = 4096;
    constexpr std::array kServices = {kAdmissionService, kClusterService, kSchedulerService, kSessionService};
    for (grpc::ByteBuffer bytes; stream.Read(&bytes);) {
      grpc::Slice in;
      std::optional<std::string> out;
      if (bytes.Length() <= kMaxBytes && bytes.DumpToSingleSlice(&in).ok()) {
        out = Reflect({in.begin(), in.end()}, kServices);
      }
      if (!out) return {grpc::INVALID_ARGUMENT, "expected a ServerReflectionRequest of at most 4 KiB"};
      const grpc::Slice slice(*out);
      if (!stream.Write({&slice, 1})) break;
    }
    return grpc::Status::OK;
  }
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
    // gRPC would inflate a message whole before it checks the size.
    for (const auto algorithm : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP}) {
      builder.SetCompressionAlgorithmSupportStatus(algorithm, false);
    }
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(kWireBytes));
    for (const auto& [name, methods] : MethodsByService()) {
      builder.RegisterService(&services_.emplace_back(name, methods, dispatch_));
    }
    builder.RegisterService(&reflection_);
    server_ = builder.BuildAndStart();
    if (!server_) return absl::UnavailableError("cannot listen on " + documents::Printable(address));
    address_ = on_port ? address.substr(0, address.rfind(':') + 1) + std::to_string(port) : address;
    SetHealth();
    if (engine_.watched() == nullptr) return absl::OkStatus();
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
    for (const char* name : {"", kSchedulerService, kClusterService, kSessionService}) {
      server_->GetHealthCheckService()->SetServingStatus(name, problem.empty());
    }
    for (const char* name : {"liveness", kAdmissionService}) {
      server_->GetHealthCheckService()->SetServingStatus(name, true);
    }
    Log(Severity::kInfo, problem.empty() ? "ready" : "not ready: " + problem);
  }

  Engine& engine_;
  Dispatcher dispatch_;
  std::list<Service> services_;
  ReflectionService reflection_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
  std::optional<bool> serving_;
  std::jthread health_keeper_;
  std::jthread trimmer_ = memory::StartTrimmer();
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(Engine& engine, const std::string& address) {
  static std::once_flag once;
  std::call_once(once, [] { grpc::EnableDefaultHealthCheckService(true); });
  auto server = std::make_unique<GrpcServer>(engine);
  CARDROOM_RETURN_IF_ERROR(server->Listen(address));
  return server;
}

}  // namespace cardroom::server
