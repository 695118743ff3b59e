// Finds the attributes that an expression only compares with constant texts, or tests for presence.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "adapters/cel/tree.h"

namespace cardroom::cel {

// By the name of the attribute, which points into the program. The texts are sorted and distinct.
using ComparedTexts = std::map<std::string_view, std::vector<std::string>>;

// If such an attribute, in any domain, takes another value of the same type, and neither value is among its
// texts, then the result or the error stays the same. The type counts: `version == 'text'` is an error.
ComparedTexts FindComparedTexts(const Program& program);

}  // namespace cardroom::cel
