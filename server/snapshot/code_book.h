// Internal: replaces the words of names with codes that sort as the words do.
//
// Ties are broken by names, and some names are made of others, as in "namespace/pod" or a claim's
// "pod-volume". Every character that parts words sorts before every character of a word. So replacing word by
// word keeps the order of all names, and how they are made. A code tells only its word's rank, so no guess
// can be checked against it.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"

namespace cardroom::snapshot {

class CodeBook {
 public:
  // The words of `name` will get codes, unless they are kept.
  void Add(std::string_view name);
  // They stay as they are, in every name.
  void Keep(std::string_view name);

  // Call it once, after the above.
  void AssignCodes();

  // `name` must have been added.
  void AppendRenamed(std::string_view name, std::string& out) const;

 private:
  absl::flat_hash_map<std::string, std::string> codes_;
  std::set<std::string> kept_ = {"0"};  // No word sorts before that one.
};

}  // namespace cardroom::snapshot
