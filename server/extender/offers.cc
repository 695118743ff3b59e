#include "server/extender/offers.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/plan/planner.h"
#include "server/engine/reserve.h"
#include "server/engine/restrictions.h"
#include "server/extender/coscheduling.h"
#include "server/extender/elastic_quota.h"

namespace cardroom::server {
namespace {

// The offer of all nodes follows that of the nominated node within this time.
constexpr absl::Duration kAllNodesFollowWithin = absl::Seconds(1);

// Returns whether the offer is the nominated node alone, which a scheduler tries before all others.
bool NoteOffer(Engine& engine, const PodPtr& pod, const Offer& offer) {
  const bool filter = offer.phase == Offer::Phase::kFilter;
  {
    const StateLock state(engine.guarded());
    TrackedPod& tracked = state->Track(pod);
    tracked.in_preempt = !filter;
    if (engine.watched() != nullptr)
      NoteQuotaDoubt(*pod, offer, *state, engine.config().decline_grace, tracked);
    if (filter) std::erase_if(tracked.ruled_out, [&](const auto& entry) { return offer.Lists(entry.first); });
    // Where no other node passes, the offer of all nodes looks the same, so the second in a row is that.
    const bool nominated_only = filter && offer.nodes->size() == 1 && offer.Lists(offer.nominated_node) &&
                                state->now - tracked.nominated_only_at > kAllNodesFollowWithin;
    tracked.nominated_only_at = nominated_only ? state->now : absl::InfinitePast();
    if (nominated_only) return true;
    if (filter) tracked.rack_unplanned = SkipsRackPlanning(state->store(), *pod, offer);
    if (!NeedsOffers(*state, pod)) {
      tracked.offers = {};
      return false;
    }
    if (!filter) {
      tracked.offers.AddPreempt(WithinQuota(offer, *pod, state->store()), state->now);
      return false;
    }
  }
  auto sorted = std::make_shared<std::vector<std::string>>(*offer.nodes);
  std::ranges::sort(*sorted);
  sorted->erase(std::unique(sorted->begin(), sorted->end()), sorted->end());
  const StateLock state(engine.guarded());
  if (!SameNodes(state->last_offer, sorted)) state->last_offer = std::move(sorted);
  state->Track(pod).offers.AddFilter(state->last_offer, state->store().nodes.size(), state->now);
  return false;
}

// A scheduler tries a pod's nominated node first. So if it knows of the nomination and does not offer the
// node, it has declined it. It may not have seen the victims go yet, which is why once is not enough.
void DropIfDeclined(Engine& engine, const PodPtr& pod, const Offer& offer) {
  const ReservationPtr reservation = engine.guarded().FindReservation(pod->uid);
  if (!reservation || !reservation->ready()) return;
  const std::string& node = reservation->Find(pod->uid)->placement.node;
  if (offer.nominated_node != node || (offer.phase == Offer::Phase::kFilter && offer.Lists(node))) return;
  const ChangeLock state(engine.guarded());
  TrackedPod& tracked = state->Track(pod);
  // A member of a gang may have to start after the others that its affinity or its spread counts on.
  const Cluster::RuleStanding standing = state->cluster().RuleStandingOf(*reservation, pod->uid);
  if (standing == Cluster::RuleStanding::kAwaitsOthers) {
    tracked.declined = 0;
    return;
  }
  if (std::exchange(tracked.declined, reservation->id) != reservation->id) tracked.declined_at = state->now;
  if (state->now - tracked.declined_at < engine.config().decline_grace) return;
  if (standing == Cluster::RuleStanding::kKept) tracked.ruled_out[node] = state->now + kRuledOutTime;
  state->cluster().Release(reservation->id,
                           absl::StrCat("the scheduler declines ", node, " for ", pod->Key()));
}

// Room now beats waiting, also for a pod that has begun to wait.
void DropIfRoomElsewhere(Engine& engine, const Question& question) {
  ReservationPtr reservation;
  Request request;
  {
    const StateLock state(engine.guarded());
    reservation = state->ledger().FindByPod(question.pod->uid);
    if (!reservation || reservation->ready() || !reservation->gang.empty()) return;
    const int64_t version = state->view()->version;
    if (std::exchange(state->Track(question.pod).looked_elsewhere, version) == version) return;
    request = RestrictAlone(*state, question);
  }
  request.reach = Reach::kFreeRoom;
  if (Decide(request).outcome != Outcome::kPlace) return;
  const ChangeLock state(engine.guarded());
  if (state->ledger().FindByPod(question.pod->uid) == reservation)
    state->GiveUp(reservation->id, "room has come free sooner");
}

}  // namespace

absl::StatusOr<Answer> ReserveForScheduler(Engine& engine, const Question& question, const Offer& offer,
                                           const Abandoned& abandoned) {
  bool held = StateLock(engine.guarded())->Remember(question);
  if (!held) held = TakeSiblingsHold(engine.guarded(), *question.pod, offer);
  // kube-scheduler first asks about a pod's nominated node alone, and then about all nodes. Only the second
  // call starts a plan.
  const bool nominated_only = NoteOffer(engine, question.pod, offer);
  if (nominated_only && !held) {
    return Answer{
        std::make_shared<const Decision>(Refusal({"NOTHING_HELD", "no room is held on the nominated node"}))};
  }
  if (held) DropIfDeclined(engine, question.pod, offer);
  if (held && !nominated_only) DropIfRoomElsewhere(engine, question);
  return Reserve(engine, question, &offer, abandoned);
}

}  // namespace cardroom::server
