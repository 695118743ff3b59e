// Checks a finished plan against the rules, on a later view than it was made on.
#pragma once

#include "core/rules/rule_check.h"

namespace cardroom {

// Whether the request's members keep their rules on these nodes, which are beside Request::members.
// `count_idle_volumes` is the opposite of RuleCheck::OverlookIdleVolumes.
bool KeepsRules(const Request& request, absl::Span<const NodeId> nodes, absl::Span<const PodRef> victims,
                RuleCheck::Fates fates, bool count_idle_volumes);

}  // namespace cardroom
