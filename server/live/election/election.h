// Elects one of several servers with a Lease, and says for how long it may write.
//
// No two clocks are compared. A standby takes the Lease once it has itself seen it unchanged for the Lease's
// duration. The leader may write for two thirds of that duration from when it sent its last successful
// renewal, which is before any standby can have seen it. The last third is for writes that are on their way.
// Both count on a clock that is never set and that runs on while the process or the machine is suspended.
//
// A process leads at most once. After that its holds are stale, so it must end.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "adapters/kubeapi/client.h"
#include "server/config/config.h"
#include "server/threads/mutex.h"

namespace cardroom::server {

// The time on that clock, since some moment in the past.
absl::Duration Uptime();

// Thread-safe. It needs the rights to get, create and update the Lease.
class Election {
 public:
  struct Hooks {
    std::function<bool()> eligible;  // It takes the Lease only while this is true.
    std::function<void()> on_lost;   // Not after Resign.
  };

  // `options` must name the namespace. The client's calls must not be stopped before Resign.
  Election(std::unique_ptr<kubeapi::Client> client, ElectionOptions options, Hooks hooks);

  void Start();

  // How long it may still write. Zero unless it leads.
  absl::Duration Remaining() const;
  // Why it does not lead, and who does; empty if it does.
  std::string WhyStandby() const;

  // Stops leading for good, and frees the Lease for a successor from `wait` on.
  void Resign(absl::Duration wait);

  // The Lease carries the number of evictions that count against the cap. This is what it said when it was
  // taken; very high if that was unreadable.
  int64_t inherited_evictions() const;
  // Puts the number on the Lease, at once if it has risen. True if the Lease is known to say at least that.
  bool CoverEvictions(int64_t count);

 private:
  enum class Role : uint8_t { kStandby, kLeader, kEnded };
  struct Lease;

  void Run(const std::stop_token& stop);
  absl::StatusOr<Lease> Read(const kubeapi::CallOptions& call) const;
  absl::Status Write(const Lease& lease, const kubeapi::CallOptions& call) const;
  absl::Status Contend(const kubeapi::CallOptions& call);
  bool MayTake(const Lease& lease);
  absl::Status Claim(Lease lease, const kubeapi::CallOptions& call);
  absl::Status Release(absl::Duration wait) const;

  const std::unique_ptr<kubeapi::Client> client_;
  const ElectionOptions options_;
  const Hooks hooks_;
  const std::string identity_;

  // Used by the thread alone: the Lease as it was last seen to change.
  std::string seen_version_;
  absl::Duration free_at_;

  mutable Mutex mutex_;
  std::condition_variable_any hurried_;
  Role role_ ABSL_GUARDED_BY(mutex_) = Role::kStandby;
  absl::Duration valid_until_ ABSL_GUARDED_BY(mutex_);
  std::string holder_ ABSL_GUARDED_BY(mutex_);
  std::string problem_ ABSL_GUARDED_BY(mutex_);
  bool claimed_ ABSL_GUARDED_BY(mutex_) = false;  // The Lease may name this process.
  int64_t inherited_evictions_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t evictions_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t covered_evictions_ ABSL_GUARDED_BY(mutex_) = 0;

  std::jthread thread_;
};

}  // namespace cardroom::server
