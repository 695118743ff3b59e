#include "adapters/http/routes.h"

#include <utility>

#include "adapters/documents/printable.h"

namespace cardroom::http {

Reply ErrorReply(int status, std::string_view message) {
  return {.status = status, .body = R"({"Error":)" + documents::JsonString(message) + "}"};
}

Reply PlainReply(int status, const std::string& line) {
  return {.status = status, .body = line + "\n", .content_type = "text/plain; charset=utf-8"};
}

Reply NoMemoryReply(const absl::Status& refusal) {
  return ErrorReply(absl::IsResourceExhausted(refusal) ? 503 : 413, std::string(refusal.message()));
}

void Routes::Get(const std::string& path, Handler handler, size_t max_running) {
  routes_[path] = {path, "GET", std::move(handler), std::nullopt, max_running};
}

void Routes::Post(const std::string& path, Handler handler, access::Role role) {
  routes_[path] = {path, "POST", std::move(handler), role};
}

const Route* Routes::Find(std::string_view path) const {
  const auto found = routes_.find(path);
  return found == routes_.end() ? nullptr : &found->second;
}

Reply Routes::NotFound() const {
  std::string message = "no such route; there are:";
  for (const auto& [path, route] : routes_) message += " " + path;
  return ErrorReply(404, message);
}

}  // namespace cardroom::http
