// What the server reports as it works, for metrics.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "server/journal/journal.h"

namespace cardroom::server {

// Thread-safe. Called with no lock held.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void OnEvent(const Event& event) = 0;
  // A call that is no stream has ended. `method` is, for example, "Filter".
  virtual void OnCall(std::string_view method, absl::StatusCode code, absl::Duration time) = 0;
  // The state's lock has been released.
  virtual void OnLockHeld(absl::Duration time) = 0;
};

}  // namespace cardroom::server
