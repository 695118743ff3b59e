// Which route a request is for, and whether its caller may use it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "adapters/http/routes.h"
#include "adapters/http/server.h"

namespace cardroom::http {

// What is known of a request before its body is read.
struct Head {
  std::string_view method;
  std::string_view path;
  bool has_body = false;
  std::optional<size_t> body_bytes;  // Unknown for a body in chunks.
  const access::Caller* caller = nullptr;
  std::function<std::string()> password;  // Of basic authentication, or empty.
};

// The route, or the refusal.
std::variant<const Route*, Reply> Admit(const Options& options, const Routes& routes, const Head& head);

Reply TooLarge(const Options& options);

}  // namespace cardroom::http
