#include "core/cluster/jobs.h"

#include <algorithm>
#include <limits>
#include <tuple>

namespace cardroom {
namespace {

// Volcano gives every pod a group, whose minimum is one unless somebody has set it.
bool BoundByGang(const Pod& pod, const Store& store) {
  if (pod.gang() == nullptr) return false;
  const GangSpec* spec = store.SpecOf(pod.gang()->key);
  if (spec == nullptr) spec = store.GangSpecOf(pod);
  return spec == nullptr || !spec->problem.empty() || !spec->linked.empty() || !spec->parent.empty() ||
         (spec->is_gang && (spec->minimum > 1 || !spec->roles.empty()));
}

bool JobNeeds(const Pod& pod) {
  return pod.job() != nullptr && (pod.job()->essential || pod.job()->least_peers > 0);
}

// With the given pods in the place of stored ones that are not bound. By age, then name.
std::vector<PodPtr> PodsOfJob(const PodPtr& pod, absl::Span<const PodPtr> siblings, const Store& store) {
  const std::string& key = pod->job()->key;
  absl::flat_hash_map<std::string_view, PodPtr> by_uid;
  for (const PodPtr& member : store.MembersOf(key)) by_uid[member->uid] = member;
  const auto stand_in = [&](const PodPtr& given) {
    if (given->job() == nullptr || given->job()->key != key) return;
    PodPtr& known = by_uid[given->uid];
    if (known == nullptr || known->node.empty()) known = given;
  };
  std::ranges::for_each(siblings, stand_in);
  stand_in(pod);
  std::vector<PodPtr> pods;
  for (const auto& [uid, member] : by_uid) pods.push_back(member);
  std::erase_if(pods, [](const PodPtr& member) { return !JobNeeds(*member); });
  std::ranges::sort(pods, {}, [](const PodPtr& p) { return std::tie(p->created, p->name); });
  return pods;
}

// How the pods of a job stand.
struct Census {
  std::vector<PodPtr> pending;
  int32_t essential = 0;      // Of those that are pending.
  int32_t missing_peers = 0;  // Beyond the essential ones.
  int32_t size = 0;
  int32_t sized = 0;  // The pods that give a size.
};

Census Count(const std::vector<PodPtr>& pods, const ReservationPtr& own, const Store& store,
             const Ledger& ledger, GangFamily& family) {
  Census census;
  int32_t least_peers = 0;
  for (const PodPtr& pod : pods) {
    const Membership& job = *pod->job();
    const bool active = pod->phase == PodPhase::kActive;
    if (active ? pod->deadline || ledger.FindClaim(pod->uid) != nullptr : pod->phase == PodPhase::kFailed)
      continue;
    if (active) family.priority = std::min(family.priority, store.PriorityOf(*pod));
    family.complete_since = std::max(family.complete_since, pod->created);
    least_peers = std::max(least_peers, job.least_peers);
    census.size = std::max({census.size, job.size, job.least_peers});
    census.sized += int{job.size > 0 || job.least_peers > 0};
    const ReservationPtr held = ledger.FindByPod(pod->uid);
    const bool placed = !active || !pod->node.empty() || (held && held != own);
    census.missing_peers -= int{job.least_peers > 0 && (placed || job.essential)};
    if (placed) {
      ++family.have;
    } else if (!pod->pending->gated() && pod->pending->invalid.empty() && pod->pending->unsupported.empty()) {
      census.pending.push_back(pod);
      census.essential += int{job.essential};
    } else if (job.essential && !family.problem) {
      family.problem = Reason{"JOB_INCOMPLETE", "{} of job {} cannot be scheduled", {pod->Key(), job.name}};
    }
  }
  census.missing_peers = std::max(census.missing_peers + least_peers, 0);
  return census;
}

}  // namespace

std::optional<Job> FindJob(const PodPtr& pod, absl::Span<const PodPtr> siblings, const Store& store,
                           const Ledger& ledger) {
  if (!JobNeeds(*pod) || BoundByGang(*pod, store)) return std::nullopt;
  const Membership& own = *pod->job();
  GangFamily family{.keys = {own.key}, .priority = std::numeric_limits<int32_t>::max()};
  if (const GangSpec* group = store.GangSpecOf(*pod)) family.no_eviction = group->no_eviction;
  const Census census =
      Count(PodsOfJob(pod, siblings, store), ledger.FindByPod(pod->uid), store, ledger, family);
  if (!own.essential && census.missing_peers == 0) return std::nullopt;
  family.needs = {census.essential + census.missing_peers};
  const bool two_needs = census.essential > 0 && census.missing_peers > 0;
  if (two_needs) family.needs.push_back(census.essential);
  for (const PodPtr& member : census.pending) {
    const bool essential = member->job()->essential;
    if (essential || census.missing_peers > 0)
      family.candidates.push_back({member, essential && two_needs ? std::vector{0, 1} : std::vector{0}});
  }
  const int64_t lacking =
      std::max<int64_t>(census.size - census.sized, family.needs[0] - std::ssize(family.candidates));
  if (lacking > 0 && !family.problem)
    family.problem = Reason{"JOB_INCOMPLETE", "job {} still lacks {pod}", {own.name, lacking}};
  return Job{std::move(family), census.size > 0};
}

PodPtr AwaitedBySpare(const Pod& pod, const Store& store, const Ledger& ledger) {
  if (pod.job() == nullptr || pod.job()->essential || BoundByGang(pod, store)) return nullptr;
  PodPtr first;
  for (const PodPtr& other : store.MembersOf(pod.job()->key)) {
    if (other->job()->essential && IsWaiting(*other) && !ledger.FindByPod(other->uid) &&
        (first == nullptr || other->name < first->name))
      first = other;
  }
  return first;
}

std::vector<PodPtr> BegunJobs(const Store& store, const Ledger& ledger) {
  std::map<std::string_view, PodPtr> first;  // By job.
  for (const PodPtr& pod : store.pending()) {
    if (pod->job() == nullptr || !pod->job()->essential || !IsWaiting(*pod) || !pod->pending->WantsGpu() ||
        pod->pending->gated() || ledger.FindByPod(pod->uid))
      continue;
    PodPtr& known = first[pod->job()->key];
    if (known == nullptr || pod->name < known->name) known = pod;
  }
  const auto has_gpus = [&](const PodPtr& pod) {
    return pod->phase == PodPhase::kActive && !pod->deadline &&
           (pod->HasDevices() || (ledger.FindByPod(pod->uid) && pod->pending->WantsGpu()));
  };
  std::vector<PodPtr> begun;
  for (const auto& [key, pod] : first) {
    if (std::ranges::any_of(store.MembersOf(key), has_gpus) && !BoundByGang(*pod, store))
      begun.push_back(pod);
  }
  return begun;
}

}  // namespace cardroom
