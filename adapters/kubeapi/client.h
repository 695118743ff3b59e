// A client of the Kubernetes API that deals in JSON text.
//
// A failed call's status carries the API server's message, and its code says what to do next:
//
//   InvalidArgument    400, 405, 413, 415, 422, or a malformed path
//   Unauthenticated    401, also with fresh credentials; or no credentials could be had
//   PermissionDenied   403
//   NotFound           404
//   AlreadyExists      409 for a name that is taken
//   Aborted            any other 409: a resourceVersion or UID precondition failed; read again
//   OutOfRange         410, or a resourceVersion that the server has not reached; list again
//   ResourceExhausted  429: throttled, or an eviction that a disruption budget refuses
//   Unavailable        5xx, or a connection that could not be made or broke
//   DeadlineExceeded   504, or our own timeout
//   Cancelled          a stop was requested
//
// After the last three a write may or may not have taken effect. A request that meets a kept
// connection which the server has just closed is sent again, so give writes a precondition.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "adapters/kubeapi/config.h"

namespace cardroom::kubeapi {

enum class Verb { kGet, kPost, kPut, kMergePatch, kStrategicPatch, kDelete };

struct CallOptions {
  // For Send, the whole call with its retries. For Stream, the longest silence.
  absl::Duration timeout = absl::Seconds(15);
  // Whether Send waits out a Retry-After that fits in the timeout, and tries again.
  bool wait_when_throttled = true;
  // Ends the call at once with Cancelled.
  std::stop_token stop;
  // If set, it is asked before each round of network writes, and false ends the call as a timeout does.
  std::function<bool()> in_time;
};

// That of a GET's reply, or of a POST's or PUT's body. All else is JSON.
enum class Encoding { kJson, kProtobuf };

struct Request {
  Verb verb = Verb::kGet;
  std::string path;  // With its query; see resource.h.
  std::string body;
  CallOptions options;
  Encoding encoding = Encoding::kJson;
};

// Takes the bytes that one round of network reads brought. An error ends the stream.
using ChunkHandler = std::function<absl::Status(std::string_view)>;

// Implementations are thread-safe.
class Client {
 public:
  virtual ~Client() = default;

  // Returns the body of a 2xx reply.
  virtual absl::StatusOr<std::string> Send(const Request& request) = 0;

  // Passes on the body of a 2xx reply as it arrives. OK when the server ended it properly.
  virtual absl::Status Stream(const Request& request, const ChunkHandler& on_chunk) = 0;

  absl::StatusOr<std::string> Get(std::string path, CallOptions options = {}) {
    return Send({Verb::kGet, std::move(path), "", std::move(options)});
  }
  absl::StatusOr<std::string> Post(std::string path, std::string body, CallOptions options = {}) {
    return Send({Verb::kPost, std::move(path), std::move(body), std::move(options)});
  }
  absl::StatusOr<std::string> Put(std::string path, std::string body, CallOptions options = {}) {
    return Send({Verb::kPut, std::move(path), std::move(body), std::move(options)});
  }
  absl::StatusOr<std::string> MergePatch(std::string path, std::string body, CallOptions options = {}) {
    return Send({Verb::kMergePatch, std::move(path), std::move(body), std::move(options)});
  }
  absl::StatusOr<std::string> StrategicPatch(std::string path, std::string body, CallOptions options = {}) {
    return Send({Verb::kStrategicPatch, std::move(path), std::move(body), std::move(options)});
  }
  // `body` is a DeleteOptions, or empty.
  absl::StatusOr<std::string> Delete(std::string path, std::string body = "", CallOptions options = {}) {
    return Send({Verb::kDelete, std::move(path), std::move(body), std::move(options)});
  }
};

struct ClientOptions {
  // Once requested, every call in flight and every later one ends with Cancelled.
  std::stop_token stop;
};

// A client on libcurl. It connects on first use, keeps a connection per concurrent call, and has no
// rate limit of its own. Calls must have returned before it is destroyed.
absl::StatusOr<std::unique_ptr<Client>> NewClient(Config config, ClientOptions options = {});

// The HTTP status behind a failed call; nothing if no reply came.
std::optional<int> HttpCode(const absl::Status& status);

// How long the server asked us to wait, if it did.
std::optional<absl::Duration> RetryAfter(const absl::Status& status);

}  // namespace cardroom::kubeapi
