// Finds the slips in an object that kubectl and the API server would refuse, and that would change a plan.
#pragma once

#include "adapters/manifests/object.h"

namespace cardroom::manifests {

// `members` is as for ParseMembers. A field that is mistyped, misplaced, missing or of the wrong type makes
// its reader warn. Any other unknown field may be of a newer version, and only its path is returned.
std::vector<std::string> CheckFields(const Part& part, std::string_view members);

}  // namespace cardroom::manifests
