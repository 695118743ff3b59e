#include "adapters/http/server.h"

#include <microhttpd.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "adapters/access/addresses.h"
#include "adapters/documents/printable.h"
#include "adapters/http/call.h"
#include "adapters/http/door.h"
#include "adapters/http/listener.h"
#include "adapters/http/tls.h"
#include "adapters/http/workers.h"
#include "core/base/status.h"

namespace cardroom::http {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr milliseconds kHandshakeTimeout = std::chrono::seconds(10);
// Closing with unread input resets the connection, and the peer may then never see its refusal.
constexpr milliseconds kLinger = std::chrono::seconds(5);
// Beyond max_connections, for those that have been replaced and that the library has yet to close.
constexpr size_t kClosingConnections = 64;
// The library's buffer and a TLS session. Beyond the first few thousand, they come out of the calls' memory.
constexpr size_t kBytesPerConnection = size_t{48} << 10;
constexpr size_t kUncountedConnections = 4000;
// The library takes a turn each to queue a reply, to send it, and to find that no request follows.
constexpr int kTurnsAtOnce = 4;
// A serving thread answers the request that it has read, unless it is the last free one. That spares a
// scheduler's calls, which come one after another, two hand-overs between threads each.
constexpr size_t kServingThreads = 4;
constexpr uint32_t kOnce = EPOLLIN | EPOLLONESHOT;

enum class Phase : uint8_t { kIdle, kReading, kAnswering, kWriting, kRefused, kClosing };

struct Connection {
  MHD_Connection* handle = nullptr;
  int socket = -1;
  std::unique_ptr<TlsPeer> tls;
  bool known = false;    // It has been admitted to a route that has a role.
  bool surplus = false;  // It came when every other connection was being answered.
  Phase phase = Phase::kIdle;
  Clock::time_point since;
  std::string target;          // Of the present request.
  std::shared_ptr<Call> call;  // Once that request has been admitted.

  std::list<Connection>* line = nullptr;  // The list that holds it, and where.
  std::list<Connection>::iterator place;
};

const MHD_ConnectionInfo& InfoOf(MHD_Connection* handle, MHD_ConnectionInfoType type) {
  return *MHD_get_connection_info(handle, type);
}

Connection& ConnectionOf(MHD_Connection* handle) {
  return *static_cast<Connection*>(InfoOf(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT).socket_context);
}

std::string HostOf(const Connection& connection) {
  const sockaddr* address = InfoOf(connection.handle, MHD_CONNECTION_INFO_CLIENT_ADDRESS).client_addr;
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  return access::Describe(address, size).host;
}

const char* HeaderOf(const Connection& connection, const char* name) {
  return MHD_lookup_connection_value(connection.handle, MHD_HEADER_KIND, name);
}

std::string PasswordOf(const Connection& connection) {
  char* password = nullptr;
  MHD_free(MHD_basic_auth_get_username_password(connection.handle, &password));
  const std::unique_ptr<char, decltype(&MHD_free)> owner(password, MHD_free);
  return password == nullptr ? "" : password;
}

Head HeadOf(const Connection& connection, std::string_view method) {
  Head head{method, std::string_view(connection.target).substr(0, connection.target.find('?'))};
  if (HeaderOf(connection, "Transfer-Encoding") == nullptr) {
    const char* length = HeaderOf(connection, "Content-Length");
    size_t bytes = 0;
    head.body_bytes = length == nullptr || absl::SimpleAtoi(length, &bytes) ? bytes : SIZE_MAX;
  }
  head.has_body = head.body_bytes != size_t{0};
  if (connection.tls && connection.tls->caller()) head.caller = &*connection.tls->caller();
  head.password = [&connection] { return PasswordOf(connection); };
  return head;
}

// The library runs, and calls back, only under `mutex_`.
class Daemon final : public Server {
 public:
  Daemon(Options options, Routes routes)
      : options_(std::move(options)),
        routes_(std::move(routes)),
        memory_limit_(options_.max_inflight_bytes) {}

  ~Daemon() override {
    for (std::jthread& thread : serving_) thread.request_stop();
    Wake();
    serving_.clear();
    workers_.reset();
    if (daemon_ != nullptr) MHD_stop_daemon(daemon_);
    close(events_);
    close(wake_signal_);
  }

  absl::Status Start() {
    if (options_.tls) {
      CARDROOM_ASSIGN(identity, Identity::From(options_.tls->Current()));
      identity_ = std::move(identity);
      last_material_ = identity_->material;
    }
    CARDROOM_ASSIGN(listener, Listen(options_.listen, options_.loopback_only));
    address_ = listener.address;
    max_connections_ = AllowConnections(options_.max_connections);
    daemon_ = StartLibrary(listener.socket);
    if (daemon_ != nullptr)
      library_events_ = MHD_get_daemon_info(daemon_, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    if (!Watch(wake_signal_, EPOLLIN | EPOLLET, nullptr) || !Watch(library_events_, kOnce, nullptr)) {
      return absl::UnavailableError("libmicrohttpd did not start");
    }
    while (serving_.size() < kServingThreads) {
      serving_.emplace_back([this](const std::stop_token& stop) { Serve(stop); });
    }
    return absl::OkStatus();
  }

  const std::string& address() const override { return address_; }

 private:
  // Turns a member function into a callback whose first argument is this object.
  template <auto Method, typename... Args>
  static auto Forward(void* self, Args... arguments) {
    return (static_cast<Daemon*>(self)->*Method)(arguments...);
  }

  MHD_Daemon* StartLibrary(int socket) {
    const auto text = [](const char* value) { return const_cast<char*>(value); };
    std::vector<MHD_OptionItem> settings = {
        {MHD_OPTION_LISTEN_SOCKET, socket},
        {MHD_OPTION_CONNECTION_LIMIT, static_cast<intptr_t>(max_connections_ + kClosingConnections)}};
    if (identity_) {
      // It does not start without a certificate, though each connection is then given the present one.
      const access::PemSet& pem = identity_->material->pem;
      settings.push_back({MHD_OPTION_HTTPS_MEM_CERT, 0, text(pem.certificate.c_str())});
      settings.push_back({MHD_OPTION_HTTPS_MEM_KEY, 0, text(pem.key.c_str())});
      settings.push_back({MHD_OPTION_HTTPS_PRIORITIES, 0, text(kTlsPriorities)});
    }
    settings.push_back({MHD_OPTION_END});
    const MHD_NotifyConnectionCallback on_connection = Forward<&Daemon::OnConnection>;
    void* (*const on_first_line)(void*, const char*, MHD_Connection*) = Forward<&Daemon::OnFirstLine>;
    const MHD_AccessHandlerCallback on_request = Forward<&Daemon::OnRequest>;
    const MHD_RequestCompletedCallback on_end = Forward<&Daemon::OnEnd>;
    const unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (identity_ ? MHD_USE_TLS : MHD_NO_FLAG);
    return MHD_start_daemon(flags, 0, nullptr, nullptr, on_request, this, MHD_OPTION_ARRAY, settings.data(),
                            MHD_OPTION_NOTIFY_CONNECTION, on_connection, this, MHD_OPTION_URI_LOG_CALLBACK,
                            on_first_line, this, MHD_OPTION_NOTIFY_COMPLETED, on_end, this, MHD_OPTION_END);
  }

  void Serve(const std::stop_token& stop) {
    const milliseconds tick = std::clamp(options_.peer_timeout / 4, milliseconds(5), milliseconds(1000));
    std::unique_lock lock(mutex_);
    bool has_reply = false;
    while (!stopping_ || Open() + closing_.size() != 0) {
      if (!std::exchange(has_reply, false)) Await(lock, HasWork() ? milliseconds(0) : tick);
      if (stop.stop_requested() && !std::exchange(stopping_, true)) {
        close(MHD_quiesce_daemon(daemon_));
        next_sweep_ = Clock::now();
      }
      if (Clock::now() >= next_sweep_) {
        Sweep();
        next_sweep_ = Clock::now() + tick;
      }
      std::function<void()> job;
      own_job_ = free_threads_ > 1 ? &job : nullptr;
      RunLibrary();
      own_job_ = nullptr;
      if (!job) continue;
      if (HasWork()) Wake();
      --free_threads_;
      lock.unlock();
      std::exchange(job, nullptr)();
      lock.lock();
      ++free_threads_;
      has_reply = true;
      ListenToLibrary(0);  // Or it would wake another thread for what this one is about to do.
    }
    Wake();
  }

  void RunLibrary() {
    int turns = 0;
    do {
      MHD_run(daemon_);
    } while (++turns < kTurnsAtOnce && HasWork());
    ListenToLibrary(kOnce);
  }

  void ListenToLibrary(uint32_t events) const {
    epoll_event event{events, {}};
    epoll_ctl(events_, EPOLL_CTL_MOD, library_events_, &event);
  }

  bool HasWork() const {
    MHD_UNSIGNED_LONG_LONG wait = 0;
    return MHD_get_timeout(daemon_, &wait) == MHD_YES && wait == 0;
  }

  void Wake() const { eventfd_write(wake_signal_, 1); }

  bool Watch(int descriptor, uint32_t events, MHD_Connection* parked) const {
    epoll_event event{events, {.ptr = parked}};
    return epoll_ctl(events_, EPOLL_CTL_ADD, descriptor, &event) == 0;
  }

  // Waits until the library has work.
  void Await(std::unique_lock<std::mutex>& lock, milliseconds longest) {
    std::array<epoll_event, 64> events{};
    lock.unlock();
    const int count = epoll_wait(events_, events.data(), events.size(), static_cast<int>(longest.count()));
    lock.lock();
    for (int i = 0; i < count; ++i) {
      if (auto* parked = static_cast<MHD_Connection*>(events[i].data.ptr)) {
        epoll_ctl(events_, EPOLL_CTL_DEL, ConnectionOf(parked).socket, nullptr);
        MHD_resume_connection(parked);
      }
    }
  }

  // Left to itself, the library retries an unfinished handshake without a pause.
  void ParkUntilReadable(const Connection& connection) const {
    if (Watch(connection.socket, kOnce, connection.handle)) MHD_suspend_connection(connection.handle);
  }

  size_t Open() const { return strangers_.size() + known_.size() + answering_.size(); }

  void Enter(Connection& connection, Phase phase) {
    if (connection.phase == Phase::kClosing) return;
    std::list<Connection>& line = phase == Phase::kClosing     ? closing_
                                  : phase == Phase::kAnswering ? answering_
                                  : connection.known           ? known_
                                                               : strangers_;
    line.splice(line.end(), *connection.line, connection.place);
    connection.line = &line;
    connection.phase = phase;
    connection.since = Clock::now();
  }

  // The library then finds the socket dead, and closes it.
  void HangUp(Connection& connection) {
    shutdown(connection.socket, SHUT_RDWR);
    Enter(connection, Phase::kClosing);
  }

  // The library's own timeouts start anew with each byte, so a peer could stretch them for ever.
  void Sweep() {
    const Clock::time_point now = Clock::now();
    std::vector<Connection*> late;
    for (std::list<Connection>* line : {&strangers_, &known_}) {
      for (Connection& connection : *line) {
        if (now - connection.since >= TimeFor(connection)) late.push_back(&connection);
      }
    }
    for (Connection* connection : late) {
      if (connection->phase == Phase::kReading && !stopping_) {
        Interrupt(*connection, ErrorReply(408, "the request did not arrive in time"));
      } else {
        HangUp(*connection);
      }
    }
  }

  milliseconds TimeFor(const Connection& connection) const {
    if (connection.phase == Phase::kWriting) {
      return stopping_ ? std::min(options_.peer_timeout, kLinger) : options_.peer_timeout;
    }
    if (stopping_) return {};
    if (connection.phase == Phase::kRefused) return kLinger;
    if (connection.phase == Phase::kReading) return options_.peer_timeout;
    const bool in_handshake = connection.tls && !connection.tls->established();
    return in_handshake ? std::min(options_.peer_timeout, kHandshakeTimeout) : options_.idle_timeout;
  }

  void OnConnection(MHD_Connection* handle, void** context, MHD_ConnectionNotificationCode code) {
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) return Forget(*static_cast<Connection*>(*context));
    const bool surplus = Open() >= max_connections_ && !ReplaceOne();
    Connection& connection = strangers_.emplace_back(
        Connection{.handle = handle,
                   .socket = InfoOf(handle, MHD_CONNECTION_INFO_CONNECTION_FD).connect_fd,
                   .surplus = surplus,
                   .since = Clock::now(),
                   .line = &strangers_});
    connection.place = std::prev(strangers_.end());
    *context = &connection;
    CountConnections();
    if (!identity_) return;
    RenewIdentity();
    connection.tls = std::make_unique<TlsPeer>(
        static_cast<gnutls_session_t>(InfoOf(handle, MHD_CONNECTION_INFO_GNUTLS_SESSION).tls_session),
        connection.socket, identity_, [this, &connection] { ParkUntilReadable(connection); });
  }

  // Ends the connection that has waited longest, and a stranger's before a scheduler's.
  bool ReplaceOne() {
    std::list<Connection>& line = strangers_.empty() ? known_ : strangers_;
    if (line.empty()) return false;
    HangUp(line.front());
    return true;
  }

  void RenewIdentity() {
    const std::shared_ptr<const access::TlsMaterial> material = options_.tls->Current();
    if (std::exchange(last_material_, material) == material) return;
    auto identity = Identity::From(material);
    if (!identity.ok()) return options_.warn(access::DescribeReload(identity.status()));
    identity_ = *std::move(identity);
  }

  void Forget(Connection& connection) {
    if (const std::string failure = connection.tls ? connection.tls->Failure() : ""; !failure.empty()) {
      options_.warn("no TLS with " + HostOf(connection) + ": " + failure);
    }
    EndCall(connection);
    connection.line->erase(connection.place);
    CountConnections();
  }

  void CountConnections() {
    const size_t counted = std::max(Open(), kUncountedConnections) - kUncountedConnections;
    memory_limit_.SetTakenElsewhere(counted * kBytesPerConnection);
  }

  void* OnFirstLine(const char* target, MHD_Connection* handle) {
    Connection& connection = ConnectionOf(handle);
    connection.target = target != nullptr ? target : "";
    Enter(connection, Phase::kReading);
    return nullptr;
  }

  // Called for the headers, for each piece of the body, at the body's end, and when the reply is there.
  MHD_Result OnRequest(MHD_Connection* handle, const char* /*url*/, const char* method,
                       const char* /*version*/, const char* piece, size_t* size, void** /*context*/) {
    Connection& connection = ConnectionOf(handle);
    const std::string_view arrived(piece, std::exchange(*size, 0));
    if (connection.phase == Phase::kAnswering) return Respond(connection);
    if (connection.phase == Phase::kRefused) return arrived.empty() ? MHD_NO : MHD_YES;
    if (connection.phase != Phase::kReading) return MHD_NO;
    if (!connection.call) return Begin(connection, HeadOf(connection, method));
    if (arrived.empty()) return Dispatch(connection);
    if (connection.call->body_bytes() + arrived.size() > options_.max_body_bytes) {
      Interrupt(connection, TooLarge(options_));
    } else if (const absl::Status status = connection.call->Append(arrived); !status.ok()) {
      Interrupt(connection, NoMemoryReply(status));
    }
    KeepMemoryFree(connection);
    return MHD_YES;
  }

  MHD_Result Begin(Connection& connection, const Head& head) {
    if (connection.surplus) return Refuse(connection, head, ErrorReply(503, "too many connections"));
    const std::variant<const Route*, Reply> admitted = Admit(options_, routes_, head);
    if (const Reply* refusal = std::get_if<Reply>(&admitted)) return Refuse(connection, head, *refusal);
    const Route& route = *std::get<const Route*>(admitted);
    const std::string query =
        connection.target.substr(std::min(head.path.size() + 1, connection.target.size()));
    auto call = std::make_shared<Call>(connection.handle, route, query, memory_limit_);
    if (const absl::Status status = call->ExpectBody(head.body_bytes.value_or(0)); !status.ok()) {
      return Refuse(connection, head, NoMemoryReply(status));
    }
    connection.call = std::move(call);
    connection.known |= route.role.has_value();
    KeepMemoryFree(connection);
    return MHD_YES;
  }

  // Else peers that announce small bodies, and never send them, could hold what is kept for small calls.
  void KeepMemoryFree(const Connection& spared) {
    const auto enough = [&] { return memory_limit_.free() >= 2 * memory_limit_.small_grant(); };
    for (std::list<Connection>* line : {&strangers_, &known_}) {
      for (auto next = line->begin(); next != line->end() && !enough();) {
        Connection& other = *next++;
        if (&other != &spared && other.phase == Phase::kReading && other.call &&
            other.call->granted_bytes() <= memory_limit_.small_grant()) {
          Interrupt(other, ErrorReply(503, "too many bytes in flight, and this request was the slowest"));
        }
      }
    }
  }

  MHD_Result Refuse(Connection& connection, const Head& head, const Reply& reply) {
    if (head.has_body && HeaderOf(connection, "Expect") == nullptr) {
      Interrupt(connection, reply);
      return MHD_YES;
    }
    options_.warn(absl::StrCat(reply.status, " ", reply.body));
    Enter(connection, Phase::kWriting);
    return QueueReply(connection.handle, reply, /*last=*/true);
  }

  // Answers a request that is still arriving, and lets the library read the rest in vain. The library itself
  // would either say nothing until the end, or close at once and so reset the connection.
  void Interrupt(Connection& connection, const Reply& reply) {
    options_.warn(absl::StrCat(reply.status, " ", reply.body));
    const std::string bytes = absl::StrCat(
        "HTTP/1.1 ", reply.status, " ", MHD_get_reason_phrase_for(reply.status),
        "\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: ", reply.body.size(),
        reply.allow.empty() ? "" : "\r\nAllow: " + reply.allow, "\r\n\r\n", reply.body);
    if (connection.tls) {
      connection.tls->Write(bytes);
    } else {
      send(connection.socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    }
    shutdown(connection.socket, SHUT_WR);
    EndCall(connection);
    Enter(connection, Phase::kRefused);
  }

  MHD_Result Dispatch(Connection& connection) {
    const std::shared_ptr<Call>& call = connection.call;
    const Route& route = call->route();
    Enter(connection, Phase::kAnswering);
    call->Suspend();
    std::atomic<size_t>& running = running_[&route];
    const auto job = [this, call, &running] {
      call->Answer([this] { Wake(); });
      --running;
    };
    if (++running > route.max_running || !StartJob(job)) {
      --running;
      call->AnswerWith(ErrorReply(503, "too many calls of " + route.path + " at once; try again later"));
      Wake();
    }
    return MHD_YES;
  }

  bool StartJob(std::function<void()> job) {
    if (own_job_ == nullptr) {
      return workers_->Run([this, job = std::move(job)] {
        job();
        Wake();
      });
    }
    *std::exchange(own_job_, nullptr) = std::move(job);
    return true;
  }

  MHD_Result Respond(Connection& connection) {
    const Reply& reply = connection.call->reply();
    if (reply.status >= 400 && reply.status <= 500) {
      options_.warn(absl::StrCat(connection.call->route().path, ": ", reply.status, " ",
                                 documents::Printable(reply.body)));
    }
    Enter(connection, Phase::kWriting);
    return connection.call->QueueReply(/*last=*/stopping_);
  }

  void OnEnd(MHD_Connection* handle, void** /*context*/, MHD_RequestTerminationCode /*why*/) {
    Connection& connection = ConnectionOf(handle);
    EndCall(connection);
    std::string().swap(connection.target);
    Enter(connection, Phase::kIdle);
  }

  static void EndCall(Connection& connection) {
    if (connection.call) std::exchange(connection.call, nullptr)->End();
  }

  const Options options_;
  const Routes routes_;
  memory::Limit memory_limit_;
  std::string address_;
  size_t max_connections_ = 0;
  std::shared_ptr<const Identity> identity_;
  std::shared_ptr<const access::TlsMaterial> last_material_;

  const int events_ = epoll_create1(EPOLL_CLOEXEC);
  const int wake_signal_ = eventfd(0, EFD_CLOEXEC);

  std::mutex mutex_;  // Guards the library, the connections and the identity.
  MHD_Daemon* daemon_ = nullptr;
  int library_events_ = -1;
  bool stopping_ = false;
  Clock::time_point next_sweep_;
  size_t free_threads_ = kServingThreads;
  std::function<void()>* own_job_ = nullptr;  // If set, where the running thread takes a job for itself.

  // Each connection is in one of these, behind those that entered their phase before it.
  std::list<Connection> strangers_;
  std::list<Connection> known_;
  std::list<Connection> answering_;
  std::list<Connection> closing_;

  std::map<const Route*, std::atomic<size_t>> running_;
  std::optional<Workers> workers_{std::in_place};
  std::vector<std::jthread> serving_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Options options, Routes routes) {
  const std::string prefix = "cannot listen on " + documents::Quoted(options.listen) + ": ";
  auto daemon = std::make_unique<Daemon>(std::move(options), std::move(routes));
  if (const absl::Status status = daemon->Start(); !status.ok()) {
    return absl::Status(status.code(), prefix + std::string(status.message()));
  }
  return daemon;
}

}  // namespace cardroom::http
