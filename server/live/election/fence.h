// Keeps a server from writing to the cluster unless it leads.
#pragma once

#include <functional>

#include "adapters/kubeapi/client.h"
#include "server/threads/mutex.h"

namespace cardroom::server {

// A client that passes reads on as they are. A write is checked against the leader's remaining time up to the
// moment at which its bytes are sent, and both this process and the API server give it up when that time
// ends. One that is kept back is Unavailable. Thread-safe.
class Fence final : public kubeapi::Client {
 public:
  // `client` must outlive it.
  Fence(kubeapi::Client& client, std::function<absl::Duration()> remaining)
      : client_(client), remaining_(std::move(remaining)) {}

  absl::StatusOr<std::string> Send(const kubeapi::Request& request) override;
  absl::Status Stream(const kubeapi::Request& request, const kubeapi::ChunkHandler& on_chunk) override {
    return client_.Stream(request, on_chunk);
  }

  // Lets no further write through, and waits up to `patience` for those on their way. Returns for how long
  // one that has had no answer may still take effect.
  absl::Duration Close(absl::Duration patience);

 private:
  kubeapi::Client& client_;
  const std::function<absl::Duration()> remaining_;

  Mutex mutex_;
  std::condition_variable_any ended_;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  int in_flight_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Duration last_deadline_ ABSL_GUARDED_BY(mutex_);   // Of all writes, by Uptime.
  absl::Duration doubt_deadline_ ABSL_GUARDED_BY(mutex_);  // Of those that had no answer.
};

}  // namespace cardroom::server
