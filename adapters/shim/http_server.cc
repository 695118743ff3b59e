#include "adapters/shim/http_server.h"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/buffers_range.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <list>
#include <thread>
#include <utility>

#include "adapters/access/addresses.h"
#include "adapters/documents/printable.h"
#include "adapters/shim/tls_session.h"

namespace cardroom::shim {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Clock = std::chrono::steady_clock;
using ErrorCode = boost::system::error_code;
using Parser = http::request_parser<http::string_body>;
using Tcp = asio::ip::tcp;

constexpr size_t kReadBytes = size_t{64} << 10;
constexpr uint32_t kMaxHeaderBytes = 32 << 10;
constexpr size_t kTlsRecordBytes = 16 << 10;
constexpr std::chrono::milliseconds kHandshakeTimeout = std::chrono::seconds(10);
constexpr auto kLinger = std::chrono::seconds(5);

// Becomes readable, and stays so, when the server stops.
class StopSignal {
 public:
  StopSignal() = default;
  StopSignal(const StopSignal&) = delete;
  StopSignal& operator=(const StopSignal&) = delete;
  ~StopSignal() { close(descriptor_); }

  void Raise() {
    raised_ = true;
    eventfd_write(descriptor_, 1);
  }
  bool raised() const { return raised_; }

  // Waits until `descriptor` has `events`. Fails with timed_out, or with operation_aborted once raised.
  ErrorCode Await(int descriptor, int16_t events, Clock::time_point deadline) const {
    std::array<pollfd, 2> watched = {{{descriptor, events, 0}, {descriptor_, POLLIN, 0}}};
    for (;;) {
      const int64_t left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
      if (left <= 0) return asio::error::timed_out;
      poll(watched.data(), watched.size(), static_cast<int>(std::min<int64_t>(left, INT_MAX)));
      if (watched[1].revents != 0) return asio::error::operation_aborted;
      if (watched[0].revents != 0) return {};
    }
  }

 private:
  const int descriptor_ = eventfd(0, EFD_CLOEXEC);
  std::atomic<bool> raised_ = false;
};

// A blocking stream for Beast with a deadline, which Asio's own blocking calls do not have.
class TimedStream {
 public:
  TimedStream(Tcp::socket socket, const StopSignal& stop) : socket_(std::move(socket)), stop_(stop) {
    ErrorCode ignored;
    socket_.non_blocking(true, ignored);
    socket_.set_option(Tcp::no_delay(true), ignored);
  }

  ~TimedStream() {
    if (tls_) tls_->Close();
  }

  // From now on everything goes through TLS. False if the handshake fails.
  bool StartTls(const access::TlsMaterial& material) {
    tls_.emplace(material, socket_.native_handle());
    ErrorCode error;
    TransferTls(error, [&] { return tls_->Handshake(); });
    if (!tls_->error().empty()) {
      ErrorCode ignored;
      spdlog::warn("no TLS with {}: {}", socket_.remote_endpoint(ignored).address().to_string(),
                   tls_->error());
    }
    return !error;
  }
  const std::optional<TlsSession>& tls() const { return tls_; }

  void ExpireAfter(Clock::duration timeout) { deadline_ = Clock::now() + timeout; }
  ErrorCode Await(int16_t events) { return stop_.Await(socket_.native_handle(), events, deadline_); }

  template <typename Buffers>
  size_t read_some(const Buffers& buffers, ErrorCode& error) {
    if (!tls_) return Transfer(POLLIN, error, [&] { return socket_.read_some(buffers, error); });
    for (const asio::mutable_buffer buffer : boost::beast::buffers_range_ref(buffers)) {
      if (buffer.size() == 0) continue;
      return TransferTls(error, [&] {
        return tls_->Read({static_cast<char*>(buffer.data()), buffer.size()});
      });
    }
    error = {};
    return 0;
  }
  template <typename Buffers>
  size_t write_some(const Buffers& buffers, ErrorCode& error) {
    if (!tls_) return Transfer(POLLOUT, error, [&] { return socket_.write_some(buffers, error); });
    // In one piece, or each header would be a record and a packet of its own.
    std::array<char, kTlsRecordBytes> record;
    const size_t size = asio::buffer_copy(asio::buffer(record), buffers);
    error = {};
    return size == 0 ? 0 : TransferTls(error, [&] { return tls_->Write({record.data(), size}); });
  }
  // Beast's stream concept asks for these throwing forms. Nothing calls them.
  template <typename Buffers>
  size_t read_some(const Buffers& buffers);
  template <typename Buffers>
  size_t write_some(const Buffers& buffers);

  // Closing with unread input resets the connection, and the peer may then never see the reply.
  void Linger() {
    if (tls_) tls_->Close();
    tls_.reset();
    ErrorCode error;
    socket_.shutdown(Tcp::socket::shutdown_send, error);
    ExpireAfter(kLinger);
    std::string discarded(kReadBytes, '\0');
    while (!error) {
      error = Await(POLLIN);
      if (!error) read_some(asio::buffer(discarded), error);
    }
  }

 private:
  template <typename Attempt>
  size_t Transfer(int16_t events, ErrorCode& error, Attempt attempt) {
    for (;;) {
      const size_t count = attempt();
      if (error != asio::error::would_block) return count;
      error = Await(events);
      if (error) return 0;
    }
  }

  template <typename Attempt>
  size_t TransferTls(ErrorCode& error, Attempt attempt) {
    for (error = {}; !error;) {
      const TlsSession::Step step = attempt();
      if (step.count != 0) return step.count;
      error = step.events != 0 ? Await(step.events) : asio::error::eof;
    }
    return 0;
  }

  Tcp::socket socket_;
  std::optional<TlsSession> tls_;
  const StopSignal& stop_;
  Clock::time_point deadline_;
};

class Connection {
 public:
  Connection(Tcp::socket socket, const HttpOptions& options, const StopSignal& stop)
      : stream_(std::move(socket), stop), options_(options), stop_(stop) {}

  void Serve(const Routes& routes) {
    if (options_.tls) {
      stream_.ExpireAfter(std::min(options_.peer_timeout, kHandshakeTimeout));
      if (!stream_.StartTls(*options_.tls->Current())) return stream_.Linger();
      caller_ = stream_.tls()->caller();
    }
    buffer_.reserve(kReadBytes);
    while (AwaitRequest() && ServeOne(routes)) {
    }
  }

  // Never blocks: the reply fits into a new socket's buffer.
  void TurnAway() {
    if (!options_.tls) Write(ErrorReply(503, "too many connections"), /*keep_alive=*/false);
  }

 private:
  bool AwaitRequest() {
    stream_.ExpireAfter(options_.idle_timeout);
    return buffer_.size() != 0 || (stream_.tls() && stream_.tls()->HasPending()) || !stream_.Await(POLLIN);
  }

  // Returns whether the connection stays open.
  bool ServeOne(const Routes& routes) {
    Parser parser;
    ErrorCode error = ReadHeader(parser);
    if (const std::optional<HttpReply> denial = error ? std::nullopt : Deny(routes, parser)) {
      EndWith(*denial);
      return false;
    }
    if (!error) error = ReadBody(parser);
    if (error) {
      Refuse(error);
      return false;
    }
    const auto& message = parser.get();
    const HttpRequest request = RequestOf(parser);
    const HttpReply reply = routes.Dispatch(request);
    if (reply.status >= 400 && reply.status < 500) {
      spdlog::warn("{}: {} {}", reply.status == 404 ? "a call" : request.path, reply.status,
                   documents::Printable(reply.body));
    }
    const bool keep_alive = message.keep_alive() && message.method() != http::verb::head && !stop_.raised();
    return !Write(reply, keep_alive) && keep_alive;
  }

  HttpRequest RequestOf(const Parser& parser) const {
    const auto& message = parser.get();
    return {message.method_string(), path_, message.body()};
  }

  // Before the body is read, so that a stranger cannot make us hold one.
  std::optional<HttpReply> Deny(const Routes& routes, const Parser& parser) {
    const std::string_view target = parser.get().target();
    path_ = target.substr(0, target.find('?'));
    if (options_.path_secret && !routes.IsOpen(path_)) {
      const std::optional<std::string_view> rest = options_.path_secret->Strip(path_);
      if (!rest) return ErrorReply(401, "the path does not start with the token of --path-secret-file");
      path_ = std::string(*rest);
    }
    if (!options_.tls || options_.tls->paths().ca.empty()) return std::nullopt;
    std::optional<HttpReply> denial = routes.Deny(RequestOf(parser), caller_);
    if (denial || caller_ || parser.is_done()) return denial;
    return ErrorReply(401, "a request with a body needs a client certificate");
  }

  ErrorCode ReadHeader(Parser& parser) {
    parser.header_limit(kMaxHeaderBytes);
    parser.body_limit(options_.max_body_bytes);
    stream_.ExpireAfter(options_.peer_timeout);
    ErrorCode error;
    http::read_header(stream_, buffer_, parser, error);
    return error;
  }

  ErrorCode ReadBody(Parser& parser) {
    ErrorCode error;
    if (boost::beast::iequals(parser.get()[http::field::expect], "100-continue")) {
      asio::write(stream_, asio::buffer(std::string_view("HTTP/1.1 100 Continue\r\n\r\n")), error);
      if (error) return error;
    }
    std::string& body = parser.get().body();
    body.reserve(parser.content_length().value_or(0) + kBodyPadding);
    http::read(stream_, buffer_, parser, error);
    body.reserve(body.size() + kBodyPadding);
    return error;
  }

  // Tells a peer that is still there why its request was not read.
  void Refuse(const ErrorCode& error) {
    HttpReply reply;
    if (error == http::error::body_limit) {
      reply = ErrorReply(413, fmt::format("the body is larger than {} MiB; set nodeCacheCapable in the "
                                          "scheduler's configuration, or raise --max-body-mib",
                                          options_.max_body_bytes >> 20));
    } else if (error == http::error::header_limit) {
      reply = ErrorReply(431, fmt::format("the headers are larger than {} KiB", kMaxHeaderBytes >> 10));
    } else if (error == asio::error::timed_out) {
      reply = ErrorReply(408, "the request did not arrive in time");
    } else if (error != http::error::end_of_stream &&
               error.category() == make_error_code(http::error::bad_method).category()) {
      reply = ErrorReply(400, "not an HTTP/1.1 request: " + error.message());
    } else {
      return;
    }
    EndWith(reply);
  }

  void EndWith(const HttpReply& reply) {
    spdlog::warn("{} {}", reply.status, reply.body);
    if (!Write(reply, /*keep_alive=*/false)) stream_.Linger();
  }

  ErrorCode Write(const HttpReply& reply, bool keep_alive) {
    http::response<http::string_body> message(static_cast<http::status>(reply.status), 11, reply.body);
    message.set(http::field::content_type, reply.content_type);
    if (!reply.allow.empty()) message.set(http::field::allow, reply.allow);
    message.keep_alive(keep_alive);
    message.prepare_payload();
    stream_.ExpireAfter(options_.peer_timeout);
    ErrorCode error;
    http::write(stream_, message, error);
    return error;
  }

  TimedStream stream_;
  const HttpOptions& options_;
  const StopSignal& stop_;
  std::optional<access::Caller> caller_;
  std::string path_;  // Of the present request, without the secret.
  boost::beast::flat_buffer buffer_;
};

absl::StatusOr<Tcp::endpoint> Resolve(asio::io_context& context, const std::string& address) {
  const std::optional<access::HostPort> parts = access::SplitAddress(address);
  if (!parts) return absl::InvalidArgumentError("expected HOST:PORT, such as 127.0.0.1:7601");
  ErrorCode error;
  const auto found =
      Tcp::resolver(context).resolve(parts->host.empty() ? "0.0.0.0" : parts->host,
                                     std::to_string(parts->port), Tcp::resolver::passive, error);
  if (error) return absl::InvalidArgumentError(error.message());
  return found.begin()->endpoint();
}

}  // namespace

class HttpServer::Impl {
 public:
  Impl(HttpOptions options, Routes routes) : options_(std::move(options)), routes_(std::move(routes)) {}

  ~Impl() {
    stop_.Raise();
    if (accepting_.joinable()) accepting_.join();
    ErrorCode ignored;
    acceptor_.close(ignored);
  }

  absl::Status Listen() {
    const absl::StatusOr<Tcp::endpoint> endpoint = Resolve(context_, options_.listen);
    if (!endpoint.ok()) return endpoint.status();
    if (options_.loopback_only && !access::IsLoopback(endpoint->address().to_string())) {
      return absl::PermissionDeniedError("it is not a loopback address");
    }
    ErrorCode error;
    acceptor_.open(endpoint->protocol(), error);
    if (!error) acceptor_.set_option(Tcp::acceptor::reuse_address(true), error);
    if (!error) acceptor_.bind(*endpoint, error);
    if (!error) acceptor_.listen(Tcp::acceptor::max_listen_connections, error);
    if (!error) acceptor_.non_blocking(true, error);
    if (!error) endpoint_ = acceptor_.local_endpoint(error);
    if (error) return absl::UnavailableError(error.message());
    accepting_ = std::thread([this] { Accept(); });
    return absl::OkStatus();
  }

  std::string address() const {
    return access::HostPort{endpoint_.address().to_string(), endpoint_.port()}.ToString();
  }

 private:
  struct Worker {
    std::atomic<bool> done = false;
    std::jthread thread;
  };

  void Accept() {
    while (!stop_.Await(acceptor_.native_handle(), POLLIN, Clock::time_point::max())) {
      workers_.remove_if([](const Worker& worker) { return worker.done.load(); });
      ErrorCode error;
      Tcp::socket socket = acceptor_.accept(error);
      if (!error) {
        Admit(std::make_unique<Connection>(std::move(socket), options_, stop_));
      } else if (error != asio::error::would_block) {
        // Out of descriptors, most likely. The connection stays queued, so do not spin on it.
        spdlog::warn("cannot accept a connection: {}", error.message());
        stop_.Await(-1, 0, Clock::now() + std::chrono::milliseconds(100));
      }
    }
  }

  void Admit(std::unique_ptr<Connection> connection) {
    if (workers_.size() >= options_.max_connections) return connection->TurnAway();
    Worker& worker = workers_.emplace_back();
    try {
      worker.thread = std::jthread([this, &worker, owned = std::move(connection)]() mutable {
        try {
          owned->Serve(routes_);
        } catch (const std::exception& error) {
          spdlog::error("dropping a connection: {}", error.what());
        }
        worker.done = true;
        owned.reset();
      });
    } catch (const std::system_error& error) {
      spdlog::error("cannot start a thread for a connection: {}", error.what());
      worker.done = true;
    }
  }

  const HttpOptions options_;
  const Routes routes_;
  StopSignal stop_;
  asio::io_context context_;  // Never run: every call blocks.
  Tcp::acceptor acceptor_{context_};
  Tcp::endpoint endpoint_;
  std::thread accepting_;
  std::list<Worker> workers_;  // Used by `accepting_` alone. Last, so that they end before what they use.
};

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const HttpOptions& options, Routes routes) {
  auto impl = std::make_unique<Impl>(options, std::move(routes));
  if (const absl::Status status = impl->Listen(); !status.ok()) {
    return absl::Status(status.code(), "cannot listen on " + documents::Quoted(options.listen) + ": " +
                                           std::string(status.message()));
  }
  return std::unique_ptr<HttpServer>(new HttpServer(std::move(impl)));
}

HttpServer::HttpServer(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

HttpServer::~HttpServer() = default;

std::string HttpServer::address() const { return impl_->address(); }

}  // namespace cardroom::shim
