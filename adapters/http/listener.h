// The listening socket, and the descriptors that its connections need.
#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"

namespace cardroom::http {

struct Listener {
  int socket = -1;      // The caller's to close.
  std::string address;  // With the port that was picked.
};

// PermissionDenied if `loopback_only` rules the address out. "[::]" takes IPv4 too, as it does for gRPC.
absl::StatusOr<Listener> Listen(const std::string& address, bool loopback_only);

// Raises the limit on descriptors if need be. Returns how many of the `wanted` connections it then allows.
size_t AllowConnections(size_t wanted);

}  // namespace cardroom::http
