// A server inside the calling process, for asking about a snapshot or a cluster with nothing installed.
// It listens on no port and writes nothing to a cluster.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace grpc {
class Channel;
}

namespace cardroom::v1 {
class DefragRequest;
class DefragResponse;
class DrainRequest;
class DrainResponse;
}  // namespace cardroom::v1

namespace cardroom::server {

struct LoadProgress {
  int64_t object_count = 0;
  int64_t bytes_read = 0;   // 0 for a cluster.
  int64_t bytes_total = 0;  // 0 if unknown.
};

struct EmbeddedOptions {
  std::string snapshot;    // A file, or "-" for standard input. Without one, a cluster is listed once.
  std::string kubeconfig;  // Empty: the one that kubectl would use.
  std::string context;     // Of the kubeconfig; empty for its current one.

  std::string config;             // The server's config file; empty for the defaults.
  bool teams = false;             // Turns teams.quotas on, whatever that file says.
  std::optional<absl::Time> now;  // Stops the clock at this time.
  bool plans_moves =
      false;  // PlanDrain and PlanDefrag need it, and PlanManifests gains by it. Loading takes longer.

  // Both are optional, and are called only during Start, on its thread. Warnings are safe to print.
  std::function<void(const LoadProgress&)> on_progress;
  std::function<void(const std::string&)> on_warning;
};

class Embedded {
 public:
  // Returns once everything is loaded. Errors are ready to print: InvalidArgument or NotFound for a file
  // that cannot be used (a snapshot without nodes included), and else what the API server answered.
  static absl::StatusOr<std::unique_ptr<Embedded>> Start(const EmbeddedOptions& options);

  virtual ~Embedded() = default;

  // Serves every service of the API for as long as this object lives. Replies have no size limit.
  virtual std::shared_ptr<grpc::Channel> channel() = 0;

  // That of the kubeconfig's context, or else "default".
  virtual const std::string& default_namespace() const = 0;

  // proto/cardroom/v1/moves.proto describes these. Errors are as in the API.
  virtual absl::Status PlanDrain(const v1::DrainRequest& in, v1::DrainResponse* out) = 0;
  virtual absl::Status PlanDefrag(const v1::DefragRequest& in, v1::DefragResponse* out) = 0;
};

}  // namespace cardroom::server
