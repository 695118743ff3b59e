// Keeps a Sink up to date with one kind of object: lists it, watches it, and lists it again when
// the server no longer has the changes since. Failures are retried for ever, with back-off.
//
// Silence proves nothing, so each watch asks the server to end it after `watch_period`. A watch
// that ends on time proves that nothing was missed, and one that does not is dropped. So
// `current_at` of a healthy reflector is at most `watch_period` old, however idle the cluster is.
#pragma once

#include <chrono>
#include <memory>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "adapters/kubeapi/client.h"
#include "adapters/kubeapi/list.h"

namespace cardroom::kubeapi {

struct ReflectorOptions {
  ListOptions list;
  absl::Duration watch_period = absl::Seconds(10);  // Rounded up to whole seconds.
  // Its place after a failure, so that a quiet kind soon proves to be current again.
  absl::Duration recovery_period = absl::Seconds(1);
  absl::Duration silence_grace = absl::Seconds(5);  // Beyond `watch_period`.
  absl::Duration absent_poll = absl::Seconds(10);   // How often to look for a missing optional kind.
  absl::Duration min_backoff = absl::Milliseconds(100);
  absl::Duration max_backoff = absl::Seconds(5);
};

enum class Presence { kUnknown, kServed, kAbsent, kForbidden };

struct ReflectorState {
  // The sink has had a whole list and its OnBatchEnd. Never goes back to false. An optional kind
  // that is absent or forbidden is delivered as an empty list. But losing the right to read a kind
  // does not make its objects go away: they are kept, and grow stale.
  bool synced = false;
  Presence presence = Presence::kUnknown;
  // When the sink's picture was last known to match the server's. Meaningful once synced.
  std::chrono::steady_clock::time_point current_at;
  // The sink has every change that was made before this. Unlike `current_at`, it does not rest on the watch
  // being prompt: only a list and CatchUp move it.
  std::chrono::steady_clock::time_point complete_at;
  absl::Status last_error;  // OK again after the next success.

  // The time since `current_at`; infinite until synced.
  absl::Duration Age() const;
};

// Thread-safe. Calls the sink from a thread of its own, so a sink shared by several reflectors is
// called concurrently.
class Reflector {
 public:
  // Starts at once. `client` and `sink` must outlive the reflector.
  Reflector(Client& client, Source source, Sink& sink, ReflectorOptions options = {});
  // Cancels the call in flight and waits for the thread. The sink is not called afterwards.
  ~Reflector();

  ReflectorState State() const;

  // Makes `complete_at` pass the present moment soon. A kind of one page is listed again. For a larger one
  // the watch is followed up to the server's present resource version, and only if that fails is it listed.
  void CatchUp();

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace cardroom::kubeapi
