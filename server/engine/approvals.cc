#include "server/engine/approvals.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "core/base/status.h"
#include "core/cluster/suppose.h"
#include "server/engine/reserve.h"

namespace cardroom::server {
namespace {

constexpr absl::Duration kStoringTime = absl::Seconds(5);

// What the plan waits for.
Reasons ReasonsFor(const State& state, const Proposal& proposal) {
  if (proposal.state == Proposal::State::kRejected) {
    const std::string& why = state.rejections.at(proposal.id).reason;
    return {{"REJECTED", "plan {} was rejected{}", {proposal.id, why.empty() ? "" : ": " + why}}};
  }
  Reasons reasons = proposal.decision->reasons;
  reasons.insert(reasons.begin(),
                 proposal.state == Proposal::State::kDryRun
                     ? Reason{"DRY_RUN", "dry run: "}
                     : Reason{"AWAITS_APPROVAL", "plan {} awaits approval: ", {proposal.id}});
  return reasons;
}

void Report(State& state, Event::Kind kind, const Proposal& proposal) {
  state.events.push_back({.kind = kind,
                          .pod = proposal.question.pod,
                          .gang = proposal.gang,
                          .message = kind == Event::Kind::kApproved ? "plan " + proposal.id
                                                                    : InWords(ReasonsFor(state, proposal)),
                          .decision = proposal.decision,
                          .plan_id = proposal.id});
}

auto OrderOf(const Request& request) {
  return std::tuple(-int64_t{request.priority}, request.complete_since,
                    request.gang.empty() ? request.members.front().pod->Key() : request.gang);
}

void OutdateLaterPlans(State& state, const Proposal& changed) {
  const auto nodes_of = [](const Decision& plan) {
    absl::flat_hash_set<std::string_view> nodes;
    for (const Placement& placement : plan.placements) nodes.insert(placement.node);
    for (const Victim& victim : plan.victims) nodes.insert(victim.pod->node);
    return nodes;
  };
  const auto touched = nodes_of(*changed.decision);
  for (auto& [subject, later] : state.proposals) {
    if (later.order <= changed.order || later.outdated) continue;
    later.outdated =
        std::ranges::any_of(nodes_of(*later.decision), [&](auto node) { return touched.contains(node); });
    state.news = state.news || later.outdated;
  }
}

DecisionPtr RefusalForOtherPlan() {
  return std::make_shared<const Decision>(Refusal(
      {"ROOM_IN_OTHER_PLAN", "the room that it needs is part of another plan, which awaits approval"}));
}

bool DependsOnAny(const Decision& plan, const std::vector<DecisionPtr>& others) {
  return std::ranges::any_of(others, [&](const DecisionPtr& other) { return DependsOn(plan, *other); });
}

struct Neighbours {
  bool listed = false;                // The request has a plan that awaits approval.
  std::vector<DecisionPtr> earlier;   // The plans before it.
  std::vector<DecisionPtr> standing;  // Those of them that are not rejected, nor follow one that is.
};

Neighbours NeighboursOf(const State& state, const Request& request) {
  Neighbours found;
  std::vector<DecisionPtr> followers;
  const auto order = OrderOf(request);
  const std::string own = SubjectOf(request);
  for (const auto& [subject, proposal] : state.proposals) {
    if (subject == own) found.listed = proposal.awaits_approval();
    if (subject == own || proposal.outdated || proposal.order >= order) continue;
    found.earlier.push_back(proposal.decision);
    if (proposal.awaits_approval()) found.standing.push_back(proposal.decision);
    if (proposal.decision->follows) followers.push_back(proposal.decision);
  }
  std::erase_if(followers, [&](const DecisionPtr& plan) { return !DependsOnAny(*plan, found.standing); });
  found.standing.insert(found.standing.end(), followers.begin(), followers.end());
  return found;
}

absl::StatusOr<Proposal*> FindProposal(State& state, const std::string& id) CARDROOM_LOCKED {
  if (id.empty()) return absl::InvalidArgumentError("plan_id: is required");
  state.Prune();
  for (auto& [subject, proposal] : state.proposals) {
    if (proposal.id != id || proposal.decision->follows) continue;
    if (proposal.state != Proposal::State::kDryRun) return &proposal;
    return absl::FailedPreconditionError("the server runs dry, so it carries no plan out");
  }
  return absl::NotFoundError("there is no plan " + documents::Quoted(id) +
                             "; its victims may have changed, so list the plans again");
}

// Lets the Session carry the plan out in a round in which it finds exactly these victims.
Answer ApproveForRound(State& state, Proposal proposal) {
  Report(state, Event::Kind::kApproved, proposal);
  state.approvals[proposal.id] = {proposal.question.pod->uid, proposal.decision->priced_at};
  state.rejections.erase(proposal.id);
  std::erase_if(state.proposals, [&](const auto& entry) { return entry.second.id == proposal.id; });
  return {.decision = std::move(proposal.decision),
          .gang = std::move(proposal.gang),
          .plan_id = std::move(proposal.id)};
}

absl::StatusOr<Answer> TakeApproved(Engine& engine, const std::string& id) {
  std::optional<Question> question;
  DecisionPtr shown;
  {
    const StateLock state(engine.guarded());
    CARDROOM_ASSIGN(proposal, FindProposal(*state, id));
    question = state->Refreshed(proposal->question);
    shown = proposal->decision;
    if (question && question->in_rounds) return ApproveForRound(*state, *proposal);
  }
  if (!question) return absl::NotFoundError("the plan's pod is no longer pending");
  CARDROOM_ASSIGN(answer, PlanAndCommit(engine, *question, {.approved = shown.get()}));
  if (answer.reservation && answer.plan_id == id) return answer;
  return absl::AbortedError(absl::StrCat(
      "plan ", id, " no longer stands, and was not carried out. Now: ", answer.decision->reason()));
}

}  // namespace

DecisionPtr PlanBesideProposals(Engine& engine, Request& request, DecisionPtr alone) {
  const bool room_is_free = alone->outcome == Outcome::kPlace && alone->displaced.empty();
  if (request.rules.mode != PreemptionMode::kOnApproval || !alone->has_plan() || room_is_free) return alone;
  const Neighbours neighbours = NeighboursOf(*StateLock(engine.guarded()), request);
  if (!alone->needs_approval && !neighbours.listed) return alone;
  // It keeps to its own plan when a later one has been approved first.
  if (neighbours.listed && !alone->displaced.empty()) {
    Request modest = request;
    modest.takes_over = false;
    if (DecisionPtr plan = engine.decision_cache().Decide(modest); plan->has_plan()) {
      request = std::move(modest);
      alone = std::move(plan);
    }
  }
  // A rejection changes no other plan, but keeps no pod from having one either.
  DecisionPtr plan;
  for (const std::vector<DecisionPtr>* plans : {&neighbours.earlier, &neighbours.standing}) {
    if (plans->empty()) return alone;
    Request supposing = Suppose(request, *plans);
    plan = engine.decision_cache().Decide(supposing);
    if (!plan->has_plan() || DependsOnAny(*plan, *plans)) continue;
    request = std::move(supposing);
    return plan;
  }
  if (!alone->needs_approval) return alone;
  if (!plan->has_plan()) return RefusalForOtherPlan();

  auto following = std::make_shared<Decision>(*plan);
  following->needs_approval = following->follows = true;
  return following;
}

Answer Propose(State& state, const Question& question, const Request& request, const DecisionPtr& decision,
               bool dry_run) {
  const std::string id = PlanId(*decision);
  const Proposal before = state.proposals[SubjectOf(request)];
  const bool fresh = before.id != id || before.decision->follows != decision->follows;
  const DecisionPtr refusal = decision->follows ? RefusalForOtherPlan() : nullptr;
  if (refusal) state.NoteRefusal(question.pod, request, refusal);
  Proposal& proposal = state.proposals[SubjectOf(request)];
  proposal = {.id = id,
              .state = dry_run                         ? Proposal::State::kDryRun
                       : state.rejections.contains(id) ? Proposal::State::kRejected
                                                       : Proposal::State::kAwaitingApproval,
              .question = question,
              .gang = request.gang,
              .priority = request.priority,
              .decision = decision,
              .created = fresh ? state.now : before.created,
              .order = OrderOf(request)};
  state.first_picks.Picked(request);
  if ((fresh || before.outdated) && !dry_run) OutdateLaterPlans(state, proposal);
  if (refusal) {
    state.Notify(question.pod, "NoGpuRoom", *refusal);
    return {.decision = refusal, .gang = request.gang, .request = request};
  }
  if (fresh && proposal.state != Proposal::State::kRejected) Report(state, Event::Kind::kProposed, proposal);
  auto told = std::make_shared<Decision>(*decision);
  told->reasons = ReasonsFor(state, proposal);
  state.Notify(question.pod, "PreemptionProposed", *told);
  return {.decision = std::move(told), .gang = request.gang, .plan_id = id};
}

absl::StatusOr<Answer> Approve(Engine& engine, const std::string& id) {
  CARDROOM_ASSIGN(answer, TakeApproved(engine, id));
  const absl::Time deadline = absl::Now() + kStoringTime;
  while (engine.watched() != nullptr &&
         !engine.watched()->ApprovalStored(id, answer.reservation ? answer.reservation->id : 0)) {
    if (absl::Now() > deadline) {
      return absl::DeadlineExceededError("plan " + id +
                                         " is approved, but that is not stored in the cluster yet; if the "
                                         "plan is listed again, approve it again");
    }
    absl::SleepFor(absl::Milliseconds(10));
  }
  return answer;
}

absl::StatusOr<Proposal> Reject(Engine& engine, const std::string& id, const std::string& reason) {
  const StateLock state(engine.guarded());
  CARDROOM_ASSIGN(proposal, FindProposal(*state, id));
  if (proposal->state == Proposal::State::kRejected) return *proposal;
  proposal->state = Proposal::State::kRejected;
  state->rejections[id] = {proposal->question.pod, documents::Printable(reason),
                           proposal->decision->priced_at};
  Report(*state, Event::Kind::kRejected, *proposal);
  // So that the pod's condition shows the rejection.
  if (proposal->question.by_scheduler) state->Wake(proposal->question.pod);
  return *proposal;
}

std::vector<Proposal> ListProposals(Engine& engine) {
  std::vector<Proposal> proposals;
  {
    const StateLock state(engine.guarded());
    state->Prune();
    proposals.reserve(state->proposals.size());
    state->ForEach(state->proposals, [&](const Proposal& proposal) {
      if (!proposal.outdated && !proposal.decision->follows) proposals.push_back(proposal);
    });
  }
  std::ranges::sort(proposals, {}, &Proposal::order);
  return proposals;
}

}  // namespace cardroom::server
