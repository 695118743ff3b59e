#include "adapters/documents/tenant_text.h"

#include <algorithm>

namespace cardroom::documents {
namespace {

constexpr std::string_view kInNamespaces = "abcdefghijklmnopqrstuvwxyz0123456789-";
constexpr std::string_view kInPodNames = "abcdefghijklmnopqrstuvwxyz0123456789-.";

}  // namespace

std::string WithoutOtherPods(std::string_view text, std::string_view ns) {
  std::string told;
  size_t copied = 0;
  for (size_t slash = text.find('/'); slash != text.npos; slash = text.find('/', slash + 1)) {
    if (slash == 0) continue;
    const size_t begin = text.find_last_not_of(kInNamespaces, slash - 1) + 1;
    if (begin < copied || begin == slash || text.substr(begin, slash - begin) == ns) continue;
    std::string_view before = text.substr(copied, begin - copied);
    const bool job = before.ends_with("kept for job ");
    if (job || before.ends_with("pod ")) {
      before.remove_suffix(std::string_view("pod ").size());
    } else if (!before.ends_with("the cards of ")) {
      continue;
    }
    told.append(before).append(job ? "a job of another namespace" : "a pod of another namespace");
    copied = std::min(text.find_first_not_of(kInPodNames, slash + 1), text.size());
    // A gang's name can be any text.
    if (const size_t end = job ? text.rfind(", which has waited") : text.npos; end != text.npos)
      copied = std::max(copied, end);
  }
  return told.append(text.substr(copied));
}

}  // namespace cardroom::documents
