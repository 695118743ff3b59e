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
Answer Held(Books& books, const PodPtr& pod, const ReservationPtr& reservation, const Offer* offer,
            bool caller_waits) {
  Answer answer = AnswerOf(reservation);
  if (!caller_waits || !reservation->ready()) return answer;
  Asker& asker = books.AskerOf(pod);
  const std::string& node = reservation->Find(pod->uid)->placement.node;
  if (offer == nullptr || (offer->phase == Offer::Phase::kFilter && offer->Lists(node))) {
    answer.passed_node = node;
    asker.passed = reservation->id;
    asker.declined = 0;
    asker.probed_at = absl::InfinitePast();
  } else if (std::exchange(asker.passed, 0) != 0) {
    books.news = true;  // It must be nominated after all.
  }
  return answer;
}

Answer Refuse(Books& books, const Question& question, Narrowed narrowed, const DecisionPtr& decision) {
  const Request& request = narrowed.request;
  for (const PodPtr& pod : narrowed.need_offers) {
    // Each sample brings news, so the next is asked for at once.
    pod->uid == question.pod->uid&& narrowed.fresh_offer ? books.Wake(pod) : books.Nudge(pod);
  }
  books.Notify({question.pod, "NoGpuRoom", decision->reason});
  NoteRefusal(books, question.pod, request, decision);
  return {.decision = decision, .gang = request.gang, .request = std::move(narrowed.request)};
}

absl::StatusOr<ReservationPtr> Take(Books& books, const Question& question, const Request& request,
                                    const DecisionPtr& decision) {
  CARDROOM_ASSIGN(reservation, books.cluster.Commit(request, *decision, books.now));
  for (const ReservationId displaced : decision->displaced) books.backoff.Excuse(displaced);
  books.proposals.erase(SubjectOf(request));
  books.cap.Served(request);
  books.first_picks.Picked(request);
  for (const Placement& placement : decision->placements) {
    Asker& asker = books.AskerOf(placement.pod);
    asker.question.by_scheduler = question.by_scheduler;
    asker.waiting = false;
    asker.refusal.clear();
  }
  books.events.push_back(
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
std::optional<Question> Refreshed(const Books& books, Question question) {
  const Asker* asker = books.FindAsker(question.pod->uid);
  if (const PodPtr stored = books.store().FindPodByUid(question.pod->uid)) {
    if (!books.store().pending().contains(stored)) return std::nullopt;
    question.pod = stored;
  } else if (asker == nullptr || asker->was_stored) {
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
void RefreshReason(Books& books, const PodPtr& pod, const std::string& gist) {
  const auto found = books.askers.find(pod->uid);
  if (found == books.askers.end() || gist.empty()) return;
  Asker& asker = found->second;
  if (!asker.shown.empty() && asker.shown != gist && asker.refreshes.Allows(books.now)) books.Wake(pod);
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
    const State::Access books = state_.Lock();
    Asker& asker = books->AskerOf(question.pod);
    asker.question = question;
    asker.asked_at = books->now;
    asker.adopted = false;
    held = books->ledger().FindByPod(question.pod->uid) != nullptr;
  }
  if (offer != nullptr) {
    if (!held) held = TakeSiblingsHold(state_, *question.pod, *offer);
    const bool probe = TakeOffer(question, *offer);
    if (probe && !held) {
      return Answer{.decision =
                        std::make_shared<const Decision>(Refusal("no room is held on the nominated node"))};
    }
    if (held) DropIfDeclined(question.pod, *offer);
    if (held && !probe) DropIfRoomElsewhere(question);
  }
  if (held) DropIfQuickerPlan(state_, question.pod);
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
      const State::Access books = state_.Lock();
      const Proposal* next = nullptr;
      for (const auto& [subject, proposal] : books->proposals) {
        if (!proposal.outdated || proposal.question.in_rounds || (last && proposal.order <= last->order))
          continue;
        if (next == nullptr || proposal.order < next->order) next = &proposal;
      }
      if (next == nullptr) return;
      last = *next;
      question = Refreshed(*books, next->question);
    }
    if (question) Attempt(*question, {}).IgnoreError();
  }
}

bool Reserver::TakeOffer(const Question& question, const Offer& offer) {
  const bool filter = offer.phase == Offer::Phase::kFilter;
  {
    const State::Access books = state_.Lock();
    Asker& asker = books->AskerOf(question.pod);
    asker.in_preempt = !filter;
    if (options_.evicts()) NoteQuotaDoubt(*question.pod, filter, books->now, options_.decline_grace, asker);
    if (filter) std::erase_if(asker.ruled_out, [&](const auto& entry) { return offer.Lists(entry.first); });
    // Where no other node passes, the offer of all nodes looks the same, so the second in a row is that.
    const bool probe = filter && offer.nodes->size() == 1 && offer.Lists(offer.nominated_node) &&
                       books->now - asker.probed_at > kProbeTime;
    asker.probed_at = probe ? books->now : absl::InfinitePast();
    if (probe) return true;
    if (!NeedsOffers(books->store(), *question.pod)) {
      asker.offers = {};
      return false;
    }
    if (!filter) {
      asker.offers.AddPreempt(WithinQuota(offer, *question.pod, books->store()), books->now);
      return false;
    }
  }
  auto sorted = std::make_shared<std::vector<std::string>>(*offer.nodes);
  std::ranges::sort(*sorted);
  sorted->erase(std::unique(sorted->begin(), sorted->end()), sorted->end());
  const State::Access books = state_.Lock();
  if (!SameNodes(last_offer_, sorted)) last_offer_ = std::move(sorted);
  books->AskerOf(question.pod).offers.AddFilter(last_offer_, books->store().nodes.size(), books->now);
  return false;
}

// A scheduler tries a pod's nominated node first. So if it knows of the nomination and does not offer the
// node, it has declined it. It may not have seen the victims go yet, which is why once is not enough.
void Reserver::DropIfDeclined(const PodPtr& pod, const Offer& offer) {
  ReservationPtr reservation;
  std::string node;
  {
    const State::Access books = state_.Lock();
    reservation = books->ledger().FindByPod(pod->uid);
    if (!reservation || !reservation->ready()) return;
    node = reservation->Find(pod->uid)->placement.node;
    if (offer.nominated_node != node || (offer.phase == Offer::Phase::kFilter && offer.Lists(node))) return;
    Asker& asker = books->AskerOf(pod);
    if (std::exchange(asker.declined, reservation->id) != reservation->id) asker.declined_at = books->now;
    if (books->now - asker.declined_at < options_.decline_grace) return;
    asker.ruled_out[node] = books->now + kRuledOutTime;
  }
  state_.LockToChange()->cluster.Release(reservation->id,
                                         absl::StrCat("the scheduler declines ", node, " for ", pod->Key()));
}

// Room now beats waiting, also for a pod that has begun to wait.
void Reserver::DropIfRoomElsewhere(const Question& question) {
  ReservationPtr reservation;
  Request request;
  {
    const State::Access books = state_.Lock();
    reservation = books->ledger().FindByPod(question.pod->uid);
    if (!reservation || reservation->ready() || !reservation->gang.empty()) return;
    Asker& asker = books->AskerOf(question.pod);
    const int64_t version = books->Settle()->version;
    if (std::exchange(asker.looked_elsewhere, version) == version) return;
    request = NarrowAlone(*books, question);
  }
  request.reach = Reach::kFreeRoom;
  if (Decide(request).outcome != Outcome::kPlace) return;
  const State::Access books = state_.LockToChange();
  if (books->ledger().FindByPod(question.pod->uid) != reservation) return;
  books->backoff.Excuse(reservation->id);
  books->cluster.Release(reservation->id, "room has come free elsewhere");
}

absl::StatusOr<Answer> Reserver::Attempt(Question question, const Goal& goal) {
  // In a watched cluster a member counts only if the cluster has it. That was checked when it was sent, but
  // not for one that can only be refused.
  std::erase_if(question.siblings, [&](const PodPtr& pod) {
    return options_.evicts() && (!goal.caller_waits || !pod->demand->unsupported.empty());
  });
  std::unique_lock<std::recursive_mutex> frozen;
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    if (attempt == kUnfrozenAttempts) frozen = state_.Freeze();
    const Health health = options_.health();
    Narrowed narrowed;
    {
      const State::Access books = state_.Lock();
      books->Settle();
      if (const ReservationPtr held = books->ledger().FindByPod(question.pod->uid)) {
        return Held(*books, question.pod, held, goal.offer, goal.caller_waits);
      }
      CARDROOM_RETURN_IF_ERROR(CheckPending(books->store().FindPodByUid(question.pod->uid)));
      narrowed = Narrow(*books, question);
    }
    narrowed.fresh_offer = goal.offer != nullptr;
    ForbidEviction(narrowed.request, health.no_eviction);
    narrowed.request.abandoned = goal.abandoned;
    DecisionPtr decision = Search(narrowed, goal.offer);
    if (!options_.dry_run)
      decision = PlanBesideProposals(state_, memo_, narrowed.request, std::move(decision));
    if (goal.abandoned && goal.abandoned()) {
      // Revisit has no deadline, so a search that outlasts every call of the scheduler still ends.
      const State::Access books = state_.Lock();
      if (question.by_scheduler) books->AskerOf(question.pod).waiting = true;
      return absl::UnavailableError("the call was cut short");
    }
    const State::Access books = decision->has_plan() ? state_.LockToChange() : state_.Lock();
    absl::StatusOr<Answer> answer = Conclude(*books, question, goal, std::move(narrowed), decision);
    if (answer.ok() && goal.offer != nullptr) books->AskerOf(question.pod).shown = GistOf(*answer);
    if (!absl::IsAborted(answer.status())) return answer;
  }
  return absl::UnavailableError("the cluster keeps changing under the plan; try again");
}

// Leaves in `narrowed` the request that the decision answers.
DecisionPtr Reserver::Search(Narrowed& narrowed, const Offer* offer) {
  Request& request = narrowed.request;
  const auto try_instead = [&](Request other) -> DecisionPtr {
    DecisionPtr decision = memo_.Decide(other);
    if (!decision->has_plan()) return nullptr;
    request = std::move(other);
    return decision;
  };
  // Nobody is evicted to get away from a failing bind: it may fail there too.
  if (!narrowed.troubled.empty()) {
    Request elsewhere = request;
    elsewhere.reach = std::min(request.reach, Reach::kWaiting);
    for (size_t i = 0; i < elsewhere.members.size(); ++i) {
      std::ranges::copy(narrowed.troubled[i], std::back_inserter(elsewhere.members[i].ruled_out));
    }
    if (DecisionPtr decision = try_instead(std::move(elsewhere))) return decision;
  }
  DecisionPtr decision = memo_.Decide(request);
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
absl::StatusOr<Answer> Reserver::Conclude(Books& books, const Question& question, const Goal& goal,
                                          Narrowed narrowed, const DecisionPtr& decision) {
  const Request& request = narrowed.request;
  if (goal.caller_waits) {
    books.AskerOf(question.pod).waiting = question.by_scheduler || decision->needs_approval;
    books.news |= books.Settle() != request.view;  // Room may have appeared during the search.
  }
  if (!decision->has_plan()) {
    books.cap.StandAside(request);
    books.first_picks.Picked(request);
    return Refuse(books, question, std::move(narrowed), decision);
  }
  if (!goal.caller_waits && !Refreshed(books, question)) return absl::NotFoundError("the pod is gone");
  const bool approved = goal.approved != nullptr && !request.follows && SamePlan(*goal.approved, *decision);
  const bool adopted = books.AskerOf(question.pod).adopted;
  const bool proposed = options_.dry_run || (decision->needs_approval && !approved && !adopted);
  if (proposed) books.cap.StandAside(request);
  std::string delayed =
      proposed || adopted ? books.cap.TooLarge(*decision) : books.cap.Refusal(request, *decision, books.now);
  if (delayed.empty() && !proposed && !approved && options_.evicts())
    delayed = books.first_picks.Refusal(request, *decision, books.store(), books.now);
  if (!delayed.empty()) {
    auto refusal = std::make_shared<Decision>(Refusal(delayed));
    refusal->obstacle = delayed;
    if (!approved) return Refuse(books, question, std::move(narrowed), refusal);
    return absl::FailedPreconditionError(absl::StrCat("plan ", PlanId(*decision),
                                                      " stands, but cannot be carried out yet: ", delayed,
                                                      ". Approve it again in a minute"));
  }
  if (proposed) return Propose(books, question, request, decision, options_.dry_run);
  // With nobody asking, room is taken only for a scheduler's pod, and not on the strength of an old offer.
  if (!approved && !goal.caller_waits && (!question.by_scheduler || narrowed.unmodelled)) {
    books.proposals.erase(SubjectOf(request));
    if (question.by_scheduler || adopted) books.Nudge(question.pod);
    if (adopted) books.AskerOf(question.pod).waiting = false;
    return Answer{.decision = decision, .gang = request.gang};
  }
  CARDROOM_ASSIGN(reservation, Take(books, question, request, decision));
  if (approved) {
    Event approval = books.events.back();
    approval.kind = Event::Kind::kApproved;
    approval.plan_id = PlanId(*decision);
    approval.message = "plan " + approval.plan_id;
    books.events.insert(books.events.end() - 1, std::move(approval));
    return Answer{
        .decision = decision, .gang = request.gang, .reservation = reservation, .plan_id = PlanId(*decision)};
  }
  if (!reservation->Find(question.pod->uid))
    return absl::AbortedError("the gang's minimum is met without it");
  return Held(books, question.pod, reservation, goal.offer, goal.caller_waits);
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
    const State::Access books = state_.Lock();
    CARDROOM_ASSIGN(proposal, FindProposal(*books, plan_id));
    question = Refreshed(*books, proposal->question);
    shown = proposal->decision;
    if (question && question->in_rounds && !options_.dry_run) return ApproveForRound(*books, *proposal);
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
    const State::Access books = state_.LockToChange();
    Asker& asker = books->AskerOf(pod);
    Asker::FailedBinds& failures = asker.failed_binds[node];
    failures = {failures.count + 1, books->now};
    const ReservationPtr reservation = books->ledger().FindByPod(pod->uid);
    if (failures.count < kBindsBeforeMoving || !reservation || !asker.question.by_scheduler) return;
    books->backoff.Excuse(reservation->id);
    books->cluster.Release(reservation->id,
                           absl::StrCat("binding ", pod->Key(), " to ", node, " keeps failing"));
    asker.waiting = true;
    question = asker.question;
  }
  Attempt(question, {}).IgnoreError();  // At once, before others take the room of the gang's other members.
}

void Reserver::AdoptPending() {
  const State::Access books = state_.Lock();
  for (const PodPtr& pod : books->store().pending()) {
    // Volcano asks about every pending pod in each of its rounds.
    if (!pod->demand->WantsGpu() || (pod->demand->within_queue && !options_.dry_run)) continue;
    if (books->askers.contains(pod->uid) || books->ledger().FindByPod(pod->uid)) continue;
    Asker& asker = books->AskerOf(pod);
    asker.adopted = asker.waiting = true;
  }
}

void Reserver::Revisit(const std::stop_token& stop) {
  const std::vector<PodPtr> impatient = PodsThatWaitTooLong(*state_.Lock());
  for (const PodPtr& pod : impatient) DropIfQuickerPlan(state_, pod);
  std::vector<std::pair<int32_t, PodPtr>> line;
  {
    const State::Access books = state_.Lock();
    for (const auto& [uid, asker] : books->askers) {
      if (asker.waiting)
        line.emplace_back(books->store().PriorityOf(*asker.question.pod), asker.question.pod);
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
      RefreshReason(*state_.Lock(), pod, refused_gangs.at(pod->gang()->key));
      continue;
    }
    std::optional<Question> question;
    {
      const State::Access books = state_.Lock();
      const Asker* asker = books->FindAsker(pod->uid);
      // One that the watch has not shown yet may be deleted already.
      if (asker == nullptr || !asker->waiting || !books->store().FindPodByUid(pod->uid)) continue;
      question = Refreshed(*books, asker->question);
    }
    if (!question) continue;
    const absl::StatusOr<Answer> answer =
        Attempt(*question, {.abandoned = [&] { return stop.stop_requested(); }});
    if (!answer.ok() || answer->reservation) continue;
    const std::string gist = GistOf(*answer);
    RefreshReason(*state_.Lock(), pod, gist);
    if (!answer->gang.empty() && pod->gang() != nullptr) refused_gangs[pod->gang()->key] = gist;
  }
}

}  // namespace cardroom::server
