#include "server/engine/proposals.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "server/engine/memo.h"
#include "server/engine/status.h"

namespace cardroom::server {
namespace {

std::string Describe(const Books& books, const Proposal& proposal) {
  switch (proposal.state) {
    case Proposal::State::kAwaitingApproval:
      return absl::StrCat("plan ", proposal.id, " awaits approval: ", proposal.decision->reason);
    case Proposal::State::kDryRun:
      return "dry run: " + proposal.decision->reason;
    case Proposal::State::kRejected:
      break;
  }
  const std::string& reason = books.rejections.at(proposal.id).reason;
  return absl::StrCat("plan ", proposal.id, " was rejected", reason.empty() ? "" : ": ", reason);
}

void Report(Books& books, Event::Kind kind, const Proposal& proposal) {
  books.events.push_back({.kind = kind,
                          .pod = proposal.question.pod,
                          .gang = proposal.gang,
                          .message = Describe(books, proposal),
                          .decision = proposal.decision,
                          .plan_id = proposal.id});
}

}  // namespace

std::string PlanId(const Decision& decision) {
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a.
  const auto add = [&](const std::string& uid) {
    for (const char c : uid + "\n") hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  };
  for (const Placement& placement : decision.placements) add(placement.pod->uid);
  for (const Victim& victim : decision.victims) add(victim.pod->uid);
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

Answer Propose(Books& books, const Question& question, const Request& request, const DecisionPtr& decision,
               bool dry_run) {
  const std::string id = PlanId(*decision);
  Proposal& proposal = books.proposals[SubjectOf(request)];
  const bool fresh = proposal.id != id;
  proposal = {.id = id,
              .state = dry_run                         ? Proposal::State::kDryRun
                       : books.rejections.contains(id) ? Proposal::State::kRejected
                                                       : Proposal::State::kAwaitingApproval,
              .question = question,
              .gang = request.gang,
              .priority = request.priority,
              .decision = decision,
              .created = fresh ? books.now : proposal.created};
  if (fresh && proposal.state != Proposal::State::kRejected) Report(books, Event::Kind::kProposed, proposal);
  auto told = std::make_shared<Decision>(*decision);
  told->reason = Describe(books, proposal);
  books.Notify({question.pod, "PreemptionProposed", told->reason});
  return {.decision = std::move(told), .gang = request.gang, .plan_id = id};
}

absl::StatusOr<Proposal*> FindProposal(Books& books, const std::string& id) {
  if (id.empty()) return absl::InvalidArgumentError("plan_id: is required");
  books.Prune();
  for (auto& [subject, proposal] : books.proposals) {
    if (proposal.id == id) return &proposal;
  }
  return absl::NotFoundError("there is no plan " + documents::Quoted(id) +
                             "; its victims may have changed, so list the plans again");
}

Answer ApproveForRound(Books& books, Proposal proposal) {
  Report(books, Event::Kind::kApproved, proposal);
  books.events.back().message = "plan " + proposal.id;
  books.approvals[proposal.id] = proposal.question.pod->uid;
  books.rejections.erase(proposal.id);
  std::erase_if(books.proposals, [&](const auto& entry) { return entry.second.id == proposal.id; });
  return {.decision = std::move(proposal.decision),
          .gang = std::move(proposal.gang),
          .plan_id = std::move(proposal.id)};
}

absl::StatusOr<Proposal> Reject(Books& books, const std::string& id, const std::string& reason) {
  CARDROOM_ASSIGN(proposal, FindProposal(books, id));
  if (proposal->state == Proposal::State::kDryRun) {
    return absl::FailedPreconditionError("the server runs dry, so it carries no plan out");
  }
  if (proposal->state == Proposal::State::kRejected) return *proposal;
  proposal->state = Proposal::State::kRejected;
  books.rejections[id] = {proposal->question.pod, documents::Printable(reason)};
  Report(books, Event::Kind::kRejected, *proposal);
  // So that the pod's condition shows the rejection.
  if (proposal->question.by_scheduler) books.Wake(proposal->question.pod);
  return *proposal;
}

std::vector<Proposal> ListProposals(Books& books) {
  books.Prune();
  std::vector<Proposal> proposals;
  for (const auto& [subject, proposal] : books.proposals) proposals.push_back(proposal);
  std::ranges::stable_sort(proposals, [](const Proposal& a, const Proposal& b) {
    return a.priority != b.priority ? a.priority > b.priority : a.created < b.created;
  });
  return proposals;
}

}  // namespace cardroom::server
