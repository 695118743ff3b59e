#include "adapters/shim/http.h"

#include <utility>

#include "adapters/documents/printable.h"
#include "adapters/shim/json_writer.h"

namespace cardroom::shim {

HttpReply ErrorReply(int status, std::string_view message) {
  JsonWriter json;
  json.StartObject();
  json.Text("Error");
  json.Text(message);
  json.EndObject();
  return {.status = status, .body = json.Take()};
}

void Routes::Get(const std::string& path, Handler handler) { routes_[path] = {"GET", std::move(handler)}; }

void Routes::Post(const std::string& path, Handler handler, access::Role role) {
  routes_[path] = {"POST", std::move(handler), role};
}

std::optional<HttpReply> Routes::Deny(const HttpRequest& request,
                                      const std::optional<access::Caller>& caller) const {
  const auto found = routes_.find(request.path);
  const std::optional<access::Role> role =
      found == routes_.end() ? access::Role::kReader : found->second.role;
  if (!role) return std::nullopt;
  if (!caller) return ErrorReply(401, "a client certificate is required");
  const absl::Status status = access::Authorize(*caller, *role, request.path);
  if (status.ok()) return std::nullopt;
  return ErrorReply(403, documents::Printable(std::string(status.message()), 1000));
}

bool Routes::IsOpen(std::string_view path) const {
  const auto found = routes_.find(path);
  return found != routes_.end() && !found->second.role;
}

HttpReply Routes::Dispatch(const HttpRequest& request) const {
  const auto found = routes_.find(request.path);
  if (found == routes_.end()) {
    // The path is not repeated, since it may hold a secret.
    std::string message = "no such route; there are:";
    for (const auto& [path, route] : routes_) message += " " + path;
    return ErrorReply(404, message);
  }
  const Route& route = found->second;
  if (request.method == route.method) return route.handler(request);
  HttpReply reply = ErrorReply(405, found->first + " takes " + route.method);
  reply.allow = route.method;
  return reply;
}

}  // namespace cardroom::shim
