// The server's side of a running cluster: it watches it, and carries decisions out.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "adapters/kubeapi/config.h"
#include "server/engine/engine.h"
#include "server/live/watch/claim_access.h"

namespace cardroom::server {

class LiveCluster : public WatchedCluster {
 public:
  // Once every kind is listed, takes up the stored holds, becomes ready, and begins to carry decisions out.
  // With an election, that waits until it leads and its picture has caught up with that moment.
  // Until this is called nothing is written. Call it once.
  virtual void Start() = 0;
  // If it leads, lets its writes end and hands over. It never leads again.
  virtual void StepDown() = 0;
  // Ends every call to the API server, now and from now on.
  virtual void Interrupt() = 0;
};

// Starts watching, and makes `engine` use the cluster. `engine` must outlive the result, and get no call
// after its end. `on_deposed` is called, from another thread, if it has lost its Lease: then it is of no
// further use.
absl::StatusOr<std::unique_ptr<LiveCluster>> WatchCluster(Engine& engine, kubeapi::Config config,
                                                          std::function<void()> on_deposed);

// Lists the cluster into `engine` once, and writes nothing. A kind other than nodes and pods that may not be
// read gives a warning. So do pods with claims, unless `claims` says that those can be read.
absl::Status ListCluster(Engine& engine, kubeapi::Config config, ClaimAccess claims,
                         const std::function<void()>& on_object,
                         const std::function<void(const std::string&)>& on_warning);

}  // namespace cardroom::server
