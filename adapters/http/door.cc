#include "adapters/http/door.h"

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"

namespace cardroom::http {

std::variant<const Route*, Reply> Admit(const Options& options, const Routes& routes, const Head& head) {
  const Route* route = routes.Find(head.path);
  // With a body even a probe needs credentials, so that a stranger cannot make us hold one.
  const bool open = route != nullptr && !route->role && !head.has_body;
  if (options.password && !open && !options.password->Matches(head.password())) {
    return ErrorReply(401, "the password of --password-file is required");
  }
  const bool checks_roles = options.tls && !options.tls->paths().ca.empty() && !open;
  if (checks_roles && head.caller == nullptr) return ErrorReply(401, "a client certificate is required");
  if (route == nullptr) return routes.NotFound();
  if (checks_roles && route->role) {
    if (const absl::Status status = access::Authorize(*head.caller, *route->role, route->path);
        !status.ok()) {
      return ErrorReply(403, documents::Printable(std::string(status.message()), 1000));
    }
  }
  if (head.method != route->method) {
    Reply reply = ErrorReply(405, route->path + " takes " + route->method);
    reply.allow = route->method;
    return reply;
  }
  if (head.body_bytes > options.max_body_bytes) return TooLarge(options);
  return route;
}

Reply TooLarge(const Options& options) {
  return ErrorReply(413, absl::StrCat("the body is larger than ", options.max_body_bytes >> 20, " MiB",
                                      options.large_body_advice));
}

}  // namespace cardroom::http
