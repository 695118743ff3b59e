// Puts a server together: its config, its source of objects, and its port.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "server/embedded.h"

namespace cardroom::server {

struct Config;

struct ServerOptions {
  // At most one source. With none the server starts empty, and is fed over gRPC.
  std::string snapshot;
  std::string kubeconfig;
  std::string context;
  bool in_cluster = false;
  // Without a snapshot: list the cluster instead of watching it, and write nothing to it. An empty
  // `kubeconfig` then means kubectl's.
  bool list_once = false;
  bool plans_moves = false;  // As in EmbeddedOptions.

  std::string listen;  // Empty: reachable only through channel().
  bool dry_run = false;
  std::function<absl::Time()> clock = absl::Now;
  // Optional. Is given the time that a snapshot states, before anything is decided by the clock.
  std::function<void(absl::Time)> on_snapshot_time;

  // Called from another thread if the server has lost its Lease, or HAMi's device config has changed. Destroy
  // it then.
  std::function<void()> on_deposed;

  // As in EmbeddedOptions.
  std::function<void(const LoadProgress&)> on_progress;
  std::function<void(const std::string&)> on_warning;
};

// Destroying it stops it cleanly.
class Server : public Embedded {
 public:
  // A snapshot is loaded before this returns. A watched cluster is not: the server is not ready until it is.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Config& config, ServerOptions options);

  virtual const std::string& address() const = 0;   // With the port that the system picked.
  virtual std::string metrics_address() const = 0;  // Likewise. Empty if it serves none.
};

}  // namespace cardroom::server
