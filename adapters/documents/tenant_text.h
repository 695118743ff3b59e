// Keeps the pods of one namespace out of the messages that another can read.
#pragma once

#include <string>
#include <string_view>

namespace cardroom::documents {

// Whether "namespace/name" is in `ns`.
inline bool IsIn(std::string_view key, std::string_view ns) {
  return key.size() > ns.size() && key.starts_with(ns) && key[ns.size()] == '/';
}

// `text` as the owner of a pod in `ns` may read it. It finds "pod NAMESPACE/NAME", "the cards of
// NAMESPACE/NAME" and "kept for job NAMESPACE/NAME, which has waited", so a message that can reach a
// scheduler must name others in one of these ways.
std::string WithoutOtherPods(std::string_view text, std::string_view ns);

}  // namespace cardroom::documents
