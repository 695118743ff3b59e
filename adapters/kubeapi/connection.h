// Internal: single HTTP exchanges with the API server, on libcurl.
#pragma once

#include <curl/curl.h>

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "adapters/kubeapi/client.h"
#include "adapters/kubeapi/credentials.h"
#include "adapters/kubeapi/waiting.h"

namespace cardroom::kubeapi {

// What all exchanges with one server share, checked and worked out once.
struct Endpoint {
  static absl::StatusOr<Endpoint> For(const Config& config);

  std::string base_url;
  // With a TLS server name, `base_url` holds that name and this sends it to the real host.
  std::string connect_to;
  std::string proxy;  // As libcurl spells it. Empty for none.
  std::vector<std::string> headers;
};

struct Exchange {
  const Request& request;
  const ChunkHandler& on_chunk;  // Gets the body of a 2xx reply only.
  Clock::time_point deadline;
  bool data_extends_deadline;  // By the request's timeout.
  std::stop_token stop;
};

template <auto Free>
struct Deleter {
  void operator()(auto* handle) const { Free(handle); }
};

// Keeps one HTTP/1.1 connection open between exchanges. For one thread at a time.
class Connection {
 public:
  // Both must outlive the connection.
  Connection(const Config& config, const Endpoint& endpoint) : config_(config), endpoint_(endpoint) {}

  absl::Status Perform(const Exchange& exchange, const Credentials& credentials);

 private:
  class Transfer;

  const Config& config_;
  const Endpoint& endpoint_;
  // The multi interface is what lets another thread interrupt a wait. It owns the open connection.
  std::unique_ptr<CURLM, Deleter<curl_multi_cleanup>> multi_{curl_multi_init()};
  std::unique_ptr<CURL, Deleter<curl_easy_cleanup>> easy_{curl_easy_init()};
};

}  // namespace cardroom::kubeapi
