// Names a kind of object and builds its URLs.
#pragma once

#include <string>
#include <string_view>

namespace cardroom::kubeapi {

// For example {"", "v1", "pods", "Pod"}.
struct Resource {
  std::string group;  // Empty for the core group.
  std::string version;
  std::string plural;
  std::string kind;  // Not part of any URL; passed on to sinks, as list items carry no kind.

  std::string ApiVersion() const;  // "v1" or "policy/v1".
  std::string Name() const;        // "pods" or "poddisruptionbudgets.policy".

  // "/api/v1/namespaces/a/pods". An empty namespace means all, or a cluster-scoped kind.
  std::string CollectionPath(std::string_view name_space = {}) const;

  // "/api/v1/namespaces/a/pods/b/status". Names are escaped. An empty name, "." or ".." gives a
  // path that the client refuses, so that it can never address the whole collection.
  std::string ObjectPath(std::string_view name_space, std::string_view name,
                         std::string_view subresource = {}) const;

  bool operator==(const Resource&) const = default;
};

// `path` with one more query parameter, escaped.
std::string WithQuery(std::string path, std::string_view key, std::string_view value);

}  // namespace cardroom::kubeapi
