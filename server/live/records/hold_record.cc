#include "server/live/records/hold_record.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "adapters/documents/tenant_text.h"
#include "core/base/status.h"
#include "core/plan/validate_plan.h"
#include "server/journal/tenant_reason.h"
#include "server/live/records/record_json.h"

namespace cardroom::server {
namespace {

constexpr size_t kLongestReason = 1000;

Json WriteCost(const Cost& cost) {
  return {{"budgetViolations", cost.budget_violations},
          {"highestPriority", cost.highest_priority.value_or(0)},
          {"share", cost.share},
          {"lostWork", cost.lost_work},
          {"workAtRisk", cost.work_at_risk},
          {"victims", cost.victims},
          {"prioritySum", cost.priority_sum},
          {"lostSeconds", absl::ToInt64Seconds(cost.lost_time)}};
}

Cost ReadCost(const Json& cost) {
  const std::optional<int32_t> highest = cost.at("highestPriority").get<int32_t>();
  return {.budget_violations = cost.at("budgetViolations"),
          .highest_priority = *highest == 0 && cost.at("victims") == 0 ? std::nullopt : highest,
          .lost_work = cost.value("lostWork", int64_t{0}),
          .victims = cost.at("victims"),
          .priority_sum = cost.at("prioritySum"),
          .lost_time = absl::Seconds(cost.at("lostSeconds").get<int64_t>()),
          .share = cost.at("share"),
          .work_at_risk = cost.value("workAtRisk", int64_t{0})};
}

// Those of the UIDs that the cluster still has.
std::vector<PodPtr> ReadPods(const Json& uids, const Store& store) {
  std::vector<PodPtr> pods;
  for (const Json& uid : uids) {
    if (PodPtr pod = store.FindPodByUid(uid.get<std::string>())) pods.push_back(std::move(pod));
  }
  return pods;
}

// The preemptor's owner can read it, so it names neither a gang of another namespace nor the victim's team.
Json WriteVictim(const Victim& victim, const std::string& ns) {
  Json written = {{"uid", victim.pod->uid}, {"group", victim.group}};
  if (!victim.group.empty() && !documents::IsIn(victim.group, ns))
    written.update({{"group", ""}, {"withGroup", true}});
  if (!victim.reclaimed_from.empty()) written["reclaimed"] = true;
  return written;
}

std::string ReadReclaimedTeam(const Json& victim, const Pod& pod, const TeamTree* tree) {
  const int32_t team = tree != nullptr && victim.value("reclaimed", false) ? tree->TeamOf(pod) : kNoTeam;
  return team == kNoTeam ? "" : tree->teams[team].name;
}

std::string ReadGroup(const Json& victim, const Pod& pod) {
  return victim.value("withGroup", false) && !pod.groups.empty() ? pod.groups.front().name
                                                                 : victim.at("group").get<std::string>();
}

// Devices of one request and pool share an entry, since a claim may have 32 and those names are long. The
// rest of a grant follows from the cluster when the hold is restored.
Json WriteGrant(const ClaimGrant& grant) {
  Json runs = Json::array();
  for (const AllocatedDevice& device : grant.devices) {
    if (runs.empty() || runs.back()["request"] != device.request || runs.back()["driver"] != device.driver ||
        runs.back()["pool"] != device.pool) {
      runs.push_back({{"request", device.request}, {"driver", device.driver}, {"pool", device.pool}});
    }
    runs.back()["names"].push_back(device.device);
  }
  return {{"ref", grant.ref}, {"claim", grant.claim}, {"uid", grant.uid}, {"devices", std::move(runs)}};
}

ClaimGrant ReadGrant(const Json& written) {
  ClaimGrant grant{.ref = written.at("ref"), .claim = written.at("claim"), .uid = written.at("uid")};
  for (const Json& run : written.at("devices")) {
    for (const Json& name : run.at("names")) {
      grant.devices.push_back(
          {.request = run.at("request"), .driver = run.at("driver"), .pool = run.at("pool"), .device = name});
    }
  }
  return grant;
}

// One pod's record, read back.
struct Part {
  Reservation reservation;
  Plan plan;  // With this pod's placement and its share of the victims.
  std::string id;
  int64_t members = 0;
  Grounds grounds;
};

// Throws what nlohmann throws.
Part ReadPart(const Json& record, const PodPtr& pod, const State& state) {
  const Store& store = state.store();
  Part part{.id = record.at("plan"), .members = record.at("members"), .grounds = ReadGrounds(record)};
  Plan& plan = part.plan;
  plan.outcome = record.value("evicts", true) ? Outcome::kPreempt : Outcome::kWait;
  plan.reclaims_for = part.grounds.team;
  Reservation& reservation = part.reservation;
  reservation.gang = record.at("gang");
  reservation.created = absl::FromUnixMillis(record.at("created").get<int64_t>());
  reservation.expires = absl::FromUnixMillis(record.at("expires").get<int64_t>());
  Placement placement{.pod = pod, .node = record.at("node"), .whole_gpus = record.at("wholeGpus")};
  for (const Json& card : record.at("cards")) {
    placement.cards.push_back({.card_id = card.at("id"),
                               .card_index = card.at("index"),
                               .position = card.at("container"),
                               .kind = static_cast<ContainerKind>(std::clamp<int>(card.at("kind"), 0, 2)),
                               .memory = card.at("memory"),
                               .cores = card.at("cores"),
                               .family = card.value("family", "")});
    // Its name is enough, since a hold is checked against the node when it is restored.
    if (card.contains("profile")) {
      placement.cards.back().instance = Immutable(
          Instance{.profile = card.at("profile"), .counters = {{card.at("counters").at(0).at("index")}}});
    }
  }
  for (const Json& grant : record.value("claims", Json::array()))
    placement.claims.push_back(ReadGrant(grant));
  placement.awaited = ReadPods(record.at("awaited"), store);
  placement.awaited_elsewhere = ReadPods(record.value("awaitedForQuota", Json::array()), store);
  // A record need not have a cost. Then nothing is proven.
  if (record.contains("cost")) {
    plan.cost = ReadCost(record.at("cost"));
    plan.lower_bound = ReadCost(record.at("lowerBound"));
    plan.proven_optimal = record.at("proven");
    plan.reasons = {
        {"RESTORED", "{}", {documents::Printable(record.at("reason").get<std::string>(), kLongestReason)}}};
  }
  for (const Json& victim : record.at("victims")) {
    if (PodPtr running = store.FindPodByUid(victim.at("uid").get<std::string>())) {
      plan.victims.push_back(
          {.pod = running,
           .group = ReadGroup(victim, *running),
           .reclaimed_from = ReadReclaimedTeam(victim, *running, state.view()->teams.get())});
    }
  }
  plan.placements.push_back(std::move(placement));
  return part;
}

absl::StatusOr<Part> ParsePart(const PodPtr& pod, const State& state) {
  CARDROOM_ASSIGN(record, ParseRecord(pod->pending->stored_hold, pod->uid));
  try {
    return ReadPart(record, pod, state);
  } catch (const Json::exception&) {
    return absl::InvalidArgumentError("it is unreadable");
  }
}

void ReportDropped(State& state, const PodPtr& pod, const absl::Status& why) {
  state.events.push_back({.kind = Event::Kind::kDropped,
                          .pod = pod,
                          .message = absl::StrCat("its stored hold was not taken up: ", why.message())});
}

// A member's record is removed once it is bound. Where room was free, one that was about to be bound has
// none, and the rest keep their room if any is bound.
bool IsWhole(const Part& part, const Store& store) {
  const int64_t recorded = std::ssize(part.plan.placements);
  absl::flat_hash_set<std::string> gangs;
  int64_t present = recorded;
  for (const Placement& placement : part.plan.placements) {
    const Membership* gang = placement.pod->gang();
    if (gang == nullptr || !gangs.insert(gang->key).second) continue;
    present +=
        std::ranges::count_if(store.MembersOf(gang->key), [](const PodPtr& p) { return !p->node.empty(); });
  }
  return present >= part.members || (present > recorded && part.plan.outcome != Outcome::kPreempt);
}

void Restore(WritableState& state, Part part) {
  const auto key = [](const auto& entry) { return entry.pod->Key(); };
  std::ranges::sort(part.plan.placements, {}, key);
  std::ranges::sort(part.plan.victims, {}, key);
  part.reservation.plan = std::make_shared<const Plan>(part.plan);
  const PodPtr pod = part.plan.placements.front().pod;
  const auto runs = [](const Victim& victim) { return !victim.pod->deadline; };
  if (state.mode == PreemptionMode::kNever && std::ranges::any_of(part.plan.victims, runs)) {
    return ReportDropped(state, pod,
                         absl::FailedPreconditionError("the config sets preemption.mode to Never"));
  }
  const absl::StatusOr<ReservationPtr> restored =
      IsWhole(part, state.store()) ? RestoreReservation(part.reservation, state.now, state.cluster())
                                   : absl::FailedPreconditionError("some of its gang's records are missing");
  if (!restored.ok()) {
    for (const Placement& placement : part.plan.placements) {
      if (part.reservation.expires <= state.now || !state.NoteWithdrawnPools(placement)) continue;
      TrackedPod& tracked = state.Track(placement.pod);
      tracked.adopted = tracked.waiting = true;  // As AdoptPending, which passes over a tracked pod.
    }
    return ReportDropped(state, pod, restored.status());
  }
  const Reservation& reservation = **restored;
  state.restored_grounds[reservation.id] = part.grounds;
  for (const Hold& hold : reservation.holds) state.Track(hold.placement.pod).question.by_scheduler = true;
  state.events.push_back({.kind = Event::Kind::kRestored,
                          .pod = pod,
                          .gang = reservation.gang,
                          .message = reservation.plan->reason(),
                          .decision = std::make_shared<const Decision>(AsDecision(reservation)),
                          .reservation = reservation.id});
}

}  // namespace

std::vector<std::string> WriteHoldRecords(const Reservation& reservation, const Grounds& grounds) {
  const size_t members = reservation.holds.size();
  std::map<std::string, std::string> reasons;  // By namespace: linked gangs may have several.

  std::vector<std::string> records;
  for (size_t i = 0; i < members; ++i) {
    const Placement& placement = reservation.holds[i].placement;
    const std::string& ns = placement.pod->ns;
    if (!reasons.contains(ns))
      reasons[ns] = documents::Printable(ReasonForHolder(*reservation.plan, ns), kLongestReason);
    Json record = {{"version", kRecordVersion},
                   {"plan", StoredPlanId(reservation)},
                   {"uid", placement.pod->uid},
                   {"gang", reservation.gang},
                   {"members", members},
                   {"evicts", reservation.plan->outcome == Outcome::kPreempt},
                   {"created", absl::ToUnixMillis(reservation.created)},
                   {"expires", absl::ToUnixMillis(reservation.expires)},
                   {"node", placement.node},
                   {"cards", WriteCards(placement.cards)},
                   {"wholeGpus", placement.whole_gpus},
                   {"cost", WriteCost(reservation.plan->cost)},
                   {"lowerBound", WriteCost(reservation.plan->lower_bound)},
                   {"proven", reservation.plan->proven_optimal},
                   {"grounds", WriteGrounds(grounds)},
                   {"reason", reasons[ns]},
                   {"awaited", Json::array()},
                   {"victims", Json::array()}};
    for (const ClaimGrant& grant : placement.claims) record["claims"].push_back(WriteGrant(grant));
    for (const PodPtr& pod : placement.awaited) record["awaited"].push_back(pod->uid);
    for (const PodPtr& pod : placement.awaited_elsewhere) record["awaitedForQuota"].push_back(pod->uid);
    for (size_t v = i; v < reservation.plan->victims.size(); v += members)
      record["victims"].push_back(WriteVictim(reservation.plan->victims[v], ns));
    records.push_back(Dump(record));
  }
  return records;
}

void RestoreHolds(WritableState& state) {
  std::map<std::pair<absl::Time, std::string>, Part> plans;
  for (const PodPtr& pod : state.store().pending()) {
    state.LetOthersIn();
    if (pod->pending->stored_hold.empty()) continue;
    absl::StatusOr<Part> part = ParsePart(pod, state);
    if (!part.ok()) {
      ReportDropped(state, pod, part.status());
      continue;
    }
    const auto [plan, first] = plans.try_emplace({part->reservation.created, part->id}, *part);
    if (first) continue;
    Plan& whole = plan->second.plan;
    whole.placements.push_back(part->plan.placements.front());
    std::ranges::copy(part->plan.victims, std::back_inserter(whole.victims));
  }
  for (auto& [key, plan] : plans) Restore(state, std::move(plan));
}

}  // namespace cardroom::server
