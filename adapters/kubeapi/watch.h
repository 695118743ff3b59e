// Internal: one watch request, from a resource version until the server ends it.
#pragma once

#include <functional>
#include <stop_token>

#include "absl/status/status.h"
#include "adapters/kubeapi/list.h"

namespace cardroom::kubeapi {

struct WatchOptions {
  absl::Duration period;  // After which the server is to end the watch.
  absl::Duration silence_limit;
  std::stop_token stop;
  std::function<void()> on_progress;  // After each batch of events or bookmarks.
};

// Hands `sink` the changes since `position`, and advances it past each, also when it fails later.
// DataLoss if an event cannot be read.
absl::Status Watch(Client& client, const Source& source, Sink& sink, const WatchOptions& options,
                   Listed& position);

}  // namespace cardroom::kubeapi
