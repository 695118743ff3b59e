// Asking as if other plans had been carried out, though they hold nothing.
#pragma once

#include <memory>

#include "absl/types/span.h"
#include "core/model/decision.h"
#include "core/view/request.h"

namespace cardroom {

// The request with the plans' victims leaving, and their room, quota and budgets taken. A plan for it leaves
// theirs possible. It can be committed whether or not they are, unless it DependsOn one of them.
Request Suppose(const Request& request, absl::Span<const std::shared_ptr<const Decision>> plans);

// Whether `plan` waits for a victim of `other`, or takes the rest of a group that `other` has taken from.
bool DependsOn(const Decision& plan, const Decision& other);

}  // namespace cardroom
