#include "server/engine/restrictions.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/engine/elastic_quota.h"

namespace cardroom::server {
namespace {

// After this many failed binds a node is left alone for a while, even if there is no other place.
constexpr int kBindsBeforeResting = 8;
constexpr absl::Duration kRestTime = absl::Minutes(1);
// Room that it gave up would be won back by another eviction, so it may not evict for longer each time.
constexpr int kMostDoublings = 6;

bool SameConstraints(const Member& a, const Member& b) {
  return a.unmodelled == b.unmodelled && a.pod->anti_affinity == b.pod->anti_affinity &&
         a.pod->demand->related_pods == b.pod->demand->related_pods;
}

// What the scheduler has said about some members that stand alike with it.
struct Peers {
  const Member* example = nullptr;
  const Asker* latest = nullptr;  // Of those that have had an offer.
  std::vector<std::string> ruled_out;
};

// For each member, its position in `peers`.
std::vector<size_t> GroupPeers(const Books& books, const Request& request, std::vector<Peers>& peers) {
  std::vector<size_t> positions;
  for (const Member& member : request.members) {
    auto group =
        std::ranges::find_if(peers, [&](const Peers& p) { return SameConstraints(*p.example, member); });
    if (group == peers.end()) group = peers.insert(peers.end(), {.example = &member});
    positions.push_back(group - peers.begin());
    const Asker* asker = books.FindAsker(member.pod->uid);
    if (asker == nullptr) continue;
    if (asker->offers.nodes() && (!group->latest || group->latest->asked_at < asker->asked_at)) {
      group->latest = asker;
    }
    for (const auto& [node, until] : asker->ruled_out) {
      if (until > books.now && std::ranges::count(group->ruled_out, node) == 0)
        group->ruled_out.push_back(node);
    }
  }
  return positions;
}

void LimitToOffer(const Question& question, const Asker* source, Member& member, Narrowed& narrowed) {
  static const NodeList kNoNodes = std::make_shared<const std::vector<std::string>>();
  Request& request = narrowed.request;
  const std::string constraints = absl::StrJoin(member.unmodelled, ", ");
  if (source != nullptr) {
    member.only_nodes = source->offers.nodes();
    const std::vector<std::string>& required = source->offers.required_victims();
    request.required_victims.insert(required.begin(), required.end());
    if (source->offers.complete()) return;
    ForbidEviction(
        request,
        "the scheduler has offered only a sample of the nodes so far, and only it can check " + constraints);
    narrowed.need_offers.push_back(source->question.pod);
  } else if (!question.by_scheduler) {
    ForbidEviction(request,
                   absl::StrCat("only its scheduler can check ", constraints, " for ", member.pod->Key(),
                                "; say which nodes pass, with preempt_offer or only_nodes"));
  } else if (member.pod->demand->WantsGpu()) {
    member.only_nodes = kNoNodes;
    ForbidEviction(request, absl::StrCat("the scheduler has offered no nodes for ", member.pod->Key(),
                                         " yet, and only it can check ", constraints));
    narrowed.need_offers.push_back(member.pod);
  } else {
    // An extender is never asked about it, so no offer will come.
    ForbidEviction(
        request,
        absl::StrCat(member.pod->Key(), " is not bound yet, and only the scheduler can check ", constraints));
  }
}

void ApplyOffers(const Books& books, const Question& question, Narrowed& narrowed) {
  std::vector<Peers> peers;
  const std::vector<size_t> positions = GroupPeers(books, narrowed.request, peers);
  for (size_t i = 0; i < positions.size(); ++i) {
    Member& member = narrowed.request.members[i];
    member.ruled_out = peers[positions[i]].ruled_out;
    if (member.unmodelled.empty()) continue;
    narrowed.unmodelled = true;
    const Asker* own = books.FindAsker(member.pod->uid);
    const bool has_own = own != nullptr && own->offers.nodes() && own->offers.complete();
    LimitToOffer(question, has_own ? own : peers[positions[i]].latest, member, narrowed);
  }
}

void ApplyFailedBinds(const Books& books, Narrowed& narrowed) {
  Request& request = narrowed.request;
  for (size_t i = 0; i < request.members.size(); ++i) {
    const Asker* asker = books.FindAsker(request.members[i].pod->uid);
    if (asker == nullptr) continue;
    int total = 0;
    for (const auto& [node, failures] : asker->failed_binds) total += failures.count;
    for (const auto& [node, failures] : asker->failed_binds) {
      if (failures.count < kBindsBeforeMoving) continue;
      narrowed.troubled.resize(request.members.size());
      narrowed.troubled[i].push_back(node);
      if (failures.count < kBindsBeforeResting) continue;
      if (books.now < failures.last + kRestTime) request.members[i].ruled_out.push_back(node);
      const int doublings = std::min(total - kBindsBeforeResting + 1, kMostDoublings);
      if (const absl::Time until = failures.last + kRestTime * (1 << doublings); books.now < until) {
        ForbidEviction(request, "binding " + request.members[i].pod->Key() + " keeps failing", until);
      }
    }
  }
}

void ApplyBackoff(Books& books, Request& request) {
  books.backoff.Update(books.store(), books.now);
  absl::Time until = absl::InfinitePast();
  for (const Member& member : request.members)
    until = std::max(until, books.backoff.BarredUntil(*member.pod));
  if (until <= books.now) return;
  ForbidEviction(request,
                 "this workload has evicted in vain repeatedly, and is backing off until " +
                     absl::FormatTime("%H:%M:%S UTC", until, absl::UTCTimeZone()),
                 until);
}

}  // namespace

bool NeedsOffers(const Store& store, const Pod& pod) {
  return !pod.demand->unmodelled.empty() || !pod.anti_affinity.empty() || store.Repels(pod);
}

void ApplyMode(PreemptionMode mode, Request& request) {
  request.rules.mode = std::max(request.rules.mode, mode);
  if (mode == PreemptionMode::kNever) ForbidEviction(request, "the config sets preemption.mode to Never");
}

void ForbidEviction(Request& request, std::string reason, absl::Time until) {
  if (!request.no_eviction.empty()) return;
  request.no_eviction = std::move(reason);
  request.retry_at = until;
}

Narrowed Narrow(Books& books, const Question& question, Request whole) {
  Narrowed narrowed{.request = std::move(whole)};
  Request& request = narrowed.request;
  if (!request.refusal) request.refusal = RefusalForQuotaDoubt(books, request);
  if (request.refusal) return narrowed;
  ApplyMode(books.mode, request);
  request.reach = std::min(request.reach, question.reach);
  request.spared.insert(question.spared.begin(), question.spared.end());
  for (const auto& [uid, until] : books.spared) {
    if (until > books.now) request.spared.insert(uid);
  }
  for (Member& member : request.members) member.only_nodes = question.only_nodes;
  if (question.by_scheduler || question.unchecked) ApplyOffers(books, question, narrowed);
  ApplyFailedBinds(books, narrowed);
  ApplyBackoff(books, request);
  return narrowed;
}

Narrowed Narrow(Books& books, const Question& question) {
  return Narrow(books, question, books.cluster.RequestFor(question.pod, books.now, question.siblings));
}

Request NarrowAlone(Books& books, const Question& question) {
  return Narrow(books, question, books.cluster.RequestForOne(question.pod, books.now)).request;
}

}  // namespace cardroom::server
