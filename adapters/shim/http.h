// What a route sees of HTTP, and the table that finds a request's route.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "adapters/access/roles.h"

namespace cardroom::shim {

// Readable bytes behind every request's body, so that simdjson can parse it where it is.
inline constexpr size_t kBodyPadding = 64;

// Valid only during the call.
struct HttpRequest {
  std::string_view method;
  std::string_view path;  // Without the query.
  std::string_view body;  // Followed by kBodyPadding bytes.
};

struct HttpReply {
  int status = 200;
  std::string body;
  std::string_view content_type = "application/json";  // A literal.
  std::string allow;                                   // For status 405.
};

// {"Error": message}, which is where a scheduler and a person with curl both look.
HttpReply ErrorReply(int status, std::string_view message);

// Called on many threads at once. It may block: that holds up only its own connection.
using Handler = std::function<HttpReply(const HttpRequest&)>;

// Filled before serving starts, and constant from then on.
class Routes {
 public:
  // Open to every peer, since a kubelet's probe has no certificate.
  void Get(const std::string& path, Handler handler);
  void Post(const std::string& path, Handler handler, access::Role role = access::Role::kScheduler);

  // For a server that checks client certificates: the 401 or 403 that this caller gets, if any.
  std::optional<HttpReply> Deny(const HttpRequest& request,
                                const std::optional<access::Caller>& caller) const;

  bool IsOpen(std::string_view path) const;

  // Answers 404 or 405 itself, saying what would be right.
  HttpReply Dispatch(const HttpRequest& request) const;

 private:
  struct Route {
    std::string method;
    Handler handler;
    std::optional<access::Role> role;
  };
  std::map<std::string, Route, std::less<>> routes_;
};

}  // namespace cardroom::shim
