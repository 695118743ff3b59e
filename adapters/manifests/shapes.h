// The fields that each part of an object may have, as far as a slip there would change a plan.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cardroom::manifests {

struct Member {
  enum class Form : uint8_t { kOne, kList, kMap };

  std::string_view name;
  std::string_view shape;  // Empty if it may hold anything.
  Form form = Form::kOne;
  bool required = false;
};

// Reads words of the forms `name`, `name=shape`, `name=[shape]` for a list and `name={shape}` for a map. A
// `!` at the end marks a required member. The name `...` admits any other.
std::vector<Member> ParseMembers(std::string_view words);

// The members of a shape that shapes.cc lists.
const std::vector<Member>& MembersOf(std::string_view shape);

// Where a field belongs that people indent wrongly. Empty for any other.
std::string_view HomeOf(std::string_view field);

}  // namespace cardroom::manifests
