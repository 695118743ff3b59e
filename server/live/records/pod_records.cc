#include "server/live/records/pod_records.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "server/live/records/record_json.h"

namespace cardroom::server {
namespace {

// The victim's owner can read it, so a preemptor of another namespace has only its UID.
Json WritePreemptor(const Reservation& reservation, const Claim& claim) {
  const Pod& pod = *claim.preemptor;
  const bool own = pod.ns == claim.victim.pod->ns;
  return {{"namespace", own ? pod.ns : ""},
          {"name", own ? pod.name : ""},
          {"uid", pod.uid},
          {"priority", own ? reservation.priority : 0},
          {"gang", own ? reservation.gang : ""}};
}

}  // namespace

std::string WriteVictimRecord(const Reservation& reservation, const Claim& claim, const Grounds& grounds) {
  const Victim& victim = claim.victim;
  const std::vector<Victim>& all = reservation.plan->victims;
  const auto own =
      std::ranges::find(all, victim.pod->uid, [](const Victim& other) { return other.pod->uid; });
  if (victim.group.empty() || own == all.end()) return "";
  auto next = std::ranges::find(own + 1, all.end(), victim.group, &Victim::group);
  if (next == all.end()) next = std::ranges::find(all, victim.group, &Victim::group);
  if (next == own) return "";

  Json record = {{"version", kRecordVersion},
                 {"uid", victim.pod->uid},
                 {"plan", StoredPlanId(reservation)},
                 {"created", absl::ToUnixMillis(reservation.created)},
                 {"group", victim.group},
                 {"next", next->pod->uid},
                 {"priority", victim.priority},
                 {"cards", victim.cards},
                 {"share", victim.share},
                 {"minutesAtRisk", victim.minutes_at_risk},
                 {"budget", victim.budget},
                 {"grounds", WriteGrounds(grounds)},
                 {"preemptor", WritePreemptor(reservation, claim)}};
  if (victim.reclaimed_from.empty()) {
    record["grounds"].erase("team");
  } else {
    record["reclaimedFrom"] = victim.reclaimed_from;
  }
  return Dump(record);
}

std::optional<VictimRecord> ReadVictimRecord(const std::string& text, const PodPtr& pod) {
  const absl::StatusOr<Json> record = ParseRecord(text, pod->uid);
  if (!record.ok()) return std::nullopt;
  try {
    const Json& preemptor = record->at("preemptor");
    const Victim victim{.pod = pod,
                        .priority = record->at("priority"),
                        .share = record->value("share", int64_t{0}),
                        .cards = record->at("cards"),
                        .group = record->at("group"),
                        .budget = record->value("budget", ""),
                        .minutes_at_risk = record->value("minutesAtRisk", int64_t{0}),
                        .reclaimed_from = record->value("reclaimedFrom", "")};
    const Pod named{
        .ns = preemptor.at("namespace"), .name = preemptor.at("name"), .uid = preemptor.at("uid")};
    return VictimRecord{.ring = record->at("plan").get<std::string>() + " " + victim.group,
                        .next = record->at("next"),
                        .created = absl::FromUnixMillis(record->at("created").get<int64_t>()),
                        .eviction = {.kind = Event::Kind::kEvicted,
                                     .pod = std::make_shared<const Pod>(named),
                                     .gang = preemptor.at("gang"),
                                     .message = absl::StrCat(pod->Key(), " on ", pod->node,
                                                             ", after the rest of ", victim.group),
                                     .victim = victim,
                                     .node = pod->node,
                                     .priority = preemptor.at("priority"),
                                     .grounds = ReadGrounds(*record)}};
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

GpuUse AllocationOf(const Placement& placement, int64_t whole_gpus) {
  GpuUse use{.cards = placement.cards, .whole_gpus = whole_gpus, .counted = placement.counted()};
  if (!placement.cards.empty()) use.recorded_by = placement.dialect;
  if (placement.whole_gpus > 0) use.cards.push_back({.memory_percent = 100, .cores = 100});
  return use;
}

std::string WriteAllocationRecord(const std::string& uid, const std::string& node, const GpuUse& use) {
  Json record = {{"version", kRecordVersion},
                 {"uid", uid},
                 {"node", node},
                 {"dialect", use.recorded_by->name},
                 {"cards", WriteCards(use.cards)}};
  if (use.init_ended) record["initEnded"] = true;
  return Dump(record);
}

std::map<std::string, std::string> WriteApprovalRecords(const State& state) {
  std::map<std::string, Json> plans;
  const auto add = [&](const std::string& uid, const std::string& id, Json verdict,
                       std::optional<absl::Time> priced_at) {
    if (priced_at) verdict["pricedAt"] = absl::ToUnixSeconds(*priced_at);
    plans[uid][id] = std::move(verdict);
  };
  for (const auto& [id, approval] : state.approvals)
    add(approval.uid, id, {{"approved", true}}, approval.priced_at);
  for (const auto& [id, rejection] : state.rejections)
    add(rejection.pod->uid, id, {{"approved", false}, {"reason", rejection.reason}}, rejection.priced_at);
  std::map<std::string, std::string> records;
  for (const auto& [uid, of_pod] : plans) {
    records[uid] = Dump({{"version", kRecordVersion}, {"uid", uid}, {"plans", of_pod}});
  }
  return records;
}

bool Approves(const std::string& text, const std::string& uid, const std::string& plan_id) {
  const absl::StatusOr<Json> record = ParseRecord(text, uid);
  const Json::json_pointer verdict = Json::json_pointer("/plans") / plan_id / "approved";
  return record.ok() && record->contains(verdict) && record->at(verdict) == true;
}

void RestoreApprovals(const std::string& text, const PodPtr& pod, State& state) {
  const absl::StatusOr<Json> record = ParseRecord(text, pod->uid);
  if (!record.ok() || !record->contains("plans") || !record->at("plans").is_object()) return;
  state.Track(pod);  // They last as long as their pod is remembered.
  for (const auto& [id, verdict] : record->at("plans").items()) {
    if (!verdict.contains("approved")) continue;
    std::optional<absl::Time> priced_at;
    if (verdict.contains("pricedAt") && verdict["pricedAt"].is_number_integer())
      priced_at = std::min(absl::FromUnixSeconds(verdict["pricedAt"].get<int64_t>()), state.now);
    if (verdict["approved"] == true) {
      state.approvals[id] = {pod->uid, priced_at};
    } else if (verdict.contains("reason") && verdict["reason"].is_string()) {
      state.rejections[id] = {pod, documents::Printable(verdict["reason"].get<std::string>(), 1000),
                              priced_at};
    }
  }
}

}  // namespace cardroom::server
