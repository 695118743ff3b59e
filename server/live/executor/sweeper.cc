#include "server/live/executor/sweeper.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "adapters/kubeapi/json.h"
#include "server/journal/log.h"
#include "server/live/executor/evictor.h"
#include "server/live/records/keep_record.h"

namespace cardroom::server {
namespace {

// How long a mark is left alone after it was seen, or after an attempt to remove it.
constexpr absl::Duration kMarkPatience = absl::Seconds(2);
// A group that has gone on for longer without some of its members can do without them.
constexpr absl::Duration kLongestDoom = absl::Minutes(15);
// A node that is mended may get no pod for a long time, since packing prefers those in use.
constexpr absl::Duration kLongestProbation = absl::Minutes(30);

// The first start on a large cluster finds many, and must not hold up the rest of a sweep.
constexpr size_t kAllocationsInOneSweep = 20;

bool Runs(const PodPtr& pod) { return pod && !pod->deadline && pod->phase == PodPhase::kActive; }

bool IsBeingBound(const State& state, const std::string& uid) {
  const ReservationPtr held = state.ledger().FindByPod(uid);
  return held && held->Find(uid)->state == HoldState::kBinding;
}

// A victim's record has only the UID of a preemptor in another namespace, and operators are told more.
void IdentifyPreemptor(const Store& store, Event& eviction) {
  const PodPtr pod = eviction.pod->name.empty() ? store.FindPodByUid(eviction.pod->uid) : nullptr;
  if (!pod) return;
  eviction.pod = pod;
  eviction.priority = store.PriorityOf(*pod);
  if (pod->gang() != nullptr) eviction.gang = pod->gang()->name;
}

}  // namespace

void Sweeper::NotePod(simdjson::dom::element object, const Pod& pod) {
  Marks marks;
  simdjson::dom::array conditions;
  if (!pod.deadline && object["status"]["conditions"].get(conditions) == simdjson::SUCCESS) {
    for (const simdjson::dom::element condition : conditions) {
      std::string_view type;
      if (condition["type"].get(type) != simdjson::SUCCESS) continue;
      if (type == kube::kHoldCondition)
        marks.spent_hold = !pod.node.empty() || pod.phase != PodPhase::kActive;
      if (type == kube::kAllocationCondition) marks.unbound_allocation = pod.node.empty();
      if (type == kVictimCondition) marks.victim = kubeapi::Text(condition["message"]);
      if (type == kApprovalCondition) marks.approval = kubeapi::Text(condition["message"]);
      if (type == kube::kKeptCondition) marks.keep = kubeapi::Text(condition["message"]);
      if (type == kDisruptionCondition) {
        marks.disrupted = kubeapi::Text(condition["message"]).starts_with(kDisruptionPrefix);
      }
    }
  }
  if (!marks.spent_hold && !marks.unbound_allocation && !marks.disrupted && marks.victim.empty() &&
      marks.approval.empty() && marks.keep.empty()) {
    return ForgetPod(pod.Key());
  }
  marks.identity = {.ns = pod.ns, .name = pod.name, .uid = pod.uid};
  marks.version = kubeapi::Text(object["metadata"]["resourceVersion"]);
  const MutexLock lock(mutex_);
  const auto known = pods_.find(pod.Key());
  marks.due = known != pods_.end() ? known->second.due : absl::Now() + kMarkPatience;
  pods_[pod.Key()] = std::move(marks);
}

void Sweeper::ForgetPod(const std::string& key) {
  const MutexLock lock(mutex_);
  pods_.erase(key);
}

void Sweeper::TakeUp(State& state) {
  const MutexLock lock(mutex_);
  absl::flat_hash_set<std::string> broken;
  for (const auto& [key, marks] : pods_) {
    const PodPtr pod = state.store().FindPodByUid(marks.identity.uid);
    if (!Runs(pod)) continue;
    if (pod->node.empty()) RestoreApprovals(marks.approval, pod, state);
    std::optional<VictimRecord> record = ReadVictimRecord(marks.victim, pod);
    if (!record || state.now - record->created > kLongestDoom || state.mode == PreemptionMode::kNever)
      continue;
    const PodPtr next = state.store().FindPodByUid(record->next);
    if (!next || next->deadline) broken.insert(record->ring);
    IdentifyPreemptor(state.store(), record->eviction);
    doomed_[pod->uid] = *std::move(record);
  }
  absl::erase_if(doomed_, [&](const auto& entry) { return !broken.contains(entry.second.ring); });
}

bool Sweeper::Doomed(const std::string& uid) const {
  const MutexLock lock(mutex_);
  return doomed_.contains(uid);
}

bool Sweeper::Stored(const std::string& plan_id) const {
  const MutexLock lock(mutex_);
  return std::ranges::any_of(pods_, [&](const auto& entry) {
    const Marks& marks = entry.second;
    return !marks.approval.empty() && Approves(marks.approval, marks.identity.uid, plan_id);
  });
}

void Sweeper::Sweep(bool may_evict) {
  if (may_evict) FinishGroups();
  WriteApprovals();
  RemoveMarks();
  std::erase_if(tried_, [](const auto& entry) { return entry.second + kMarkPatience <= absl::Now(); });
  CorrectRecords();
  VoidRecords();
  StoreRests();
  StoreKeeps();
  StoreAllocations();
}

void Sweeper::FinishGroups() {
  std::vector<Event> due;
  {
    const StateLock state(engine_.guarded());
    const MutexLock lock(mutex_);
    absl::erase_if(doomed_, [&](const auto& entry) {
      const Claim* claim = state->ledger().FindClaim(entry.first);
      return !Runs(state->store().FindPodByUid(entry.first)) || (claim != nullptr && claim->evicted);
    });
    for (const auto& [uid, record] : doomed_) {
      if (state->ledger().FindClaim(uid) == nullptr) due.push_back(record.eviction);
    }
  }
  for (Event& event : due) {
    if (!event.victim) continue;
    const PodPtr pod = event.victim->pod;
    const absl::Status status = RemoveVictim(calls_, engine_.config().settings, *pod, event);
    if (IsTransient(status) && !absl::IsResourceExhausted(status)) return;
    if (status.ok()) {
      announcer_.Tell(event);
    } else {
      event.kind = Event::Kind::kFailed;
      event.message = absl::StrCat("cannot evict ", pod->Key(), ": ", status.message());
    }
    const StateLock state(engine_.guarded());
    if (!absl::IsNotFound(status)) state->events.push_back(std::move(event));
    const MutexLock lock(mutex_);
    doomed_.erase(pod->uid);
  }
}

void Sweeper::WriteApprovals() {
  std::vector<std::pair<Pod, std::string>> due;
  {
    const StateLock state(engine_.guarded());
    std::map<std::string, std::string> wanted = WriteApprovalRecords(*state);
    const MutexLock lock(mutex_);
    for (const auto& [key, marks] : pods_) {
      if (marks.approval.empty()) continue;
      if (wanted[marks.identity.uid] == marks.approval) wanted.erase(marks.identity.uid);
    }
    std::erase_if(sent_,
                  [&](const auto& entry) { return entry.second.second + kMarkPatience <= state->now; });
    for (auto& [uid, record] : wanted) {
      const PodPtr pod = state->store().FindPodByUid(uid);
      if (!pod || MustNotBeWritten(*pod) || (sent_.contains(uid) && sent_.at(uid).first == record)) continue;
      sent_[uid] = {record, state->now};
      due.emplace_back(Pod{.ns = pod->ns, .name = pod->name, .uid = uid}, std::move(record));
    }
  }
  for (const auto& [pod, record] : due) {
    calls_.SetCondition(pod, kApprovalCondition, "PlanReviewed", record).IgnoreError();
  }
}

// Not while the pod has a hold: a write would void its Binding.
void Sweeper::StoreKeeps() {
  std::vector<std::pair<PodPtr, std::string>> due;
  {
    const StateLock state(engine_.guarded());
    std::map<std::string, std::string> wanted = WriteKeepRecords(*state);
    const MutexLock lock(mutex_);
    for (const auto& [key, marks] : pods_) {
      if (!marks.keep.empty() && wanted[marks.identity.uid] == marks.keep) wanted.erase(marks.identity.uid);
    }
    for (auto& [uid, record] : wanted) {
      const PodPtr pod = state->store().FindPodByUid(uid);
      if (pod && !MustNotBeWritten(*pod) && !state->ledger().FindByPod(uid) &&
          due.size() < kAllocationsInOneSweep && IsDue("keep " + uid))
        due.emplace_back(pod, std::move(record));
    }
  }
  for (const auto& [pod, record] : due) {
    const absl::Status status = calls_.SetCondition(*pod, kube::kKeptCondition, "RoomKept", record);
    if (status.ok() || absl::IsNotFound(status)) continue;
    if (IsTransient(status)) return;
    if (IsDue("warn of keeps"))
      Log(Severity::kWarning,
          absl::StrCat("cannot store the room kept for ", pod->Key(), ": ", status.message()));
  }
}

void Sweeper::RemoveMarks() {
  std::vector<std::pair<Marks, std::vector<std::string_view>>> due;
  {
    const StateLock state(engine_.guarded());
    const MutexLock lock(mutex_);
    for (auto& [key, marks] : pods_) {
      if (state->now < marks.due) continue;
      const std::string& uid = marks.identity.uid;
      if (const PodPtr pod = state->store().FindPodByUid(uid); pod && MustNotBeWritten(*pod)) continue;
      const bool spared = state->ledger().FindClaim(uid) == nullptr && !doomed_.contains(uid);
      std::vector<std::string_view> types;
      if (marks.spent_hold) types.push_back(kube::kHoldCondition);
      if (marks.unbound_allocation && !IsBeingBound(*state, uid)) types.push_back(kube::kAllocationCondition);
      if (spared && marks.disrupted) types.push_back(kDisruptionCondition);
      if (spared && !marks.victim.empty()) types.push_back(kVictimCondition);
      if (types.empty()) continue;
      marks.due = state->now + kMarkPatience;
      due.emplace_back(marks, std::move(types));
    }
  }
  for (const auto& [marks, types] : due) {
    calls_.RemoveConditions(marks.identity, types, marks.version).IgnoreError();
  }
}

bool Sweeper::IsDue(const std::string& write) { return tried_.try_emplace(write, absl::Now()).second; }

void Sweeper::CorrectRecords() {
  if (!StateLock(engine_.guarded())->shared_turns.empty()) {
    const ChangeLock state(engine_.guarded());
    state->shared_turns.Finish(state->cluster());
  }
  const std::map<std::string, Placement> due = StateLock(engine_.guarded())->shared_turns.corrections;
  for (const auto& [uid, real] : due) {
    if (!IsDue("correct " + uid)) continue;
    const absl::Status status = calls_.Annotate(*real.pod, engine_.CorrectionOf(real));
    if (IsTransient(status)) continue;
    StateLock(engine_.guarded())->shared_turns.corrections.erase(uid);
    Log(Severity::kWarning,
        absl::StrCat(
            "pod ", real.pod->Key(), " was given the cards of another member of its gang; ",
            status.ok() ? "its record now says so" : "cannot correct its record: ", status.message()));
  }
}

// Not while pods share a turn at the node, since their cards may yet be corrected.
void Sweeper::StoreAllocations() {
  std::vector<PodPtr> due;
  {
    const StateLock state(engine_.guarded());
    std::set<std::string>& unstored = state->unstored_allocations;
    for (auto uid = unstored.begin(); uid != unstored.end() && due.size() < kAllocationsInOneSweep;) {
      const PodPtr pod = state->store().FindPodByUid(*uid);
      if (pod && !MustNotBeWritten(*pod) && !state->shared_turns.IsOpen(pod->node) && IsDue("store " + *uid))
        due.push_back(pod);
      uid = pod ? std::next(uid) : unstored.erase(uid);
    }
  }
  for (const PodPtr& pod : due) {
    const absl::Status status = calls_.SetCondition(*pod, kube::kAllocationCondition, kAllocatedReason,
                                                    WriteAllocationRecord(pod->uid, pod->node, pod->gpu));
    if (status.ok() || absl::IsNotFound(status)) continue;
    if (IsTransient(status)) return;
    if (IsDue("warn of allocations"))
      Log(Severity::kWarning,
          absl::StrCat("cannot store the allocation of ", pod->Key(), ": ", status.message()));
  }
}

// Not while pods share a turn at the node: one of them may be due the record of a pod that overtook it.
void Sweeper::VoidRecords() {
  std::map<std::string, PodPtr> due;
  {
    const StateLock state(engine_.guarded());
    for (const auto& [key, pod] : state->unread_records) {
      const bool awaited = std::ranges::any_of(state->store().PodsOn(pod->node),
                                               [](const PodPtr& p) { return p->hand_off.awaited; });
      if (!awaited && !state->shared_turns.IsOpen(pod->node)) due.emplace(key, pod);
    }
  }
  for (const auto& [key, pod] : due) {
    if (!IsDue(pod->uid)) continue;
    calls_.Annotate(*pod, engine_.converter().dialect(pod->gpu.recorded_by)->VoidRecord()).IgnoreError();
  }
}

void Sweeper::StoreRests() {
  Rests::Changes due = StateLock(engine_.guarded())->rests.unstored();
  if (IsDue("probations")) {
    const ViewPtr view = engine_.view();
    const absl::Time lapsed = absl::Now() - kLongestProbation;
    for (const NodeId id : view->index->order) {
      const Node& node = *view->nodes[id]->node;
      if (node.rest && node.rest->until < lapsed) due.try_emplace(node.name);
    }
  }
  for (const auto& [node, rest] : due) {
    if (!IsDue(absl::StrCat(node, "/", rest ? absl::ToUnixSeconds(rest->until) : 0))) continue;
    if (const absl::Status status = calls_.SetRest(node, rest); !status.ok() && !absl::IsNotFound(status))
      Log(Severity::kWarning, absl::StrCat("cannot store the rest of node ", node, ": ", status.message()));
  }
}

}  // namespace cardroom::server
