#include "core/what_if/affected.h"

#include <algorithm>

namespace cardroom {

std::vector<BacklogEntry> FindAffected(Cluster& unchanged, absl::Time now, std::vector<BacklogEntry> after,
                                       std::function<void(Request&)> restrict) {
  if (after.empty()) return after;
  absl::flat_hash_map<std::string, BacklogEntry*> unanswered;
  for (BacklogEntry& entry : after) unanswered[entry.pod->uid] = &entry;
  absl::flat_hash_set<std::string> leave_anyway;
  const auto note = [&](const BacklogEntry& before) {
    for (const Victim& victim : before.decision->victims) leave_anyway.insert(victim.pod->uid);
    if (const auto found = unanswered.extract(before.pod->uid))
      found.mapped()->outcome_before = before.decision->outcome;
    return !unanswered.empty();
  };
  PlanBacklog(unchanged, now, note, {.restrict = std::move(restrict)});
  std::erase_if(after, [&](const BacklogEntry& entry) {
    const auto anyway = [&](const Victim& victim) { return leave_anyway.contains(victim.pod->uid); };
    return !entry.outcome_before || (entry.outcome_before == entry.decision->outcome &&
                                     std::ranges::all_of(entry.decision->victims, anyway));
  });
  return after;
}

}  // namespace cardroom
