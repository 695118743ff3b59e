// The shim's link to the server, and what it remembers for when the server is down.
#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "adapters/http/routes.h"
#include "clients/cpp/client.h"

namespace cardroom::shim {

// The most entries of any list in a call. The server takes no more either.
inline constexpr size_t kMaxListed = 100'000;

// Every GPU resource is an extended one, so a pod that names none and has no claims is no GPU pod under any
// config.
inline bool IsExtendedResource(std::string_view name) { return name.find('/') != std::string_view::npos; }

// Stands for a pod's spec.resourceClaims in a list of its extended resources.
inline constexpr std::string_view kAnyClaim = "resource.k8s.io/resourceclaims";

// Thread-safe. It asks for the server's status every few seconds, and logs when that changes.
class ServerLink {
 public:
  // What the shim's calls need of a server.
  enum class Need : uint8_t { kReady, kAnswering };

  // `address` is for messages.
  ServerLink(client::Client client, std::string address, Need need = Need::kReady);

  const client::Client& client() const { return client_; }

  // Asks the server now. The error says why it cannot answer questions.
  absl::Status CheckReady();

  // Whether none of the extended resources makes a pod a GPU pod, as the server last said. False if it has
  // never been reached.
  bool KnownToWantNoGpu(std::span<const std::string_view> extended_resources) const;

  // A failed call in words for the pod's owner.
  std::string Describe(const absl::Status& failure) const;

 private:
  void Poll(const std::stop_token& stop);

  const client::Client client_;
  const std::string address_;
  const Need need_;

  mutable std::mutex mutex_;
  std::optional<std::vector<std::string>> gpu_resources_;  // Guarded by mutex_.
  std::optional<bool> ready_;                              // Guarded by mutex_.
  std::jthread poller_;                                    // Last, so that it ends first.
};

// GET /healthz answers 200 while the shim runs, and /readyz while the server is ready too.
void AddHealthRoutes(http::Routes& routes, ServerLink& link);

}  // namespace cardroom::shim
