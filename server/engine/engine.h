// The service behind the gRPC handlers. It knows neither gRPC nor protobuf. reserve.h takes room.
#pragma once

#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "adapters/kube/converter.h"
#include "core/plan/backlog.h"
#include "core/plan/explain.h"
#include "server/engine/decision_cache.h"
#include "server/state/guarded_state.h"
#include "server/state/watched_cluster.h"

namespace cardroom::server {

// A pod as a caller gives it: whole, or by name.
struct PodSource {
  PodPtr sent;
  std::string ns;
  std::string name;
  std::string uid;  // Empty accepts any.
};

// Room that is reserved, with what records it.
struct RecordedPlacement {
  Placement placement;
  kube::Record record;
};

struct ExplainedPod {
  PodPtr pod;
  std::string gang;
  int32_t priority = 0;
  ReservationId reservation = 0;
  Explanation explanation;
};

struct Totals {
  int64_t nodes = 0;
  int64_t pods = 0;
  int64_t pending_gpu_pods = 0;
  int64_t reservations = 0;
  int64_t plans_awaiting_approval = 0;
  int64_t plans_awaiting_cap = 0;
  int64_t cap_used = 0;
};

// A reservation as it stands now.
Answer AnswerOf(const ReservationPtr& reservation);

class Starvation;

// Thread-safe. A thread of its own ends holds when they expire.
class Engine {
 public:
  struct Options {
    Config config;
    bool dry_run = false;
    Clock clock = absl::Now;
    Observer* observer = nullptr;  // Must outlive the engine.
  };

  Engine(Options options, kube::Converter converter);

  // From now on the picture comes from `watched`, and pods are bound through it. Call it before any
  // question. `watched` must outlive every call.
  void Watch(WatchedCluster& watched) { watched_ = &watched; }

  Health health() const { return watched_ != nullptr ? watched_->health() : Health{}; }
  absl::Status CheckReady() const;    // Unavailable, saying why, if it is not.
  absl::Status CheckLeading() const;  // The same, but only on a standby.

  // Tells the observer of a call that began at `began` and ends now.
  void NoteCall(std::string_view method, absl::StatusCode code, absl::Time began) const;

  // No plan is committed, and no view published, between them. FailedPrecondition while watching.
  absl::Status Apply(std::vector<kube::Value> values);
  absl::Status Delete(const std::vector<kube::Value>& values);

  // The pending pod that `source` stands for. A pod that was sent is taken at its word.
  absl::StatusOr<PodPtr> Resolve(const PodSource& source);
  // The same, but a watched cluster must have the pod, and has the last word on it.
  absl::StatusOr<PodPtr> ResolveTrusted(const PodSource& source);

  // Whether a pod that a scheduler has sent is no concern of the server's, which need not be ready to say so.
  bool LeavesAlone(const PodPtr& sent);
  // As Cluster::WithDeviceClasses.
  PodPtr WithDeviceClasses(PodPtr pod);
  // The resources that make a pod a GPU pod: the converter's, and those that DeviceClasses stand for.
  std::vector<std::string> GpuResourceNames();

  // Brings View::kept up to date in a cluster that is fed. The questions do this themselves.
  void ReviewKeeps() CARDROOM_UNLOCKED;

  // For JudgeNodes: the pod alone, on the present view.
  Request BuildRequestForOne(const PodPtr& pod);
  // These stop searching once the caller has gone, and their answers mean nothing then.
  Answer SelectVictims(const Question& question, const Abandoned& abandoned = {});
  ExplainedPod Explain(const PodPtr& pod, const Abandoned& abandoned = {}, bool nodes_only = false);
  // For PlanBacklog on a copy of the cluster: it makes a request no more lenient than the config.
  std::function<void(Request&)> BacklogRestriction(const Abandoned& abandoned = {}) const;

  // Returns the pods whose holds ended. It is no error if there are none.
  std::vector<PodPtr> Release(const PodSource& pod, ReservationId id, const std::string& reason);
  absl::StatusOr<RecordedPlacement> Bind(const PodSource& source, const std::string& node,
                                         absl::Duration timeout);
  kube::Record RecordOf(const Placement& placement, const View& view) const;
  // As kube::Dialect::CorrectRecord.
  kube::Record CorrectionOf(const Placement& placement) const;

  ViewPtr view() CARDROOM_UNLOCKED { return guarded_.view(); }
  Totals Count();
  std::vector<ReservationPtr> Reservations();  // Oldest first.

  GuardedState& guarded() { return guarded_; }
  DecisionCache& decision_cache() { return decision_cache_; }
  const kube::Converter& converter() const { return converter_; }
  const Config& config() const { return options_.config; }
  bool dry_run() const { return options_.dry_run; }
  WatchedCluster* watched() const { return watched_; }  // Null unless it watches.

 private:
  absl::StatusOr<PodPtr> Find(const PodSource& source);
  absl::Status CheckFed() const;
  absl::StatusOr<Placement> PlacementToBind(const PodPtr& pod, const std::string& node);
  absl::Status BindInPicture(const Placement& placement);
  void KeepHouse(const std::stop_token& stop);

  const Options options_;
  const kube::Converter converter_;
  WatchedCluster* watched_ = nullptr;
  GuardedState guarded_;
  DecisionCache decision_cache_;
  const std::shared_ptr<Starvation> starvation_;  // Null unless room is kept for starved jobs.
  std::jthread housekeeper_;
};

}  // namespace cardroom::server
