#include "server/engine/reserve.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "server/engine/approvals.h"
#include "server/engine/restrictions.h"
#include "server/engine/waiting_line.h"

namespace cardroom::server {
namespace {

constexpr int kUnfrozenAttempts = 3;
constexpr int kMaxAttempts = 10;  // Even a frozen cluster changes as holds expire.

bool SamePlan(const Plan& a, const Plan& b) {
  const auto uid = [](const auto& entry) -> const std::string& { return entry.pod->uid; };
  return std::ranges::equal(a.victims, b.victims, {}, uid, uid) &&
         std::ranges::equal(a.placements, b.placements, {}, uid, uid);
}

// A scheduler asks about a new pod before the claims of its templates exist, which is worth no event.
bool AwaitsClaimController(const Pod& pod, const Decision& refusal, absl::Time now) {
  constexpr absl::Duration kUsualDelay = absl::Seconds(5);
  return now - pod.created < kUsualDelay && !refusal.reasons.empty() &&
         refusal.reasons.front().code == "CLAIM_MISSING";
}

// One pass through the steps. kAborted asks for another.
class Attempt {
 public:
  Attempt(Engine& engine, const Question& question, const Caller& caller)
      : engine_(engine), question_(question), caller_(caller) {}

  absl::StatusOr<Answer> Run() {
    {
      const StateLock state(engine_.guarded());
      if (const ReservationPtr held = state->ledger().FindByPod(pod_->uid)) return AnswerWith(*state, held);
      CARDROOM_RETURN_IF_ERROR(CheckPending(state->store().FindPodByUid(pod_->uid)));
      restricted_ = Restrict(*state, question_);
    }
    Search();
    if (caller_.abandoned && caller_.abandoned()) {
      // Revisit has no deadline, so a search that outlasts every call of the scheduler still ends.
      if (question_.by_scheduler) StateLock(engine_.guarded())->Track(pod_).waiting = true;
      return absl::UnavailableError("the call was cut short");
    }
    if (!decision_->has_plan()) {
      const StateLock state(engine_.guarded());
      NoteAsked(*state);
      Clear(engine_, *state, request_, *decision_, Consent::kNone);
      return Refuse(*state, decision_);
    }
    const ChangeLock state(engine_.guarded());
    NoteAsked(*state);
    return ClearAndCommit(*state);
  }

 private:
  // Leaves in `request_` what `decision_` answers.
  void Search() CARDROOM_UNLOCKED {
    ApplyHealth(engine_.health(), request_);
    request_.abandoned = caller_.abandoned;
    if (!SearchAwayFromFailedBinds()) {
      decision_ = engine_.decision_cache().Decide(request_);
      PreferOfferedNodes();
    }
    if (!engine_.dry_run()) decision_ = PlanBesideProposals(engine_, request_, std::move(decision_));
  }

  bool TryInstead(Request other) {
    DecisionPtr decision = engine_.decision_cache().Decide(other);
    if (!decision->has_plan()) return false;
    request_ = std::move(other);
    decision_ = std::move(decision);
    return true;
  }

  // Nobody is evicted to get away from a failing bind: it may fail there too.
  bool SearchAwayFromFailedBinds() {
    if (restricted_.troubled.empty()) return false;
    Request elsewhere = request_;
    elsewhere.reach = std::min(request_.reach, Reach::kWaiting);
    for (size_t i = 0; i < elsewhere.members.size(); ++i)
      std::ranges::copy(restricted_.troubled[i], std::back_inserter(elsewhere.members[i].ruled_out));
    return TryInstead(std::move(elsewhere));
  }

  // Room on an offered node saves the round trip of a nomination.
  void PreferOfferedNodes() {
    const Offer* offer = caller_.offer;
    if (offer == nullptr || offer->phase != Offer::Phase::kFilter || !request_.gang.empty() ||
        decision_->outcome != Outcome::kPlace || offer->Lists(decision_->placements[0].node))
      return;
    Request offered = request_;
    offered.reach = Reach::kFreeRoom;
    offered.members[0].only_nodes = offer->nodes;
    TryInstead(std::move(offered));
  }

  void NoteAsked(State& state) const {
    if (!caller_.binds) return;
    state.Track(pod_).waiting = question_.by_scheduler || decision_->needs_approval;
    state.news |= state.view() != request_.view;  // Room may have appeared during the search.
  }

  absl::StatusOr<Answer> ClearAndCommit(WritableState& state) CARDROOM_LOCKED {
    if (!caller_.binds && !state.Refreshed(question_)) return absl::NotFoundError("the pod is gone");
    const bool approved =
        caller_.approved != nullptr && !decision_->follows && SamePlan(*caller_.approved, *decision_);
    const bool adopted = state.Track(pod_).adopted;
    const Consent consent = approved ? Consent::kJustGiven : adopted ? Consent::kNotSought : Consent::kNone;
    const Clearance clearance = Clear(engine_, state, request_, *decision_, consent);
    if (clearance.refusal && approved) {
      return absl::FailedPreconditionError(
          absl::StrCat("plan ", PlanId(*decision_), " stands, but cannot be carried out yet: ",
                       clearance.refusal->reason(), ". Approve it again in a minute"));
    }
    if (clearance.refusal) return Refuse(state, clearance.refusal);
    if (clearance.propose) return Propose(state, question_, request_, decision_, engine_.dry_run());
    // With nobody asking, room is taken only for a scheduler's pod, and not on the strength of an old offer.
    if (!approved && !caller_.binds && (!question_.by_scheduler || restricted_.unmodelled)) {
      state.proposals.erase(SubjectOf(request_));
      if (question_.by_scheduler || adopted) state.Nudge(pod_);
      if (adopted) state.Track(pod_).waiting = false;
      return Answer{.decision = decision_, .gang = request_.gang};
    }
    CARDROOM_ASSIGN(reservation, Commit(state, request_, *decision_, /*draft=*/false));
    NoteReserved(state, reservation->id, approved);
    if (approved) return Answer{decision_, request_.gang, reservation, PlanId(*decision_)};
    if (!reservation->Find(pod_->uid)) return absl::AbortedError("the gang's minimum is met without it");
    return AnswerWith(state, reservation);
  }

  void NoteReserved(State& state, ReservationId id, bool approved) const {
    for (const Placement& placement : decision_->placements) {
      TrackedPod& tracked = state.Track(placement.pod);
      tracked.question.by_scheduler = question_.by_scheduler;
      tracked.waiting = false;
      tracked.refusal.clear();
    }
    const Placement& first = decision_->placements.front();
    Event event{.kind = Event::Kind::kReserved,
                .pod = decision_->Find(pod_->uid) ? pod_ : first.pod,
                .gang = request_.gang,
                .message = decision_->reason(),
                .decision = decision_,
                .node = request_.gang.empty() ? first.node : "",
                .reservation = id};
    if (approved) {
      Event& approval = state.events.emplace_back(event);
      approval.kind = Event::Kind::kApproved;
      approval.plan_id = PlanId(*decision_);
      approval.message = "plan " + approval.plan_id;
    }
    state.events.push_back(std::move(event));
  }

  Answer Refuse(State& state, const DecisionPtr& refusal) {
    for (const PodPtr& pod : restricted_.need_offers) {
      if (pod->uid == pod_->uid && caller_.offer != nullptr) {
        state.Wake(pod);  // Each sample brings news, so the next is asked for at once.
      } else {
        state.Nudge(pod);
      }
    }
    if (!AwaitsClaimController(*pod_, *refusal, state.now)) state.Notify(pod_, "NoGpuRoom", *refusal);
    state.NoteRefusal(pod_, request_, refusal);
    return {.decision = refusal, .gang = request_.gang, .request = std::move(request_)};
  }

  // For a pod that has a reservation.
  Answer AnswerWith(State& state, const ReservationPtr& reservation) const {
    Answer answer = AnswerOf(reservation);
    if (!caller_.binds || !reservation->ready()) return answer;
    TrackedPod& tracked = state.Track(pod_);
    const std::string& node = reservation->Find(pod_->uid)->placement.node;
    const Offer* offer = caller_.offer;
    if (offer == nullptr || (offer->phase == Offer::Phase::kFilter && offer->Lists(node))) {
      answer.passed_node = node;
      tracked.passed = reservation->id;
      tracked.declined = 0;
      tracked.nominated_only_at = absl::InfinitePast();
    } else if (std::exchange(tracked.passed, 0) != 0) {
      state.news = true;  // It must be nominated after all.
    }
    return answer;
  }

  Engine& engine_;
  const Question& question_;
  const Caller& caller_;
  const PodPtr& pod_ = question_.pod;
  Restricted restricted_;
  Request& request_ = restricted_.request;
  DecisionPtr decision_;
};

}  // namespace

absl::StatusOr<Answer> Reserve(Engine& engine, const Question& question, const Offer* offer,
                               const Abandoned& abandoned) {
  engine.ReviewKeeps();
  if (StateLock(engine.guarded())->Remember(question)) DropIfQuickerPlan(engine, question.pod);
  ServeBegunJobs(engine, *question.pod);
  CARDROOM_ASSIGN(answer,
                  PlanAndCommit(engine, question, {.offer = offer, .binds = true, .abandoned = abandoned}));
  if (offer != nullptr) StateLock(engine.guarded())->Track(question.pod).shown = GistOf(answer);
  if (engine.watched() == nullptr) RenewOutdatedPlans(engine);
  return answer;
}

absl::StatusOr<Answer> PlanAndCommit(Engine& engine, Question question, const Caller& caller) {
  // In a watched cluster a member counts only if the cluster has it. That was checked when it was sent, but
  // not for one that can only be refused.
  std::erase_if(question.siblings, [&](const PodPtr& pod) {
    return engine.watched() != nullptr && (!caller.binds || !pod->pending->unsupported.empty());
  });
  std::unique_lock<std::recursive_mutex> frozen;
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    if (attempt == kUnfrozenAttempts) frozen = engine.guarded().Freeze();
    absl::StatusOr<Answer> answer = Attempt(engine, question, caller).Run();
    if (!absl::IsAborted(answer.status())) return answer;
  }
  return absl::UnavailableError("the cluster keeps changing under the plan; try again");
}

Clearance Clear(const Engine& engine, State& state, const Request& request, const Decision& decision,
                Consent consent) {
  if (!decision.has_plan()) {
    state.cap.StandAside(request);
    state.first_picks.Picked(request);
    return {};
  }
  const bool propose = engine.dry_run() || (decision.needs_approval && consent == Consent::kNone);
  if (propose) state.cap.StandAside(request);
  std::optional<Reason> delay = propose || consent == Consent::kNotSought
                                    ? state.cap.TooLarge(decision)
                                    : state.cap.Refusal(request, decision, state.now);
  if (!delay && !propose && consent != Consent::kJustGiven && engine.watched() != nullptr)
    delay = state.first_picks.Refusal(request, decision, state.store(), state.now);
  return {propose, delay ? std::make_shared<const Decision>(Refusal(*delay)) : nullptr};
}

absl::StatusOr<ReservationPtr> Commit(WritableState& state, const Request& request, const Decision& decision,
                                      bool draft) {
  CARDROOM_ASSIGN(reservation, state.cluster().Commit(request, decision, state.now, draft));
  for (const ReservationId displaced : decision.displaced) state.backoff.Excuse(displaced);
  state.proposals.erase(SubjectOf(request));
  state.cap.Served(request);
  state.first_picks.Picked(request);
  return reservation;
}

Reasons GistOf(const Answer& answer) {
  if (!answer.plan_id.empty()) return WithoutAges(answer.decision->reasons);
  return answer.decision->has_plan() ? Reasons() : WithoutNumbers(answer.decision->obstacles);
}

}  // namespace cardroom::server
