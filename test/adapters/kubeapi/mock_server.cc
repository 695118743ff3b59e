#include "test/adapters/kubeapi/mock_server.h"

#include <gtest/gtest.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <condition_variable>
#include <deque>
#include <fstream>
#include <list>
#include <mutex>
#include <thread>

namespace cardroom::kubeapi {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;

class MockServer::Impl {
 public:
  ~Impl() {
    shutdown(acceptor_.native_handle(), SHUT_RDWR);
    accepting_.join();
    for (tcp::socket& socket : sockets_) shutdown(socket.native_handle(), SHUT_RDWR);
  }

  int port() const { return port_; }

  void Add(const MockReply& reply) {
    const std::lock_guard lock(mutex_);
    script_.push_back(reply);
    changed_.notify_all();
  }

  std::vector<MockRequest> Requests(size_t at_least) {
    std::unique_lock lock(mutex_);
    EXPECT_TRUE(
        changed_.wait_for(lock, std::chrono::seconds(60), [&] { return requests_.size() >= at_least; }))
        << "only " << requests_.size() << " of " << at_least << " requests came";
    std::vector<MockRequest> requests = requests_;
    requests.resize(std::max(requests.size(), at_least));
    return requests;
  }

 private:
  void Accept() {
    for (int connection = 0;; ++connection) {
      boost::system::error_code error;
      tcp::socket& socket = sockets_.emplace_back(acceptor_.accept(error));
      if (error) return;
      socket.set_option(tcp::no_delay(true));
      serving_.emplace_back([this, &socket, connection](const std::stop_token& stop) {
        try {
          while (Serve(socket, connection, stop)) {
          }
        } catch (const boost::system::system_error&) {
          // The client hung up.
        }
      });
    }
  }

  bool Serve(tcp::socket& socket, int connection, const std::stop_token& stop) {
    boost::beast::flat_buffer buffer;
    http::request<http::string_body> read;
    http::read(socket, buffer, read);
    MockRequest request{read.method_string(), read.target(), read.body(), {}, connection};
    for (const auto& field : read) request.headers[field.name_string()] += std::string(field.value());

    std::unique_lock lock(mutex_);
    const size_t turn = requests_.size();
    requests_.push_back(request);
    changed_.notify_all();
    if (!changed_.wait(lock, stop, [&] { return script_.size() > turn; })) return false;
    const MockReply reply = script_[turn];
    lock.unlock();
    return Write(socket, reply);
  }

  static bool Write(tcp::socket& socket, const MockReply& reply) {
    if (reply.code == 0) return false;
    http::response<http::empty_body> head;
    head.result(reply.code);
    head.chunked(true);
    for (const auto& [name, value] : reply.headers) head.set(name, value);
    http::response_serializer<http::empty_body> serializer(head);
    http::write_header(socket, serializer);
    for (const std::string& chunk : reply.chunks) asio::write(socket, http::make_chunk(asio::buffer(chunk)));
    if (reply.end == MockReply::End::kProperly) asio::write(socket, http::make_chunk_last());
    if (reply.end == MockReply::End::kCut) socket.shutdown(tcp::socket::shutdown_both);
    return reply.end == MockReply::End::kProperly;
  }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<MockReply> script_;
  std::vector<MockRequest> requests_;

  asio::io_context io_;
  tcp::acceptor acceptor_{io_, {asio::ip::address_v4::loopback(), 0}};
  const int port_ = acceptor_.local_endpoint().port();
  std::list<tcp::socket> sockets_;
  std::vector<std::jthread> serving_;
  std::thread accepting_{[this] { Accept(); }};
};

MockServer::MockServer(const std::vector<MockReply>& script) : impl_(std::make_unique<Impl>()) {
  for (const MockReply& reply : script) Add(reply);
}

MockServer::~MockServer() = default;

void MockServer::Add(const MockReply& reply) { impl_->Add(reply); }

std::string MockServer::url() const { return "http://127.0.0.1:" + std::to_string(impl_->port()); }

std::unique_ptr<Client> MockServer::Connect(Config config, ClientOptions options) const {
  config.server = url();
  return NewClient(std::move(config), std::move(options)).value();
}

std::vector<MockRequest> MockServer::Requests(size_t at_least) const { return impl_->Requests(at_least); }

TempFolder::TempFolder() {
  std::string pattern = testing::TempDir() + "kubeapi-XXXXXX";
  path_ = mkdtemp(pattern.data());
}

TempFolder::~TempFolder() { std::filesystem::remove_all(path_); }

std::string TempFolder::Write(const std::string& name, const std::string& text) const {
  std::ofstream(Path(name)) << text;
  std::filesystem::permissions(Path(name), std::filesystem::perms::owner_all);
  return Path(name);
}

std::string TempFolder::Read(const std::string& name) const {
  std::ifstream file(Path(name));
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace cardroom::kubeapi
