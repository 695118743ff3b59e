#include "server/engine/reserver.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "core/plan/backlog.h"
#include "core/plan/planner.h"
#include "server/engine/approvals.h"
#include "server/engine/coscheduling.h"
#include "server/engine/elastic_quota.h"
#include "server/engine/waiting_line.h"

namespace cardroom::server {
namespace {

constexpr int kUnfrozenAttempts = 3;
constexpr int kMaxAttempts = 10;  // Even a frozen cluster changes as holds expire.
// The offer of all nodes follows that of the nominated node within this time.
constexpr absl::Duration kProbeTime = absl::Seconds(1);
constexpr absl::Duration kStoringTime = absl::Seconds(5);

// The answer for a pod that has a reservation.
Answer Held(State& state, const PodPtr& pod, const ReservationPtr& reservation, const Offer* offer,
            bool caller_waits) {
  Answer answer = AnswerOf(reservation);
  if (!caller_waits || !reservation->ready()) return answer;
  TrackedPod& tracked = state.Track(pod);
  const std::string& node = reservation->Find(pod->uid)->placement.node;
  if (offer == nullptr || (offer->phase == Offer::Phase::kFilter && offer->Lists(node))) {
    answer.passed_node = node;
    tracked.passed = reservation->id;
    tracked.declined = 0;
    tracked.probed_at = absl::InfinitePast();
  } else if (std::exchange(tracked.passed, 0) != 0) {
    state.news = true;  // It must be nominated after all.
  }
  return answer;
}

Answer Refuse(State& state, const Question& question, Restricted restricted, const DecisionPtr& decision) {
  const Request& request = restricted.request;
  for (const PodPtr& pod : restricted.need_offers) {
    // Each sample brings news, so the next is asked for at once.
    pod->uid == question.pod->uid&& restricted.fresh_offer ? state.Wake(pod) : state.Nudge(pod);
  }
  state.Notify({question.pod, "NoGpuRoom", decision->reason});
  NoteRefusal(state, question.pod, request, decision);
  return {.decision = decision, .gang = request.gang, .request = std::move(restricted.request)};
}

absl::StatusOr<ReservationPtr> Take(State& state, const Question& question, const Request& request,
                                    const DecisionPtr& decision) {
  CARDROOM_ASSIGN(reservation, state.cluster.Commit(request, *decision, state.now));
  for (const ReservationId displaced : decision->displaced) state.backoff.Excuse(displaced);
  state.proposals.erase(SubjectOf(request));
  state.cap.Served(request);
  state.first_picks.Picked(request);
  for (const Placement& placement : decision->placements) {
    TrackedPod& tracked = state.Track(placement.pod);
    tracked.question.by_scheduler = question.by_scheduler;
    tracked.waiting = false;
    tracked.refusal.clear();
  }
  state.events.push_back(
      {.kind = Event::Kind::kReserved,
       .pod = decision->Find(question.pod->uid) ? question.pod : decision->placements[0].pod,
       .gang = request.gang,
       .message = decision->reason,
       .decision = decision,
       .node = request.gang.empty() ? decision->placements[0].node : "",
       .reservation = reservation->id});
  return reservation;
}

bool SamePlan(const Decision& a, const Decision& b) {
  const auto uid = [](const auto& entry) -> const std::string& { return entry.pod->uid; };
  return std::ranges::equal(a.victims, b.victims, {}, uid, uid) &&
         std::ranges::equal(a.placements, b.placements, {}, uid, uid);
}

// The question with its pod as the cluster has it now. Nothing if it is no longer pending.
std::optional<Question> Refreshed(const State& state, Question question) {
  const TrackedPod* tracked = state.FindTracked(question.pod->uid);
  if (const PodPtr stored = state.store().FindPodByUid(question.pod->uid)) {
    if (!state.store().pending().contains(stored)) return std::nullopt;
    question.pod = stored;
  } else if (tracked == nullptr || tracked->was_stored) {
    return std::nullopt;
  }
  return question;
}

// What a refusal says, without the counts that change all the time. Empty if it is no refusal.
std::string GistOf(const Answer& answer) {
  const Decision& decision = *answer.decision;
  if (!answer.plan_id.empty()) return decision.reason;
  if (decision.has_plan()) return "";
  std::string gist = decision.obstacle.empty() ? decision.reason : decision.obstacle;
  std::erase_if(gist, absl::ascii_isdigit);
  return gist;
}

// A scheduler shows its last refusal until it asks again, and may see no cause to for minutes.
void RefreshReason(State& state, const PodPtr& pod, const std::string& gist) {
  const auto found = state.tracked_pods.find(pod->uid);
  if (found == state.tracked_pods.end() || gist.empty()) return;
  TrackedPod& tracked = found->second;
  if (!tracked.shown.empty() && tracked.shown != gist && tracked.refreshes.Allows(state.now)) state.Wake(pod);
}

}  // namespace

Answer AnswerOf(const ReservationPtr& reservation) {
  return {.decision = std::make_shared<const Decision>(AsDecision(*reservation)),
          .gang = reservation->gang,
          .reservation = reservation};
}

absl::StatusOr<Answer> Reserver::Reserve(const Question& question, const Offer* offer,
                                         const Abandoned& abandoned) {
  bool held = false;
  {
    const GuardedState::Access state = guarded_.Lock();
    TrackedPod& tracked = state->Track(question.pod);
    tracked.question = question;
    tracked.asked_at = state->now;
    tracked.adopted = false;
    held = state->ledger().FindByPod(question.pod->uid) != nullptr;
  }
  if (offer != nullptr) {
    if (!held) held = TakeSiblingsHold(guarded_, *question.pod, *offer);
    const bool probe = TakeOffer(question, *offer);
    if (probe && !held) {
      return Answer{.decision =
                        std::make_shared<const Decision>(Refusal("no room is held on the nominated node"))};
    }
    if (held) DropIfDeclined(question.pod, *offer);
    if (held && !probe) DropIfRoomElsewhere(question);
  }
  if (held) DropIfQuickerPlan(guarded_, question.pod);
  absl::StatusOr<Answer> answer =
      Attempt(question, {.offer = offer, .caller_waits = true, .abandoned = abandoned});
  if (answer.ok() && !options_.evicts()) RenewOutdatedPlans();
  return answer;
}

// Where a cluster is watched, Revisit does this. Each new plan can outdate only later ones.
void Reserver::RenewOutdatedPlans() {
  for (std::optional<Proposal> last;;) {
    std::optional<Question> question;
    {
      const GuardedState::Access state = guarded_.Lock();
      const Proposal* next = nullptr;
      for (const auto& [subject, proposal] : state->proposals) {
        if (!proposal.outdated || proposal.question.in_rounds || (last && proposal.order <= last->order))
          continue;
        if (next == nullptr || proposal.order < next->order) next = &proposal;
      }
      if (next == nullptr) return;
      last = *next;
      question = Refreshed(*state, next->question);
    }
    if (question) Attempt(*question, {}).IgnoreError();
  }
}

bool Reserver::TakeOffer(const Question& question, const Offer& offer) {
  const bool filter = offer.phase == Offer::Phase::kFilter;
  {
    const GuardedState::Access state = guarded_.Lock();
    TrackedPod& tracked = state->Track(question.pod);
    tracked.in_preempt = !filter;
    if (options_.evicts()) NoteQuotaDoubt(*question.pod, filter, state->now, options_.decline_grace, tracked);
    if (filter) std::erase_if(tracked.ruled_out, [&](const auto& entry) { return offer.Lists(entry.first); });
    // Where no other node passes, the offer of all nodes looks the same, so the second in a row is that.
    const bool probe = filter && offer.nodes->size() == 1 && offer.Lists(offer.nominated_node) &&
                       state->now - tracked.probed_at > kProbeTime;
    tracked.probed_at = probe ? state->now : absl::InfinitePast();
    if (probe) return true;
    if (!NeedsOffers(state->store(), *question.pod)) {
      tracked.offers = {};
      return false;
    }
    if (!filter) {
      tracked.offers.AddPreempt(WithinQuota(offer, *question.pod, state->store()), state->now);
      return false;
    }
  }
  auto sorted = std::make_shared<std::vector<std::string>>(*offer.nodes);
  std::ranges::sort(*sorted);
  sorted->erase(std::unique(sorted->begin(), sorted->end()), sorted->end());
  const GuardedState::Access state = guarded_.Lock();
  if (!SameNodes(last_offer_, sorted)) last_offer_ = std::move(sorted);
  state->Track(question.pod).offers.AddFilter(last_offer_, state->store().nodes.size(), state->now);
  return false;
}

// A scheduler tries a pod's nominated node first. So if it knows of the nomination and does not offer the
// node, it has declined it. It may not have seen the victims go yet, which is why once is not enough.
void Reserver::DropIfDeclined(const PodPtr& pod, const Offer& offer) {
  ReservationPtr reservation;
  std::string node;
  {
    const GuardedState::Access state = guarded_.Lock();
    reservation = state->ledger().FindByPod(pod->uid);
    if (!reservation || !reservation->ready()) return;
    node = reservation->Find(pod->uid)->placement.node;
    if (offer.nominated_node != node || (offer.phase == Offer::Phase::kFilter && offer.Lists(node))) return;
    TrackedPod& tracked = state->Track(pod);
    if (std::exchange(tracked.declined, reservation->id) != reservation->id) tracked.declined_at = state->now;
    if (state->now - tracked.declined_at < options_.decline_grace) return;
    tracked.ruled_out[node] = state->now + kRuledOutTime;
  }
  guarded_.LockToChange()->cluster.Release(
      reservation->id, absl::StrCat("the scheduler declines ", node, " for ", pod->Key()));
}

// Room now beats waiting, also for a pod that has begun to wait.
void Reserver::DropIfRoomElsewhere(const Question& question) {
  ReservationPtr reservation;
  Request request;
  {
    const GuardedState::Access state = guarded_.Lock();
    reservation = state->ledger().FindByPod(question.pod->uid);
    if (!reservation || reservation->ready() || !reservation->gang.empty()) return;
    TrackedPod& tracked = state->Track(question.pod);
    const int64_t version = state->Settle()->version;
    if (std::exchange(tracked.looked_elsewhere, version) == version) return;
    request = RestrictAlone(*state, question);
  }
  request.reach = Reach::kFreeRoom;
  if (Decide(request).outcome != Outcome::kPlace) return;
  const GuardedState::Access state = guarded_.LockToChange();
  if (state->ledger().FindByPod(question.pod->uid) != reservation) return;
  state->backoff.Excuse(reservation->id);
  state->cluster.Release(reservation->id, "room has come free elsewhere");
}

absl::StatusOr<Answer> Reserver::Attempt(Question question, const Goal& goal) {
  // In a watched cluster a member counts only if the cluster has it. That was checked when it was sent, but
  // not for one that can only be refused.
  std::erase_if(question.siblings, [&](const PodPtr& pod) {
    return options_.evicts() && (!goal.caller_waits || !pod->pending->unsupported.empty());
  });
  std::unique_lock<std::recursive_mutex> frozen;
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    if (attempt == kUnfrozenAttempts) frozen = guarded_.Freeze();
    const Health health = options_.health();
    Restricted restricted;
    {
      const GuardedState::Access state = guarded_.Lock();
      state->Settle();
      if (const ReservationPtr held = state->ledger().FindByPod(question.pod->uid)) {
        return Held(*state, question.pod, held, goal.offer, goal.caller_waits);
      }
      CARDROOM_RETURN_IF_ERROR(CheckPending(state->store().FindPodByUid(question.pod->uid)));
      restricted = Restrict(*state, question);
    }
    restricted.fresh_offer = goal.offer != nullptr;
    ForbidEviction(restricted.request, health.no_eviction);
    restricted.request.abandoned = goal.abandoned;
    DecisionPtr decision = Search(restricted, goal.offer);
    if (!options_.dry_run)
      decision = PlanBesideProposals(guarded_, decision_cache_, restricted.request, std::move(decision));
    if (goal.abandoned && goal.abandoned()) {
      // Revisit has no deadline, so a search that outlasts every call of the scheduler still ends.
      const GuardedState::Access state = guarded_.Lock();
      if (question.by_scheduler) state->Track(question.pod).waiting = true;
      return absl::UnavailableError("the call was cut short");
    }
    const GuardedState::Access state = decision->has_plan() ? guarded_.LockToChange() : guarded_.Lock();
    absl::StatusOr<Answer> answer = Conclude(*state, question, goal, std::move(restricted), decision);
    if (answer.ok() && goal.offer != nullptr) state->Track(question.pod).shown = GistOf(*answer);
    if (!absl::IsAborted(answer.status())) return answer;
  }
  return absl::UnavailableError("the cluster keeps changing under the plan; try again");
}

// Leaves in `restricted` the request that the decision answers.
DecisionPtr Reserver::Search(Restricted& restricted, const Offer* offer) {
  Request& request = restricted.request;
  const auto try_instead = [&](Request other) -> DecisionPtr {
    DecisionPtr decision = decision_cache_.Decide(other);
    if (!decision->has_plan()) return nullptr;
    request = std::move(other);
    return decision;
  };
  // Nobody is evicted to get away from a failing bind: it may fail there too.
  if (!restricted.troubled.empty()) {
    Request elsewhere = request;
    elsewhere.reach = std::min(request.reach, Reach::kWaiting);
    for (size_t i = 0; i < elsewhere.members.size(); ++i) {
      std::ranges::copy(restricted.troubled[i], std::back_inserter(elsewhere.members[i].ruled_out));
    }
    if (DecisionPtr decision = try_instead(std::move(elsewhere))) return decision;
  }
  DecisionPtr decision = decision_cache_.Decide(request);
  // Room on an offered node saves the round trip of a nomination.
  if (offer != nullptr && offer->phase == Offer::Phase::kFilter && request.gang.empty() &&
      decision->outcome == Outcome::kPlace && !offer->Lists(decision->placements[0].node)) {
    Request offered = request;
    offered.reach = Reach::kFreeRoom;
    offered.members[0].only_nodes = offer->nodes;
    if (DecisionPtr nearer = try_instead(std::move(offered))) return nearer;
  }
  return decision;
}

// kAborted asks for another attempt.
absl::StatusOr<Answer> Reserver::Conclude(State& state, const Question& question, const Goal& goal,
                                          Restricted restricted, const DecisionPtr& decision) {
  const Request& request = restricted.request;
  if (goal.caller_waits) {
    state.Track(question.pod).waiting = question.by_scheduler || decision->needs_approval;
    state.news |= state.Settle() != request.view;  // Room may have appeared during the search.
  }
  if (!decision->has_plan()) {
    state.cap.StandAside(request);
    state.first_picks.Picked(request);
    return Refuse(state, question, std::move(restricted), decision);
  }
  if (!goal.caller_waits && !Refreshed(state, question)) return absl::NotFoundError("the pod is gone");
  const bool approved = goal.approved != nullptr && !request.follows && SamePlan(*goal.approved, *decision);
  const bool adopted = state.Track(question.pod).adopted;
  const bool proposed = options_.dry_run || (decision->needs_approval && !approved && !adopted);
  if (proposed) state.cap.StandAside(request);
  std::string delayed =
      proposed || adopted ? state.cap.TooLarge(*decision) : state.cap.Refusal(request, *decision, state.now);
  if (delayed.empty() && !proposed && !approved && options_.evicts())
    delayed = state.first_picks.Refusal(request, *decision, state.store(), state.now);
  if (!delayed.empty()) {
    auto refusal = std::make_shared<Decision>(Refusal(delayed));
    refusal->obstacle = delayed;
    if (!approved) return Refuse(state, question, std::move(restricted), refusal);
    return absl::FailedPreconditionError(absl::StrCat("plan ", PlanId(*decision),
                                                      " stands, but cannot be carried out yet: ", delayed,
                                                      ". Approve it again in a minute"));
  }
  if (proposed) return Propose(state, question, request, decision, options_.dry_run);
  // With nobody asking, room is taken only for a scheduler's pod, and not on the strength of an old offer.
  if (!approved && !goal.caller_waits && (!question.by_scheduler || restricted.unmodelled)) {
    state.proposals.erase(SubjectOf(request));
    if (question.by_scheduler || adopted) state.Nudge(question.pod);
    if (adopted) state.Track(question.pod).waiting = false;
    return Answer{.decision = decision, .gang = request.gang};
  }
  CARDROOM_ASSIGN(reservation, Take(state, question, request, decision));
  if (approved) {
    Event approval = state.events.back();
    approval.kind = Event::Kind::kApproved;
    approval.plan_id = PlanId(*decision);
    approval.message = "plan " + approval.plan_id;
    state.events.insert(state.events.end() - 1, std::move(approval));
    return Answer{
        .decision = decision, .gang = request.gang, .reservation = reservation, .plan_id = PlanId(*decision)};
  }
  if (!reservation->Find(question.pod->uid))
    return absl::AbortedError("the gang's minimum is met without it");
  return Held(state, question.pod, reservation, goal.offer, goal.caller_waits);
}

absl::StatusOr<Answer> Reserver::Approve(const std::string& plan_id) {
  CARDROOM_ASSIGN(answer, TakeApproved(plan_id));
  const absl::Time deadline = absl::Now() + kStoringTime;
  while (!options_.stored(answer)) {
    if (absl::Now() > deadline) {
      return absl::DeadlineExceededError("plan " + plan_id +
                                         " is approved, but that is not stored in the cluster yet; if the "
                                         "plan is listed again, approve it again");
    }
    absl::SleepFor(absl::Milliseconds(10));
  }
  return answer;
}

absl::StatusOr<Answer> Reserver::TakeApproved(const std::string& plan_id) {
  std::optional<Question> question;
  DecisionPtr shown;
  {
    const GuardedState::Access state = guarded_.Lock();
    CARDROOM_ASSIGN(proposal, FindProposal(*state, plan_id));
    question = Refreshed(*state, proposal->question);
    shown = proposal->decision;
    if (question && question->in_rounds && !options_.dry_run) return ApproveForRound(*state, *proposal);
  }
  if (options_.dry_run)
    return absl::FailedPreconditionError("the server runs dry, so it carries no plan out");
  if (!question) return absl::NotFoundError("the plan's pod is no longer pending");
  CARDROOM_ASSIGN(answer, Attempt(*question, {.approved = shown.get()}));
  if (answer.reservation && answer.plan_id == plan_id) return answer;
  return absl::AbortedError(absl::StrCat(
      "plan ", plan_id, " no longer stands, and was not carried out. Now: ", answer.decision->reason));
}

void Reserver::BindFailed(const PodPtr& pod, const std::string& node) {
  Question question;
  {
    const GuardedState::Access state = guarded_.LockToChange();
    TrackedPod& tracked = state->Track(pod);
    TrackedPod::FailedBinds& failures = tracked.failed_binds[node];
    failures = {failures.count + 1, state->now};
    const ReservationPtr reservation = state->ledger().FindByPod(pod->uid);
    if (failures.count < kBindsBeforeMoving || !reservation || !tracked.question.by_scheduler) return;
    state->backoff.Excuse(reservation->id);
    state->cluster.Release(reservation->id,
                           absl::StrCat("binding ", pod->Key(), " to ", node, " keeps failing"));
    tracked.waiting = true;
    question = tracked.question;
  }
  Attempt(question, {}).IgnoreError();  // At once, before others take the room of the gang's other members.
}

void Reserver::AdoptPending() {
  const GuardedState::Access state = guarded_.Lock();
  for (const PodPtr& pod : state->store().pending()) {
    // Volcano asks about every pending pod in each of its rounds.
    if (!pod->pending->WantsGpu() || (pod->pending->within_queue && !options_.dry_run)) continue;
    if (state->tracked_pods.contains(pod->uid) || state->ledger().FindByPod(pod->uid)) continue;
    TrackedPod& tracked = state->Track(pod);
    tracked.adopted = tracked.waiting = true;
  }
}

void Reserver::Revisit(const std::stop_token& stop) {
  const std::vector<PodPtr> impatient = PodsThatWaitTooLong(*guarded_.Lock());
  for (const PodPtr& pod : impatient) DropIfQuickerPlan(guarded_, pod);
  std::vector<std::pair<int32_t, PodPtr>> line;
  {
    const GuardedState::Access state = guarded_.Lock();
    for (const auto& [uid, tracked] : state->tracked_pods) {
      if (tracked.waiting)
        line.emplace_back(state->store().PriorityOf(*tracked.question.pod), tracked.question.pod);
    }
  }
  std::ranges::sort(line, [](const auto& a, const auto& b) {
    return std::tie(b.first, a.second->created, a.second->ns, a.second->name) <
           std::tie(a.first, b.second->created, b.second->ns, b.second->name);
  });
  absl::flat_hash_map<std::string, std::string> refused_gangs;  // With the gist of why.
  for (const auto& [priority, pod] : line) {
    if (stop.stop_requested()) return;
    if (pod->gang() != nullptr && refused_gangs.contains(pod->gang()->key)) {
      RefreshReason(*guarded_.Lock(), pod, refused_gangs.at(pod->gang()->key));
      continue;
    }
    std::optional<Question> question;
    {
      const GuardedState::Access state = guarded_.Lock();
      const TrackedPod* tracked = state->FindTracked(pod->uid);
      // One that the watch has not shown yet may be deleted already.
      if (tracked == nullptr || !tracked->waiting || !state->store().FindPodByUid(pod->uid)) continue;
      question = Refreshed(*state, tracked->question);
    }
    if (!question) continue;
    const absl::StatusOr<Answer> answer =
        Attempt(*question, {.abandoned = [&] { return stop.stop_requested(); }});
    if (!answer.ok() || answer->reservation) continue;
    const std::string gist = GistOf(*answer);
    RefreshReason(*guarded_.Lock(), pod, gist);
    if (!answer->gang.empty() && pod->gang() != nullptr) refused_gangs[pod->gang()->key] = gist;
  }
}

}  // namespace cardroom::server
