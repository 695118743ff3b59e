#include "adapters/http/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <system_error>

#include "adapters/access/addresses.h"

namespace cardroom::http {

absl::StatusOr<Listener> Listen(const std::string& address, bool loopback_only) {
  const std::optional<access::HostPort> parts = access::SplitAddress(address);
  if (!parts) return absl::InvalidArgumentError("expected HOST:PORT, such as 127.0.0.1:7601");
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(parts->host.empty() ? "0.0.0.0" : parts->host.c_str(),
                                    std::to_string(parts->port).c_str(), &hints, &found)) {
    return absl::InvalidArgumentError(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owned(found, freeaddrinfo);
  if (loopback_only && !access::IsLoopback(access::Describe(found->ai_addr, found->ai_addrlen).host)) {
    return absl::PermissionDeniedError("it is not a loopback address");
  }

  const int listening = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const auto set = [&](int level, int option, int value) {
    return setsockopt(listening, level, option, &value, sizeof value) == 0;
  };
  if (listening < 0 || !set(SOL_SOCKET, SO_REUSEADDR, 1) ||
      (found->ai_family == AF_INET6 && !set(IPPROTO_IPV6, IPV6_V6ONLY, 0)) ||
      bind(listening, found->ai_addr, found->ai_addrlen) != 0 || listen(listening, SOMAXCONN) != 0 ||
      getsockname(listening, found->ai_addr, &found->ai_addrlen) != 0) {
    const std::string why = std::generic_category().message(errno);
    if (listening >= 0) close(listening);
    return absl::UnavailableError(why);
  }
  return Listener{listening, access::Describe(found->ai_addr, found->ai_addrlen).ToString()};
}

size_t AllowConnections(size_t wanted) {
  // For everything else that the process has open.
  constexpr rlim_t kOtherDescriptors = 1024;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, wanted + kOtherDescriptors));
  setrlimit(RLIMIT_NOFILE, &limit);
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::min(wanted, limit.rlim_cur - std::min(kOtherDescriptors, limit.rlim_cur / 2));
}

}  // namespace cardroom::http
