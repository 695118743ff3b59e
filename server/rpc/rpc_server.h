// Serves the API over gRPC, with reflection and health.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace grpc {
class Channel;
}

namespace cardroom::server {

class Engine;

// Each call runs on a thread of its own, so a long one delays no other.
class RpcServer {
 public:
  static constexpr absl::Duration kDrainTime = absl::Seconds(3);

  // `address` is "host:port" or "unix:path"; the port 0 lets the system pick, and an empty address listens
  // nowhere. The engine's config says who may call. `engine` must outlive the server.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(Engine& engine, const std::string& address);

  // Ends streams, and gives other calls kDrainTime to finish.
  virtual ~RpcServer() = default;

  virtual const std::string& address() const = 0;  // With the port that was picked.
  virtual std::shared_ptr<grpc::Channel> InProcessChannel() = 0;
};

}  // namespace cardroom::server
