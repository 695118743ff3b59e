// The cluster that a server watches, as the engine sees it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "adapters/kube/dialect.h"
#include "core/model/decision.h"

namespace cardroom::server {

struct WatchHealth {
  std::string resource;
  bool absent = false;
  std::optional<absl::Duration> age;  // Unset until it has been listed.
  std::string error;
  int64_t object_count = 0;
};

struct Health {
  std::string not_ready;  // Why no question is answered; empty if they are.
  // Why the picture is good enough to place by, but not to evict by; empty if it is.
  std::string no_eviction;
  bool standby = false;  // It stands for election and does not lead. Then it is not ready either.
  std::string cold;      // Why its picture is not current, whether it leads or not; empty if it is.
};

struct BindOrder {
  Placement placement;
  kube::Record record;
  const kube::NodeLock* lock = nullptr;  // Null if none is to be taken.
  absl::Duration timeout;                // How long the caller waits.
};

// Thread-safe.
class WatchedCluster {
 public:
  virtual ~WatchedCluster() = default;

  virtual Health health() const = 0;
  virtual std::vector<WatchHealth> watches() const = 0;

  // The pod as the API server has it now. NotFound if there is none.
  virtual absl::StatusOr<PodPtr> FetchPod(const std::string& ns, const std::string& name) = 0;

  // Pins the pod's hold, if it has one, and binds it. After a failure the hold is ready again as soon as it
  // is certain that the pod is not bound.
  virtual absl::Status Bind(const BindOrder& order) = 0;

  // Whether the approval of this plan would outlast the process. `reservation` is 0 if it has none yet.
  virtual bool ApprovalStored(const std::string& /*plan_id*/, ReservationId /*reservation*/) { return true; }

  // Puts the record's annotations on a pod that another scheduler will bind.
  virtual absl::Status Annotate(const Pod& pod, const kube::Record& record) = 0;
  // Takes those keys off it. FailedPrecondition, with nothing changed, if it is bound; OK if it is gone.
  virtual absl::Status Unannotate(const Pod& pod, const kube::Record& record) = 0;
};

}  // namespace cardroom::server
