#include "adapters/access/addresses.h"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <memory>

#include "absl/strings/numbers.h"

namespace cardroom::access {

std::string HostPort::ToString() const {
  return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" + std::to_string(port);
}

std::optional<HostPort> SplitAddress(const std::string& address) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(address.substr(colon + 1), &port) || port > 65535) {
    return std::nullopt;
  }
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return HostPort{host, static_cast<uint16_t>(port)};
}

HostPort Describe(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{'0'};
  getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), static_cast<uint16_t>(std::stoi(port.data()))};
}

absl::StatusOr<std::vector<std::string>> LookUp(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    return absl::UnavailableError("cannot look up " + host + ": " + gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owned(found, freeaddrinfo);
  std::vector<std::string> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    const std::string address = Describe(entry->ai_addr, entry->ai_addrlen).host;
    if (!address.empty()) addresses.push_back(address);
  }
  if (addresses.empty()) return absl::UnavailableError(host + " has no IP address");
  return addresses;
}

bool IsLoopback(const std::string& host) {
  if (host.empty()) return false;
  const auto addresses = LookUp(host);
  return addresses.ok() && std::ranges::all_of(*addresses, [](const std::string& address) {
           return address == "::1" || address.starts_with("127.") || address.starts_with("::ffff:127.");
         });
}

}  // namespace cardroom::access
