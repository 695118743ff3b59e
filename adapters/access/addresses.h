// Addresses of the form "host:port" or "[v6 address]:port".
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace cardroom::access {

struct HostPort {
  std::string host;  // Without brackets. May be empty.
  uint16_t port = 0;

  std::string ToString() const;
};

// nullopt if the port is missing or out of range.
std::optional<HostPort> SplitAddress(const std::string& address);

// In numbers. The host is empty if it is no IP address.
HostPort Describe(const sockaddr* address, socklen_t size);

// Every IP address of the host, as text. Blocks while the system looks it up. Unavailable if it has none.
absl::StatusOr<std::vector<std::string>> LookUp(const std::string& host);

// Whether the host has addresses, and all of them are loopback's.
bool IsLoopback(const std::string& host);

}  // namespace cardroom::access
