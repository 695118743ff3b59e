#include "adapters/kubeapi/client.h"

#include <mutex>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "adapters/documents/printable.h"
#include "adapters/kubeapi/connection.h"
#include "adapters/kubeapi/credentials.h"
#include "adapters/kubeapi/waiting.h"
#include "core/base/status.h"

namespace cardroom::kubeapi {
namespace {

constexpr size_t kMaxIdleConnections = 32;
constexpr size_t kMaxReplyBytes = size_t{1} << 30;
constexpr int kMaxThrottledAttempts = 10;

// To a server, ".../pods/" and ".../pods/." can mean all pods. It also splits a name at an escaped slash,
// so that ".../pods/a%2Flog" is a's log.
absl::Status CheckPath(const std::string& path) {
  bool valid = path.starts_with('/') && std::ranges::all_of(path, absl::ascii_isgraph);
  if (valid) {
    const std::string segments = path.substr(1, path.find('?') - 1);
    for (const absl::string_view segment : absl::StrSplit(segments, '/')) {
      valid = valid && !segment.empty() && segment != "." && segment != ".." &&
              !absl::StrContains(segment, "%2F");
    }
  }
  if (valid) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the path ", documents::Quoted(path),
                   " has an empty, relative or unescaped name, or one with a slash"));
}

// Requested when either of two tokens is.
class EitherStop {
 public:
  EitherStop(const std::stop_token& a, const std::stop_token& b)
      : a_(a, Forward{source_}), b_(b, Forward{source_}) {}

  std::stop_token token() const { return source_.get_token(); }

 private:
  struct Forward {
    std::stop_source& source;
    void operator()() const { source.request_stop(); }
  };

  std::stop_source source_;
  std::stop_callback<Forward> a_;
  std::stop_callback<Forward> b_;
};

class CurlClient final : public Client {
 public:
  CurlClient(Config config, Endpoint endpoint, std::stop_token stop)
      : config_(std::move(config)), endpoint_(std::move(endpoint)), stop_(std::move(stop)) {}

  absl::StatusOr<std::string> Send(const Request& request) override {
    const EitherStop stop(stop_, request.options.stop);
    const Clock::time_point deadline = After(request.options.timeout);
    std::string body;
    const ChunkHandler collect = [&](std::string_view chunk) {
      body += chunk;
      return body.size() <= kMaxReplyBytes ? absl::OkStatus()
                                           : absl::InternalError("the reply is larger than 1 GiB");
    };
    for (int attempt = 1;; ++attempt) {
      absl::Status status = Call({request, collect, deadline, /*data_extends_deadline=*/false, stop.token()});
      if (status.ok()) return body;
      const std::optional<absl::Duration> wait = RetryAfter(status);
      const bool retry = wait && request.options.wait_when_throttled && attempt < kMaxThrottledAttempts &&
                         After(*wait) < deadline && MayRepeat(request, status);
      if (!retry) return status;
      if (!Sleep(*wait, stop.token())) return Stopped();
    }
  }

  absl::Status Stream(const Request& request, const ChunkHandler& on_chunk) override {
    const EitherStop stop(stop_, request.options.stop);
    return Call(
        {request, on_chunk, After(request.options.timeout), /*data_extends_deadline=*/true, stop.token()});
  }

 private:
  // Only 429 and 503 promise that nothing was done.
  static bool MayRepeat(const Request& request, const absl::Status& status) {
    const int code = HttpCode(status).value_or(0);
    return code == 429 || code == 503 || (code >= 500 && request.verb == Verb::kGet);
  }

  // After a 401, tries once more if there are other credentials to be had.
  absl::Status Call(const Exchange& exchange) {
    CARDROOM_RETURN_IF_ERROR(CheckPath(exchange.request.path));
    if (exchange.stop.stop_requested()) return Stopped();
    CARDROOM_ASSIGN(first, credentials_.Get(exchange.deadline, exchange.stop));
    absl::Status status = Perform(exchange, *first);
    if (HttpCode(status) != 401) return status;

    credentials_.Reject(first);
    CARDROOM_ASSIGN(second, credentials_.Get(exchange.deadline, exchange.stop));
    return second->SameAs(*first) ? status : Perform(exchange, *second);
  }

  absl::Status Perform(const Exchange& exchange, const Credentials& credentials) {
    std::unique_ptr<Connection> connection = TakeConnection();
    absl::Status status = connection->Perform(exchange, credentials);
    const bool unanswered = absl::IsDeadlineExceeded(status) && !HttpCode(status);

    std::vector<std::unique_ptr<Connection>> dropped;  // Closed after the lock is released.
    const std::lock_guard lock(mutex_);
    if (unanswered) {
      // What silenced this connection has probably silenced the idle ones, and each would cost a
      // call its whole timeout.
      dropped.swap(idle_);
    } else if (idle_.size() < kMaxIdleConnections) {
      idle_.push_back(std::move(connection));
    }
    return status;
  }

  std::unique_ptr<Connection> TakeConnection() {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
      lock.unlock();
      return std::make_unique<Connection>(config_, endpoint_);
    }
    std::unique_ptr<Connection> connection = std::move(idle_.back());
    idle_.pop_back();
    return connection;
  }

  const Config config_;
  const Endpoint endpoint_;
  const std::stop_token stop_;
  CredentialCache credentials_{config_};

  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;  // Guarded by mutex_.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Client>> NewClient(Config config, ClientOptions options) {
  CARDROOM_ASSIGN(endpoint, Endpoint::For(config));
  return std::make_unique<CurlClient>(std::move(config), std::move(endpoint), std::move(options.stop));
}

}  // namespace cardroom::kubeapi
