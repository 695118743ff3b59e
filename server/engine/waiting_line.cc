#include "server/engine/waiting_line.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/cluster/jobs.h"
#include "core/plan/planner.h"
#include "core/view/patience.h"
#include "server/engine/reserve.h"
#include "server/engine/restrictions.h"

namespace cardroom::server {
namespace {

bool WaitsTooLong(const State& state, const Reservation& reservation) {
  const auto lingers = [&](const PodPtr& awaited) {
    const PodPtr pod = state.store().FindPodByUid(awaited->uid);
    return pod && pod->phase == PodPhase::kActive && IsLingering(*pod, state.cluster().settings(), state.now);
  };
  return !reservation.draft && !reservation.pinned() &&
         std::ranges::any_of(reservation.holds, [&](const Hold& hold) {
           return std::ranges::any_of(hold.placement.awaited, lingers) ||
                  std::ranges::any_of(hold.placement.awaited_elsewhere, lingers);
         });
}

// The gang or the job whose pods get one answer, if any.
const Membership* FamilyOf(const Pod& pod) { return pod.gang() != nullptr ? pod.gang() : pod.job(); }

// By priority, then those of begun jobs first, then those of teams below their guarantee, then by age.
std::vector<PodPtr> WaitingPods(Engine& engine) {
  std::vector<std::pair<std::tuple<int32_t, bool, bool>, PodPtr>> line;
  {
    const StateLock state(engine.guarded());
    absl::flat_hash_set<std::string> begun;
    for (const PodPtr& pod : BegunJobs(state->store(), state->ledger())) begun.insert(pod->job()->key);
    state->ForEach(state->tracked_pods, [&](const TrackedPod& tracked) {
      if (!tracked.waiting) return;
      const PodPtr& pod = tracked.question.pod;
      const View& view = *state->view();
      line.push_back(
          {{state->store().PriorityOf(*pod), pod->job() != nullptr && begun.contains(pod->job()->key),
            view.teams != nullptr && IsBelowGuarantee(view.teams->TeamOf(*pod), view)},
           pod});
    });
  }
  std::ranges::sort(line, [](const auto& a, const auto& b) {
    return std::tie(b.first, a.second->created, a.second->ns, a.second->name) <
           std::tie(a.first, b.second->created, b.second->ns, b.second->name);
  });
  std::vector<PodPtr> pods;
  for (auto& [rank, pod] : line) pods.push_back(std::move(pod));
  return pods;
}

std::optional<Question> QuestionOfWaiting(const State& state, const Pod& pod) {
  const TrackedPod* tracked = state.FindTracked(pod.uid);
  // One that the watch has not shown yet may be deleted already.
  if (tracked == nullptr || !tracked->waiting || !state.store().FindPodByUid(pod.uid)) return std::nullopt;
  return state.Refreshed(tracked->question);
}

// A scheduler shows its last refusal until it asks again, and may see no cause to for minutes.
void RefreshReason(State& state, const PodPtr& pod, const Reasons& gist) {
  if (state.FindTracked(pod->uid) == nullptr || gist.empty()) return;
  TrackedPod& tracked = state.Track(pod);
  if (!tracked.shown.empty() && tracked.shown != gist && tracked.refreshes.Allows(state.now)) state.Wake(pod);
}

}  // namespace

void AdoptPending(Engine& engine) {
  const ChangeLock state(engine.guarded());
  for (const PodPtr& pod : state->store().pending()) {
    state->LetOthersIn();
    // Volcano asks about every pending pod in each of its rounds.
    if (!pod->pending->WantsGpu() || (pod->pending->within_queue && !engine.dry_run())) continue;
    if (state->FindTracked(pod->uid) != nullptr || state->ledger().FindByPod(pod->uid)) continue;
    TrackedPod& tracked = state->Track(pod);
    tracked.adopted = tracked.waiting = true;
  }
}

void Revisit(Engine& engine, const std::stop_token& stop) {
  for (const ReservationPtr& reservation : engine.Reservations()) {
    if (!reservation->ready()) DropIfQuickerPlan(engine, reservation->holds.front().placement.pod);
  }
  absl::flat_hash_map<std::string, Reasons> refused_gangs;  // With the gist of why.
  for (const PodPtr& pod : WaitingPods(engine)) {
    if (stop.stop_requested()) return;
    const Membership* family = FamilyOf(*pod);
    if (family != nullptr && refused_gangs.contains(family->key)) {
      RefreshReason(*StateLock(engine.guarded()), pod, refused_gangs.at(family->key));
      continue;
    }
    const std::optional<Question> question = QuestionOfWaiting(*StateLock(engine.guarded()), *pod);
    if (!question) continue;
    const absl::StatusOr<Answer> answer =
        PlanAndCommit(engine, *question, {.abandoned = [&] { return stop.stop_requested(); }});
    if (!answer.ok() || answer->reservation) continue;
    const Reasons gist = GistOf(*answer);
    RefreshReason(*StateLock(engine.guarded()), pod, gist);
    if (!answer->gang.empty() && family != nullptr) refused_gangs[family->key] = gist;
  }
}

void ServeBegunJobs(Engine& engine, const Pod& pod) {
  if (pod.job() == nullptr) return;
  std::vector<Question> questions;
  {
    const StateLock state(engine.guarded());
    if (state->ledger().FindByPod(pod.uid)) return;
    for (const PodPtr& other : BegunJobs(state->store(), state->ledger())) {
      if (other->job()->key == pod.job()->key) return;
      if (state->store().PriorityOf(*other) < state->store().PriorityOf(pod)) continue;
      if (std::optional<Question> question = QuestionOfWaiting(*state, *other))
        questions.push_back(*std::move(question));
    }
  }
  for (const Question& question : questions) PlanAndCommit(engine, question, {}).IgnoreError();
}

// Each new plan can outdate only later ones.
void RenewOutdatedPlans(Engine& engine) {
  for (std::optional<Proposal> last;;) {
    std::optional<Question> question;
    {
      const StateLock state(engine.guarded());
      const Proposal* next = nullptr;
      for (const auto& [subject, proposal] : state->proposals) {
        if (!proposal.outdated || proposal.question.in_rounds || (last && proposal.order <= last->order))
          continue;
        if (next == nullptr || proposal.order < next->order) next = &proposal;
      }
      if (next == nullptr) return;
      last = *next;
      question = state->Refreshed(next->question);
    }
    if (question) PlanAndCommit(engine, *question, {}).IgnoreError();
  }
}

void DropIfQuickerPlan(Engine& engine, const PodPtr& pod) {
  ReservationPtr reservation;
  Request request;
  {
    const StateLock state(engine.guarded());
    reservation = state->ledger().FindByPod(pod->uid);
    if (!reservation || !WaitsTooLong(*state, *reservation)) return;
    if (!state->Track(reservation->holds.front().placement.pod).long_waits.Allows(state->now)) return;
    request = Restrict(*state, state->Track(pod).question).request;
  }
  const Decision quicker = Decide(request);
  if (!quicker.has_plan() || AwaitsLingeringPod(request, quicker)) return;
  const ChangeLock state(engine.guarded());
  const ReservationPtr standing = state->ledger().Find(reservation->id);
  if (!standing || !WaitsTooLong(*state, *standing) || state->cap.TooLarge(quicker)) return;
  state->GiveUp(reservation->id, "it has waited for preemption.maxWait, and there is another plan");
  state->Track(pod).waiting = state->Track(pod).question.by_scheduler;
  if (!pod->by_volcano) state->Wake(pod);
}

void NoteFailedBind(Engine& engine, const PodPtr& pod, const std::string& node) {
  Question question;
  {
    const ChangeLock state(engine.guarded());
    TrackedPod& tracked = state->Track(pod);
    TrackedPod::FailedBinds& failures = tracked.failed_binds[node];
    failures = {failures.count + 1, state->now};
    const ReservationPtr reservation = state->ledger().FindByPod(pod->uid);
    if (failures.count < kBindsBeforeMoving || !reservation || !tracked.question.by_scheduler) return;
    state->GiveUp(reservation->id, absl::StrCat("binding ", pod->Key(), " to ", node, " keeps failing"));
    tracked.waiting = true;
    question = tracked.question;
  }
  PlanAndCommit(engine, question, {}).IgnoreError();  // At once, before others take the room of its gang.
}

}  // namespace cardroom::server
