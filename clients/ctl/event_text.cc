#include "clients/ctl/event_text.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "clients/ctl/decision_text.h"

namespace cardroom::ctl {
namespace {

using WatchEvent = v1::WatchDecisionsResponse;

constexpr int kHeadWidth = 11;
constexpr size_t kNamesInEvent = 4;

struct Statement {
  std::string head;
  Tone tone = Tone::kAccent;
  std::string text;
};

// The pod or the gang that needs room.
std::string Subject(const WatchEvent& event) {
  if (!event.gang().empty()) return "gang " + event.gang();
  return event.pod().name().empty() ? "the pod with the UID " + event.pod().uid() : event.pod().name();
}

// " (1 x amd.com/gpu)" for one pod that gets MIG instances, counted devices or those of claims, and otherwise
// nothing.
std::string Devices(const v1::Decision& decision) {
  if (decision.placements_size() != 1) return "";
  const v1::Placement& placement = decision.placements(0);
  if (placement.device_counts().empty() && placement.claims().empty() &&
      std::ranges::none_of(placement.shares(), &v1::CardShare::has_instance))
    return "";
  return " (" + CardsText(placement, /*names=*/nullptr) + ")";
}

// " on n1", " on 3 nodes", or nothing.
std::string OnNodes(const WatchEvent& event) {
  std::set<std::string> nodes;
  for (const v1::Placement& placement : event.decision().placements()) nodes.insert(placement.node());
  if (nodes.empty() && !event.node().empty()) nodes.insert(event.node());
  if (nodes.empty()) return "";
  return " on " + (nodes.size() == 1 ? *nodes.begin() : Counted(std::ssize(nodes), "node")) +
         Devices(event.decision());
}

std::string VictimNames(const v1::Decision& decision) {
  std::vector<std::string> names;
  for (const v1::Victim& victim : decision.victims()) names.push_back(victim.pod().name());
  return Listing(names, kNamesInEvent);
}

std::string AwaitedNames(const v1::Decision& decision) {
  std::set<std::string> names;
  for (const v1::Placement& placement : decision.placements()) {
    for (const v1::PodRef& pod : placement.awaited_pods()) names.insert(pod.name());
  }
  return Listing({names.begin(), names.end()}, kNamesInEvent);
}

std::string WorkLost(double gpu_hours) { return FormatGpuHours(gpu_hours) + " of work"; }

// "evicting a/b, a/c, which loses 2 GPU-hours of work (the cheapest way)".
std::string Evicting(const v1::Decision& decision) {
  std::set<std::string> budgets;
  for (const v1::Victim& victim : decision.victims()) {
    if (!victim.exceeded_budget().empty()) budgets.insert(victim.exceeded_budget());
  }
  return absl::StrCat(
      "evicting ", VictimNames(decision), ", which loses ", WorkLost(decision.cost().gpu_hours_at_risk()),
      budgets.empty() ? "" : " and exceeds the disruption budget ",
      Listing({budgets.begin(), budgets.end()}, kNamesInEvent),
      decision.proven_optimal() ? " (the cheapest way)" : " (the cheapest way that was found)");
}

// How the plan gets its room: " on n1 by evicting ...".
std::string Means(const WatchEvent& event) {
  const v1::Decision& decision = event.decision();
  if (!decision.victims().empty()) return OnNodes(event) + " by " + Evicting(decision);
  const std::string awaited = AwaitedNames(decision);
  return OnNodes(event) + (awaited.empty() ? "" : " by waiting for " + awaited + " to exit");
}

std::string Caveats(const v1::Decision& decision) {
  std::string text;
  for (const std::string& remark : Remarks(decision)) absl::StrAppend(&text, " Note: ", remark, ".");
  return text;
}

Statement OfReserved(const WatchEvent& event) {
  const v1::Decision& decision = event.decision();
  const std::string rest = decision.outcome() == v1::OUTCOME_PLACE
                               ? " fits" + OnNodes(event) + ". The room is kept for it until it is scheduled."
                               : " gets room" + Means(event) + ". It is scheduled once the room is free.";
  return {"planned", Tone::kAccent, Subject(event) + rest + Caveats(decision)};
}

Statement OfRefused(const WatchEvent& event) {
  const std::string who = Subject(event);
  if (std::ranges::count(event.decision().reasons(), "DELETED", &v1::Reason::code) > 0)
    return {"cancelled", Tone::kAccent, who + " is being deleted, so nothing is planned for it any more."};
  const bool invalid = event.decision().outcome() == v1::OUTCOME_INVALID;
  return {"pending", Tone::kAccent,
          absl::StrCat(
              event.message().starts_with(who + " ") ? "" : who + " cannot be scheduled: ", event.message(),
              ". ", invalid ? "Its owner must correct it." : "It is tried again as the cluster changes.")};
}

Statement OfDropped(const WatchEvent& event) {
  const std::string who = Subject(event);
  if (event.message() == "room has come free sooner")
    return {"room free", Tone::kGood, "there is enough room for " + who + " now, so it waits no longer."};
  return {"cancelled", Tone::kWarning,
          absl::StrCat("room is no longer kept for ", who, OnNodes(event), ": ", event.message(),
                       ". If it is still pending, it is planned again.")};
}

Statement OfProposed(const WatchEvent& event) {
  const std::string next =
      event.message().starts_with("dry run")
          ? "Nothing is done, because the server is in a dry run."
          : "Nobody is evicted until someone runs `cardroomctl approve " + event.plan_id() + "`.";
  return {
      "proposed", Tone::kWarning,
      absl::StrCat(Subject(event), " could get room", Means(event), ". ", next, Caveats(event.decision()))};
}

std::string Reclaimed(const WatchEvent& event) {
  if (event.reclaims_for().empty()) return "";
  return absl::StrCat(". Its share was reclaimed for team ", event.reclaims_for(), " from team ",
                      event.victim().reclaimed_from());
}

Statement OfEvicted(const WatchEvent& event) {
  const v1::Victim& victim = event.victim();
  return {
      "evicted", Tone::kWarning,
      absl::StrCat(victim.pod().name(), " (priority ", victim.priority(), ") was evicted from ",
                   victim.node(), event.message().ends_with("by the scheduler") ? " by the scheduler" : "",
                   victim.group().empty() ? "" : ", with the rest of " + victim.group() + ",",
                   " to make room for ", Subject(event), Reclaimed(event),
                   ". It is shutting down, and loses ", WorkLost(victim.gpu_hours_at_risk()), ".")};
}

// The message says what failed, and why.
Statement OfFailed(const WatchEvent& event) {
  const std::string next = event.has_victim() ? "The server tries again, or looks for another way."
                           : event.message().starts_with("cannot ")
                               ? "Its scheduler tries again."
                               : "No GPU pod is sent to that node until then.";
  return {"failed", Tone::kBad,
          absl::StrCat(event.has_victim() ? "making room for " : "starting ", Subject(event),
                       " failed: ", event.message(), ". ", next)};
}

Statement StatementOf(const WatchEvent& event) {
  const std::string who = Subject(event);
  switch (event.kind()) {
    case v1::EVENT_KIND_RESERVED:
      return OfReserved(event);
    case v1::EVENT_KIND_REFUSED:
      return OfRefused(event);
    case v1::EVENT_KIND_PROPOSED:
      return OfProposed(event);
    case v1::EVENT_KIND_APPROVED:
      return {"approved", Tone::kGood,
              absl::StrCat("plan ", event.plan_id(), " was approved, so ", VictimNames(event.decision()),
                           " will be evicted for ", who, ".")};
    case v1::EVENT_KIND_REJECTED:
      return {"rejected", Tone::kWarning,
              absl::StrCat(event.message(), ". It will not evict ", VictimNames(event.decision()), ", and ",
                           who, " stays pending.")};
    case v1::EVENT_KIND_EVICTED:
      return OfEvicted(event);
    case v1::EVENT_KIND_READY:
      return {"room free", Tone::kGood,
              absl::StrCat("the room for ", who, OnNodes(event), " is free now. It is scheduled next.")};
    case v1::EVENT_KIND_BOUND:
      return {"scheduled", Tone::kGood,
              absl::StrCat(who, " is scheduled", OnNodes(event), ", and can start.")};
    case v1::EVENT_KIND_DROPPED:
      return OfDropped(event);
    case v1::EVENT_KIND_FAILED:
      return OfFailed(event);
    case v1::EVENT_KIND_RESTORED:
      return {"resumed", Tone::kAccent,
              absl::StrCat("this server carries on an earlier server's plan, in which ", who, " gets room",
                           Means(event), ".")};
    default:
      return {absl::AsciiStrToLower(EnumWord(*v1::EventKind_descriptor(), event.kind())), Tone::kAccent,
              who + ": " + event.message()};
  }
}

}  // namespace

Text EventLine(const v1::WatchDecisionsResponse& event) {
  const Statement statement = StatementOf(event);
  const Text head(statement.head, statement.tone);
  const Text time(absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", ToTime(event.time()), absl::UTCTimeZone()),
                  Tone::kFaint);
  return time + "  " + head + Spaces(kHeadWidth - head.width()) + statement.text;
}

}  // namespace cardroom::ctl
