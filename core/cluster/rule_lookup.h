// Looks up the namespaces and the volumes that a pending pod's rules name.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/cluster/ledger.h"
#include "core/cluster/store.h"
#include "core/view/request.h"

namespace cardroom {

// What follows for a whole request.
struct RuleFindings {
  std::optional<Reason> refusal;  // No node will do.
  std::optional<Reason> doubt;    // An object cannot be read, so nobody is evicted.

  void Refuse(Reason reason) {
    if (!refusal) refusal = std::move(reason);
  }
  // `why` is such as "the server may not read namespaces".
  void Doubt(std::string why);
  // Returns whether that is so.
  bool DoubtIfHidden(const RuleStore& rules, std::string_view kind);
  bool DoubtIfUnreadable(std::string_view kind, const auto& object) {
    if (!object.problem.empty())
      Doubt(std::string(kind) + " " + object.name + " is unreadable: " + object.problem);
    return !object.problem.empty();
  }
};

// Sets each member's `rules`, and adds to its `unmodelled` what cannot be checked. A member that no node
// will take gets an entry in the result's `refusals`.
struct RuleLookup {
  std::optional<Reason> doubt;
  std::vector<std::pair<size_t, Reason>> refusals;  // With the member's position.
};
RuleLookup LookUpRules(absl::Span<Member> members, const Store& store, const Ledger& ledger);

}  // namespace cardroom
