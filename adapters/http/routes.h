// What a route sees of HTTP, and the table that finds a request's route.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "adapters/access/roles.h"
#include "adapters/memory/limit.h"

namespace cardroom::http {

// Readable bytes behind every request's body, so that simdjson can parse it where it is.
inline constexpr size_t kBodyPadding = 64;

// A request comes with a grant of this many times its body: the body, its parsed texts, and two copies that
// are passed on or written back.
inline constexpr size_t kGrantedCopies = 4;

// Valid only during the call.
struct Request {
  std::string_view query;  // Without the question mark.
  std::string_view body;   // Followed by kBodyPadding bytes.
  memory::Grant& memory;   // A handler grows it before it takes more than kGrantedCopies allow.
};

// Sends one more piece of a reply, once the peer has taken the last. It drops the piece if the peer has gone.
using Send = std::function<void(std::string)>;

struct Reply {
  int status = 200;
  std::string body;
  std::string_view content_type = "application/json";  // A literal.
  std::string allow;                                   // For status 405.
  std::function<void(const Send&)> stream;             // If set, it writes the body.
};

// {"Error": message}, which is where a scheduler and a person with curl both look.
Reply ErrorReply(int status, std::string_view message);
// One line of plain text.
Reply PlainReply(int status, const std::string& line);
// 503 or 413, for what Grant::Grow refuses.
Reply NoMemoryReply(const absl::Status& refusal);

// Called on many threads at once. It may block: that holds up only its own connection.
using Handler = std::function<Reply(const Request&)>;

struct Route {
  std::string path;
  std::string method;
  Handler handler;
  std::optional<access::Role> role;  // Without one it is open to every peer.
  size_t max_running = 512;          // Beyond it: 503. So a slow route starves no other.
};

// Filled before serving starts, and constant from then on.
class Routes {
 public:
  // Open to every peer, since a kubelet's probe has no certificate.
  void Get(const std::string& path, Handler handler, size_t max_running = 64);
  void Post(const std::string& path, Handler handler, access::Role role = access::Role::kScheduler);

  const Route* Find(std::string_view path) const;  // Null if there is none.
  Reply NotFound() const;                          // Lists the routes.

 private:
  std::map<std::string, Route, std::less<>> routes_;
};

}  // namespace cardroom::http
