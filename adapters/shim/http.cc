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

void Routes::Post(const std::string& path, Handler handler) { routes_[path] = {"POST", std::move(handler)}; }

HttpReply Routes::Dispatch(const HttpRequest& request) const {
  const auto found = routes_.find(request.path);
  if (found == routes_.end()) {
    std::string message = "no route " + documents::Quoted(request.path) + "; there are:";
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
