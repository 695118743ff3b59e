// Turns the API server's refusals into the statuses that client.h lists. For Client implementations.
#pragma once

#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace cardroom::kubeapi {

// `body` is a Status object, or whatever a proxy on the way wrote.
absl::Status StatusFromReply(int http_code, std::string_view body,
                             std::optional<absl::Duration> retry_after = std::nullopt);

}  // namespace cardroom::kubeapi
