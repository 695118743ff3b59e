#include "clients/ctl/decision_text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "clients/ctl/card_parts.h"
#include "clients/ctl/report/claims.h"
#include "core/base/text.h"

namespace cardroom::ctl {
namespace {

constexpr int kLabelWidth = 8;
constexpr size_t kBriefNames = 4;

void AddVictims(Table& table, const v1::Decision& decision, const DetailOptions& options) {
  const int shown = static_cast<int>(std::min<size_t>(decision.victims_size(), options.limit));
  int name_width = 0;
  bool one_node = decision.placements_size() == 1;
  for (int i = 0; i < shown; ++i) {
    name_width = std::max(name_width, Text(decision.victims(i).pod().name()).width());
    one_node = one_node && decision.victims(i).node() == decision.placements(0).node();
  }
  for (int i = 0; i < shown; ++i) {
    const v1::Victim& victim = decision.victims(i);
    Text line(victim.pod().name(), Tone::kWarning);
    line += Spaces(name_width - line.width() + 2) + VictimFacts(victim, options.now, !one_node);
    AddDetail(table, i == 0 ? "evict" : "", line);
  }
  if (shown < decision.victims_size()) {
    AddDetail(table, "", absl::StrCat("and ", decision.victims_size() - shown, " more; --all lists them"));
  }
}

// The terminating pods that the plan waits for, beside its victims.
std::vector<std::string> Awaited(const v1::Decision& decision) {
  std::set<std::string> names;
  for (const v1::Placement& placement : decision.placements()) {
    for (const v1::PodRef& pod : placement.awaited_pods()) names.insert(pod.name());
  }
  for (const v1::Victim& victim : decision.victims()) names.erase(victim.pod().name());
  return {names.begin(), names.end()};
}

void AddPlacements(Table& table, const v1::Decision& decision, const DetailOptions& options) {
  const size_t limit = options.limit;
  size_t count = 0;
  for (const v1::Placement& placement : decision.placements()) {
    if (count == limit)
      return AddDetail(table, "", absl::StrCat("and ", decision.placements_size() - limit, " more"));
    const std::string cards = CardsText(placement, options.names);
    AddDetail(table, count++ == 0 ? "place" : "",
              placement.pod().name() + " on " + placement.node() + (cards.empty() ? "" : ": " + cards));
    for (const v1::ClaimAllocation& claim : placement.claims())
      AddDetail(table, "", {report::ClaimInFull(claim), Tone::kFaint});
  }
}

// Says the most that a perfect search could save, on the first criterion where it could save any.
std::string BoundText(const v1::Cost& cost, const v1::Cost& bound) {
  if (bound.budget_violation_count() < cost.budget_violation_count())
    return absl::StrCat("every plan has at least ", bound.budget_violation_count(),
                        " beyond a disruption budget");
  if (bound.highest_priority() != cost.highest_priority())
    return "a plan with victims of lower priority may exist";
  if (cost.lost_work() == 0) return "a plan with fewer victims may exist";
  if (bound.lost_work() == 0) return "a plan that loses less work may exist";
  const double saved = 1 - static_cast<double>(bound.lost_work()) / static_cast<double>(cost.lost_work());
  return absl::StrFormat("a cheaper plan would lose at most %.1f%% less work",
                         std::ceil(1000 * std::max(saved, 0.0)) / 10);
}

std::vector<Detail> CostDetails(const v1::Decision& decision) {
  if (decision.victims().empty()) {
    if (decision.proven_optimal() || decision.outcome() != v1::OUTCOME_UNSCHEDULABLE) return {};
    return {{"note", {"not proven: the search gave up, so a plan may exist", Tone::kWarning}}};
  }
  const Text cost = CostText(decision.cost()) + "; ";
  if (decision.proven_optimal()) return {{"cost", cost + Text("proven cheapest", Tone::kGood)}};
  const Text unproven = cost + Text("not proven cheapest", Tone::kWarning);
  if (decision.step_count() == 0 && decision.lower_bound().victim_count() == 0) return {{"cost", unproven}};
  const bool kept = std::ranges::count(decision.reasons(), "KEPT", &v1::Reason::code) > 0;
  return {{"cost", unproven + (kept ? "" : ": the search reached its limit")},
          {"bound", BoundText(decision.cost(), decision.lower_bound())}};
}

std::string InstanceText(const v1::MigInstance& instance) {
  return instance.profile() + (instance.slice_count() == 1 ? " on slice " : " on slices ") +
         SliceRange(instance);
}

std::string ShareInFull(const v1::CardShare& share) {
  const std::string card = absl::StrCat("#", share.card_index(), " ", share.card_id(),
                                        share.has_instance() ? " " + InstanceText(share.instance()) : "");
  // A slot of a card that states no memory comes as 1 MiB, which means nothing.
  if (share.memory_bytes() == 1 << 20 && share.cores_percent() == 0) return card;
  return absl::StrCat(card, " (", share.memory_bytes() >> 20, " MiB, ", share.cores_percent(), "% cores)");
}

// Each card once, or each of its instances.
std::vector<std::string> SharesInShort(const v1::Placement& placement) {
  std::map<std::pair<int, int>, const v1::CardShare*> shares;
  for (const v1::CardShare& share : placement.shares())
    shares[{share.card_index(), share.instance().first_slice()}] = &share;
  std::vector<std::string> names;
  for (const auto& [place, share] : shares) {
    const bool with_id = shares.size() <= 2 && !share->card_id().empty();
    names.push_back(absl::StrCat("#", share->card_index(), with_id ? " " + ShortCardId(share->card_id()) : "",
                                 share->has_instance() ? " " + InstanceText(share->instance()) : ""));
  }
  return names;
}

}  // namespace

absl::Time ToTime(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

std::string EnumWord(const google::protobuf::EnumDescriptor& type, int value) {
  const google::protobuf::EnumValueDescriptor* known = type.FindValueByNumber(value);
  if (known == nullptr) return absl::StrCat(value);
  // Every enum starts with PREFIX_UNSPECIFIED.
  return known->name().substr(type.value(0)->name().rfind('_') + 1);
}

const v1::Placement& PlacementOf(const v1::Decision& decision, const v1::PodRef& pod) {
  for (const v1::Placement& placement : decision.placements()) {
    if (placement.pod().uid() == pod.uid()) return placement;
  }
  return v1::Placement::default_instance();
}

int32_t PriorityOf(const v1::PlanBacklogResponse& entry, int index) {
  return index < entry.priorities_size() ? entry.priorities(index) : entry.priority();
}

Text OutcomeText(v1::Outcome outcome) {
  const Tone tone = outcome == v1::OUTCOME_PLACE     ? Tone::kGood
                    : outcome == v1::OUTCOME_WAIT    ? Tone::kAccent
                    : outcome == v1::OUTCOME_PREEMPT ? Tone::kWarning
                                                     : Tone::kBad;
  return {EnumWord(*v1::Outcome_descriptor(), outcome), tone};
}

std::string ShortCardId(const std::string& id) {
  constexpr size_t kUuidLength = 36;
  constexpr size_t kFirstGroup = 8;
  if (id.size() < kUuidLength) return id;
  const size_t end = id.size() - kUuidLength + kFirstGroup;
  const bool uuid = id[end] == '-' && id[end + 5] == '-' && id[end + 10] == '-' && id[end + 15] == '-';
  return uuid ? id.substr(0, end) : id;
}

std::string SliceRange(const v1::MigInstance& instance) {
  const int first = instance.first_slice();
  return instance.slice_count() == 1 ? absl::StrCat(first)
                                     : absl::StrCat(first, "-", first + instance.slice_count() - 1);
}

std::string CardsText(const v1::Placement& placement, const PartNames* names, bool wide) {
  std::vector<std::string> parts;
  if (wide) {
    std::ranges::transform(placement.shares(), std::back_inserter(parts), ShareInFull);
  } else {
    parts = SharesInShort(placement);
  }
  const std::map<std::string, int64_t> counts(placement.device_counts().begin(),
                                              placement.device_counts().end());
  if (const int64_t gpus = placement.whole_gpu_count(); gpus > 0) {
    if (const std::string name(names == nullptr ? "" : names->On(placement.node())); name.empty()) {
      parts.push_back(Counted(gpus, "whole GPU"));
    } else {
      parts.push_back(absl::StrCat(gpus, " x ", name, gpus == 1 ? " (part of a card)" : " (parts of cards)"));
    }
  }
  for (const auto& [resource, count] : counts) parts.push_back(absl::StrCat(count, " x ", resource));
  if (wide) {
    std::ranges::transform(placement.claims(), std::back_inserter(parts), report::ClaimInFull);
  } else {
    std::ranges::move(report::ClaimsInShort(placement), std::back_inserter(parts));
  }
  return Listing(parts);
}

std::string CostText(const v1::Cost& cost) {
  std::string text = absl::StrCat(
      Counted(cost.victim_count(), "victim"), ", ", Cards(cost.gpu_share_millis()), ", ",
      FormatGpuHours(cost.gpu_hours_at_risk()), " at risk, highest priority ", cost.highest_priority());
  if (cost.budget_violation_count() > 0) {
    absl::StrAppend(&text, ", ", cost.budget_violation_count(), " beyond a disruption budget");
  }
  return text;
}

std::string Brief(const v1::Decision& decision) {
  std::vector<std::string> victims;
  std::set<std::string> nodes;
  for (const v1::Victim& victim : decision.victims()) {
    victims.push_back(victim.pod().name());
    nodes.insert(victim.node());
  }
  if (victims.empty()) return "evicting nobody";
  return "evicting " + Listing(victims, kBriefNames) + " on " +
         (nodes.size() == 1 ? *nodes.begin() : Counted(static_cast<int64_t>(nodes.size()), "node"));
}

std::vector<std::string> Remarks(const v1::Decision& decision) {
  constexpr std::array kSaidByFields = {"GANG",   "FITS_NOW",   "WAITS",          "EVICTS",        "AT_RISK",
                                        "PROVEN", "NOT_PROVEN", "EXCEEDS_BUDGET", "NEEDS_APPROVAL"};
  std::vector<std::string> remarks;
  for (const v1::Reason& reason : decision.reasons()) {
    if (!decision.placements().empty() && std::ranges::count(kSaidByFields, reason.code()) == 0)
      remarks.push_back(reason.text());
  }
  return remarks;
}

Text VictimFacts(const v1::Victim& victim, absl::Time now, bool with_node) {
  Text line = absl::StrCat("priority ", victim.priority(), ", ");
  line += victim.gpu_share_millis() == 0 ? "no GPU" : Cards(victim.gpu_share_millis());
  if (with_node) line += ", on " + victim.node();
  if (victim.has_start_time() && ToTime(victim.start_time()) <= now) {
    line += ", running for " + Age(now - ToTime(victim.start_time()));
  }
  if (victim.gpu_share_millis() > 0) line += ", " + FormatGpuHours(victim.gpu_hours_at_risk()) + " at risk";
  if (!victim.reclaimed_from().empty()) line += ", borrowed by team " + victim.reclaimed_from();
  if (!victim.group().empty()) line += ", goes with " + victim.group();
  if (!victim.exceeded_budget().empty()) {
    line += ", " + Text("beyond budget " + victim.exceeded_budget(), Tone::kBad);
  }
  return line;
}

std::vector<Detail> CostAndNotes(const v1::Decision& decision, absl::Time now) {
  std::vector<Detail> details = CostDetails(decision);
  for (const std::string& remark : Remarks(decision)) details.push_back({"note", remark});
  if (decision.needs_approval())
    details.push_back({"note", "a policy wants a person to approve these victims"});
  if (decision.has_retry_time())
    details.push_back({"note", "it may evict in " + Age(ToTime(decision.retry_time()) - now)});
  return details;
}

void AddDetail(Table& table, std::string_view label, const Text& text) {
  table.Note(text,
             Spaces(2) + Text(label, Tone::kFaint) + Spaces(kLabelWidth - static_cast<int>(label.size())));
}

void AddDetails(Table& table, const v1::Decision& decision, const DetailOptions& options) {
  if (options.placements) AddPlacements(table, decision, options);
  AddVictims(table, decision, options);
  if (const std::vector<std::string> awaited = Awaited(decision); !awaited.empty()) {
    AddDetail(table, "await", Listing(awaited, options.limit));
  }
  if (decision.placements().empty() && !decision.reason().empty()) AddDetail(table, "why", decision.reason());
  for (const Detail& detail : CostAndNotes(decision, options.now))
    AddDetail(table, detail.label, detail.text);
}

void AddAlternative(Table& table, const v1::Decision& decision, const DetailOptions& options) {
  AddPlacements(table, decision, options);
  AddVictims(table, decision, options);
  AddDetail(table, "cost", CostText(decision.cost()));
}

}  // namespace cardroom::ctl
