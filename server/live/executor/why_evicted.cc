#include "server/live/executor/why_evicted.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "adapters/documents/tenant_text.h"
#include "core/base/text.h"
#include "core/plan/reasons.h"

namespace cardroom::server {
namespace {

// The victims that one message is about.
struct Losses {
  explicit Losses(std::span<const Event> evictions) {
    for (const Event& eviction : evictions) {
      if (!eviction.victim) continue;
      const Victim& victim = *eviction.victim;
      ns = victim.pod->ns;
      names.insert(victim.pod->name);
      nodes.insert(victim.pod->node);
      priorities.insert(victim.priority);
      gpu_hours += victim.gpu_hours_at_risk();
      reclaimed = reclaimed && eviction.is_reclaim();
      with_group = with_group || !victim.group.empty();
      if (documents::IsIn(victim.group, ns)) groups.insert(victim.group);
      if (!victim.budget.empty()) budgets.insert(victim.budget);
    }
  }

  bool several() const { return names.size() > 1; }

  std::string ns;
  std::set<std::string> names;
  std::set<std::string> nodes;
  std::set<int32_t> priorities;
  double gpu_hours = 0;
  bool reclaimed = true;  // All of them are.
  bool with_group = false;
  std::set<std::string> groups;  // Not a gang of another namespace that theirs is linked to.
  std::set<std::string> budgets;
};

// It begins as kube-scheduler's event does.
std::string ForWhom(const Event& eviction, const Losses& losses) {
  const Pod& preemptor = *eviction.pod;
  const bool own = preemptor.ns == losses.ns;
  std::string text = absl::StrCat(
      "by pod ", own ? absl::StrCat(preemptor.Key(), " (", preemptor.uid, ")") : preemptor.uid, " on ",
      losses.nodes.size() == 1 ? "node " + *losses.nodes.begin() : Counted(std::ssize(losses.nodes), "node"),
      ", to make room for ");
  const bool gang = own && documents::IsIn(eviction.gang, losses.ns);
  absl::StrAppend(&text, gang ? "its gang " + eviction.gang : own ? "it" : "work in another namespace");
  if (eviction.grounds.choice == Choice::kReclaimed)
    return text + ", whose queue is reclaiming its share regardless of priority.";
  if (losses.reclaimed) {
    return absl::StrCat(text, ". The room was reclaimed for team ", eviction.grounds.team,
                        ", which is within its guarantee, from a team that had borrowed beyond its own.");
  }
  const bool outranks = !preemptor.name.empty() && eviction.priority > *losses.priorities.rbegin();
  return text + (!outranks      ? "."
                 : own && !gang ? " at a higher priority."
                                : ", which has a higher priority.");
}

std::string HowChosen(Choice choice, const Settings& settings) {
  const std::string order = absl::StrCat(" (by disruption budgets, then priority, then ",
                                         settings.fewest_victims_first ? "number of pods)" : "work lost)");
  switch (choice) {
    case Choice::kProven:
      return "part of the proven cheapest way to do so" + order;
    case Choice::kPrompt:
      return "part of the proven cheapest way that awaits no pod that is slow to exit" + order;
    case Choice::kUnproven:
      return "part of the cheapest way that was found" + order + ", although a cheaper one may exist";
    case Choice::kKept:
      return "part of the cheapest way that was found when the plan was proposed" + order;
    case Choice::kReclaimed:
      return "part of the cheapest way that was found with the pods that Volcano offered" + order;
    case Choice::kInherited:
      return "chosen for an earlier plan, whose room that pod took over";
    case Choice::kUnknown:
      break;
  }
  return "chosen for a plan that had already begun";
}

std::string WhyThese(const Grounds& grounds, const Losses& losses, const Settings& settings) {
  std::string text = absl::StrCat(" With priority ", losses.priorities.size() > 1 ? "up to " : "",
                                  *losses.priorities.rbegin(), " and ", FormatGpuHours(losses.gpu_hours),
                                  " at risk, ", losses.several() ? "these pods were " : "this pod was ",
                                  HowChosen(grounds.choice, settings), ".");
  if (losses.with_group) {
    absl::StrAppend(&text, " All of ", losses.groups.empty() ? "a linked gang" : SomeOf(losses.groups),
                    " must go together.");
  }
  if (!losses.budgets.empty()) {
    absl::StrAppend(&text, " This exceeds the disruption budget ", SomeOf(losses.budgets),
                    !grounds.over_budget                ? "."
                    : grounds.choice == Choice::kProven ? ", but every way would have exceeded a budget."
                                                        : ", but no way was found that keeps every budget.");
  }
  return text + (grounds.approved ? " An operator approved the plan." : "");
}

}  // namespace

std::string WhyEvicted(const Event& eviction, const Settings& settings) {
  const Losses losses({&eviction, 1});
  return "Preempted " + ForWhom(eviction, losses) + WhyThese(eviction.grounds, losses, settings);
}

std::string WhyPodsEvicted(std::span<const Event> evictions, const Settings& settings) {
  const Losses losses(evictions);
  return absl::StrCat(losses.several() ? "Pods " : "Pod ", SomeOf(losses.names),
                      losses.several() ? " were" : " was", " preempted ", ForWhom(evictions.front(), losses),
                      WhyThese(evictions.front().grounds, losses, settings));
}

}  // namespace cardroom::server
