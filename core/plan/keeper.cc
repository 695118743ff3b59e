#include "core/plan/keeper.h"

#include <algorithm>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "core/fit/kept_room.h"
#include "core/fit/member_class.h"
#include "core/plan/planner.h"
#include "core/plan/soonest_place.h"

namespace cardroom {
namespace {

constexpr int64_t kCardsAlwaysAllowed = 16;  // Or a small cluster could keep no node at all.
constexpr int kLooksInOneReview = 256;
// One tenant's hopeless pods must not use the looks up.
constexpr int kFailuresOfOneNamespace = 32;
constexpr int kMostLookDoublings = 4;
// With more, each is looked at less often unless its nodes change, so that looks are left for new jobs.
constexpr int64_t kKeepsInOnePeriod = 64;

absl::Duration LookPeriod(const Settings& settings) {
  return std::clamp(settings.starved_after / 30, absl::Seconds(1), absl::Minutes(1));
}

bool HasWaited(absl::Time since, absl::Time now, const Settings& settings) {
  return since > absl::UnixEpoch() && now - since >= settings.starved_after;
}

// Whether a younger GPU pod of no higher priority runs on a node that the job could use.
bool IsOvertaken(const Request& request) {
  const std::vector<MemberClass> classes = CompileClasses(request, std::nullopt);
  const Moment since = MomentOf(request.complete_since);
  const auto overtook = [&](const Resident& resident) {
    return resident.priority <= request.priority && resident.share > 0 && resident.started >= since &&
           resident.pod->created > request.complete_since;
  };
  return std::ranges::any_of(request.view->index->order, [&](NodeId id) {
    const NodeState& node = *request.view->nodes[id];
    const auto admitted = [&](const MemberClass& member_class) {
      return member_class.pod->pending->WantsGpu() && member_class.Admit(id, node) == Cause::kFits;
    };
    return std::ranges::any_of(classes, admitted) && std::ranges::any_of(node.residents, overtook);
  });
}

// Whether it can be told where the job would fit.
bool CanBeJudged(const Request& request) {
  return !request.refusal && std::ranges::none_of(request.members, [](const Member& member) {
    return !member.unmodelled.empty() && member.only_nodes == nullptr;
  });
}

// Any plan for all of the job will do, but none that takes a person's approval or another's hold.
void AskForAnyPlan(Request& request) {
  request.kept = KeptRule::kPass;
  request.may_start_in_part = false;
  request.takes_over = false;
  request.shown.reset();
  request.settings.solver_steps = 0;
  if (request.rules.mode != PreemptionMode::kAutomatic) request.ForbidEviction({});
}

// The cards that are kept for a team's other jobs count against its max, as if those jobs ran.
void ChargeOtherKeeps(const std::vector<Keep>& keeps, const Keep* own, Request& request) {
  for (QuotaLimit& limit : request.quotas) {
    if (limit.kind != QuotaKind::kTeamMax) continue;
    const TeamTree& teams = *request.view->teams;
    for (const Keep& keep : keeps) {
      const bool ahead =
          own == nullptr || own->nodes.empty() || &keep < own || keep.priority > request.priority;
      if (&keep == own || keep.over || !ahead || keep.priority < request.priority ||
          !teams.Contains(limit.account, teams.TeamOf(*keep.pod)))
        continue;
      for (const KeptNode& node : keep.nodes) limit.left -= node.wanted_cards * kTeamCard;
    }
  }
}

// Deleting the keep's pod renews no deadline: another waiting member takes it on, or else its time is up.
void OutliveDeletedPod(const Store& store, absl::Time now, Keep& keep) {
  if (const PodPtr own = store.FindPodByUid(keep.pod->uid); own != nullptr && !own->deadline) return;
  for (const std::string& uid : keep.members) {
    const PodPtr member = store.FindPodByUid(uid);
    if (member == nullptr || !IsWaiting(*member) || !member->pending->WantsGpu()) continue;
    keep.pod = member;
    return;
  }
  if (keep.nodes.empty()) return;
  keep.over = true;
  keep.until = now;
}

std::vector<std::string> UidsOf(const Request& request) {
  std::vector<std::string> uids;
  uids.reserve(request.members.size());
  for (const Member& member : request.members) uids.push_back(member.pod->uid);
  std::ranges::sort(uids);
  return uids;
}

}  // namespace

int64_t MostKeptCards(const View& view, const Settings& settings) {
  int64_t cards = 0;
  int64_t at_least = kCardsAlwaysAllowed;
  for (const NodeId id : view.index->order) {
    const int64_t own = CardsOf(*view.nodes[id]);
    cards += own;
    at_least = std::max(at_least, own);
  }
  return std::max(cards * settings.max_kept_percent / 100, at_least);
}

void Keeper::Begin(const Cluster& cluster, absl::Time now) {
  settings_ = cluster.settings();
  now_ = now;
  view_ = cluster.view();
  room_ = view_->kept;
  keeps_.clear();
  latest_.clear();
  line_.clear();
  failures_.clear();
  youngest_.reset();
  most_cards_ = looks_ = 0;
  full_ = false;
  if (settings_.starved_after == absl::ZeroDuration()) return;
  if (room_ != nullptr) keeps_ = room_->keeps;
  EndKeeps(cluster);
  LineUp(cluster);
}

void Keeper::EndKeeps(const Cluster& cluster) {
  const absl::Duration rest = std::max(settings_.max_kept_time, settings_.starved_after);
  for (Keep& keep : keeps_) {
    keep.over = keep.over || keep.until <= now_;
    if (!keep.over) OutliveDeletedPod(cluster.store(), now_, keep);
    if (!keep.over && cluster.ledger().FindByPod(keep.pod->uid)) keep.nodes.clear();
  }
  std::erase_if(keeps_, [&](const Keep& keep) {
    if (keep.over) return keep.until + rest <= now_;
    const PodPtr pod = cluster.store().FindPodByUid(keep.pod->uid);
    return pod == nullptr || !IsWaiting(*pod);
  });
  for (size_t i = 0; i < keeps_.size(); ++i) {
    for (const std::string& uid : keeps_[i].members) latest_[uid] = i;
  }
}

void Keeper::LineUp(const Cluster& cluster) {
  const Store& store = cluster.store();
  absl::erase_if(memories_, [&](const auto& entry) {
    const PodPtr pod = store.FindPodByUid(entry.first);
    return pod == nullptr || !IsWaiting(*pod) || cluster.ledger().FindByPod(entry.first) != nullptr;
  });
  for (const PodPtr& pod : store.pending()) {
    const Keep* keep = KeepOf(pod->uid);
    if (keep != nullptr ? keep->pod->uid != pod->uid : !HasWaited(pod->created, now_, settings_)) continue;
    if (!pod->pending->WantsGpu() || pod->pending->gated() || pod->deadline ||
        cluster.ledger().FindByPod(pod->uid))
      continue;
    line_.push_back({pod, store.PriorityOf(*pod), keep != nullptr && !keep->nodes.empty()});
  }
}

Keep* Keeper::KeepOf(const std::string& uid) {
  const auto found = latest_.find(uid);
  return found == latest_.end() || keeps_[found->second].over ? nullptr : &keeps_[found->second];
}

bool Keeper::HasKeepOrRests(const std::string& uid) const {
  const auto found = latest_.find(uid);
  return found != latest_.end() && now_ < keeps_[found->second].until + settings_.starved_after;
}

void Keeper::Look(RequestFor request_for) {
  std::ranges::sort(line_, [](const Waiter& a, const Waiter& b) {
    return std::tie(b.priority, b.has_place, a.pod->created, a.pod->ns, a.pod->name) <
           std::tie(a.priority, a.has_place, b.pod->created, b.pod->ns, b.pod->name);
  });
  for (const Waiter& waiter : std::exchange(line_, {})) {
    if (IsDue(waiter)) LookAt(waiter, request_for(waiter.pod));
  }
}

void Keeper::Refused(const PodPtr& pod, const Request& request) {
  if (settings_.starved_after == absl::ZeroDuration() || !pod->pending->WantsGpu() ||
      !HasWaited(pod->created, now_, settings_) || KeepOf(pod->uid) != nullptr)
    return;
  if (const Waiter waiter{pod, request.priority}; IsDue(waiter)) LookAt(waiter, request);
}

void Keeper::Served(const Plan& plan) {
  for (const Placement& placement : plan.placements) {
    if (Keep* keep = KeepOf(placement.pod->uid)) keep->nodes.clear();
  }
}

bool Keeper::IsDue(const Waiter& waiter) {
  const std::string& uid = waiter.pod->uid;
  const Keep* keep = KeepOf(uid);
  if (looks_ == kLooksInOneReview || (keep != nullptr && keep->pod->uid != uid)) return false;
  const auto known = memories_.find(uid);
  const Memory memory = known == memories_.end() ? Memory{} : known->second;
  if (keep != nullptr && !keep->nodes.empty())
    return memory.due <= now_ || memory.node_versions != VersionsOf(*keep);
  if (full_ || failures_[waiter.pod->ns] == kFailuresOfOneNamespace) return false;
  if (keep == nullptr && (HasKeepOrRests(uid) || !MayBeOvertaken(waiter))) return false;
  if (memory.due <= now_) return true;
  if (memory.lacked_cards == 0) return false;
  if (most_cards_ == 0) most_cards_ = MostKeptCards(*view_, settings_);
  full_ = memory.lacked_cards > CardsLeftFor(waiter.priority, keep);
  return !full_;
}

// Spares most of a long queue that is served in order the closer look of IsOvertaken.
bool Keeper::MayBeOvertaken(const Waiter& waiter) {
  if (!youngest_) {
    youngest_.emplace();
    for (const NodeId id : view_->index->order) {
      for (const Resident& resident : view_->nodes[id]->residents) {
        if (resident.share == 0) continue;
        absl::Time& created = (*youngest_)[resident.priority];
        created = std::max(created, resident.pod->created);
      }
    }
  }
  return std::any_of(youngest_->begin(), youngest_->upper_bound(waiter.priority),
                     [&](const auto& entry) { return entry.second > waiter.pod->created; });
}

void Keeper::LookAt(const Waiter& waiter, std::optional<Request> request) {
  ++looks_;
  const PodPtr& pod = waiter.pod;
  Memory memory = memories_[pod->uid];
  memory.lacked_cards = 0;
  std::vector<std::string> job = request ? UidsOf(*request) : std::vector<std::string>();
  const bool speaks_for_job = std::ranges::binary_search(job, pod->uid);
  if (!speaks_for_job) job = {pod->uid};
  const bool hopeful = speaks_for_job && CanBeJudged(*request) && FindPlace(pod, *std::move(request), memory);
  Keep* keep = KeepOf(pod->uid);
  if (keep != nullptr && !hopeful) keep->nodes.clear();
  if (keep != nullptr) memory.node_versions = VersionsOf(*keep);
  memory.failures = hopeful ? 0 : memory.failures + 1;
  memory.due = now_ + LookPeriod(settings_) * (1 << std::clamp(memory.failures - 1, 0, kMostLookDoublings));
  if (keep != nullptr && !keep->nodes.empty())
    memory.due += LookPeriod(settings_) * (std::ssize(keeps_) / kKeepsInOnePeriod);
  failures_[pod->ns] += int{!hopeful && failures_[pod->ns] < kFailuresOfOneNamespace};
  for (const std::string& uid : job) memories_[uid] = memory;
}

// Whether it has a plan as things are. If it leaves that unused for as long as a hold would last, something
// else is in its way. Then its victims are no longer counted on, and free room is no longer kept.
bool Keeper::CanStart(Request& request, Keep* own, Memory& memory) const {
  if (memory.evicts_nobody) request.ForbidEviction({});
  const Decision plan = Decide(request);
  memory.has_plan_since = plan.has_plan() ? std::min(memory.has_plan_since, now_) : absl::InfiniteFuture();
  if (!plan.has_plan() || now_ - memory.has_plan_since < settings_.hold_time) return plan.has_plan();
  if (!plan.victims.empty()) {
    memory = {.evicts_nobody = true};
    return CanStart(request, own, memory);
  }
  if (own != nullptr) {
    own->until = now_;
    own->over = true;
  }
  return true;
}

// False if the job has no place that could be kept.
bool Keeper::FindPlace(const PodPtr& pod, Request request, Memory& memory) {
  Keep* own = KeepOf(pod->uid);
  AskForAnyPlan(request);
  const auto known = [&](const Member& member) { return HasKeepOrRests(member.pod->uid); };
  if (own == nullptr && (!HasWaited(request.complete_since, now_, settings_) ||
                         std::ranges::any_of(request.members, known) || !IsOvertaken(request)))
    return true;
  RuleOutTakenNodes(own, request);
  if (CanStart(request, own, memory)) return true;
  ChargeOtherKeeps(keeps_, own, request);

  if (most_cards_ == 0) most_cards_ = MostKeptCards(*view_, settings_);
  const int64_t left = CardsLeftFor(request.priority, own);
  Keep placed = own != nullptr ? *own
                               : Keep{.pod = pod,
                                      .waiting_since = request.complete_since,
                                      .since = now_,
                                      .until = now_ + settings_.max_kept_time};
  const bool had_place = !placed.nodes.empty() && placed.cards() <= left;
  placed.gang = request.gang;
  placed.members = UidsOf(request);
  placed.priority = request.priority;
  placed.nodes = FindSoonestPlace(request, placed.nodes, left);
  if (placed.nodes.empty() || placed.cards() > most_cards_) return false;
  if (placed.cards() > left) {
    if (had_place) return true;
    if (own != nullptr) own->nodes.clear();
    memory.lacked_cards = placed.cards();
    full_ = true;
    return true;
  }
  if (own == nullptr) own = &keeps_.emplace_back();
  *own = std::move(placed);
  for (const std::string& uid : own->members) latest_[uid] = own - keeps_.data();
  DisplaceLower(*own);
  return true;
}

// Those that are kept for a job of no lower priority, and those that rest for as long as they were kept.
void Keeper::RuleOutTakenNodes(const Keep* own, Request& request) const {
  for (const Keep& keep : keeps_) {
    if (&keep == own ||
        (keep.over ? keep.until + (keep.until - keep.since) <= now_ : keep.priority < request.priority))
      continue;
    for (Member& member : request.members) {
      if (!member.pod->pending->WantsGpu()) continue;
      for (const KeptNode& node : keep.nodes) member.ruled_out.push_back(node.name);
    }
  }
}

int64_t Keeper::CardsLeftFor(int32_t priority, const Keep* own) const {
  int64_t left = most_cards_;
  for (const Keep& keep : keeps_)
    left -= &keep != own && !keep.over && keep.priority >= priority ? keep.cards() : 0;
  return left;
}

// Takes the place of each keep of lower priority that shares a node with it, or no longer fits the limit.
void Keeper::DisplaceLower(const Keep& placed) {
  std::vector<Keep*> lower;
  for (Keep& keep : keeps_) {
    if (!keep.over && keep.priority < placed.priority) lower.push_back(&keep);
  }
  std::ranges::stable_sort(lower, std::greater(), &Keep::priority);
  int64_t left = CardsLeftFor(placed.priority, nullptr);
  for (Keep* keep : lower) {
    const bool shares = std::ranges::find_first_of(keep->nodes, placed.nodes, {}, &KeptNode::name,
                                                   &KeptNode::name) != keep->nodes.end();
    if (shares || keep->cards() > left) {
      keep->nodes.clear();
      memories_.erase(keep->pod->uid);
    }
    left -= keep->cards();
  }
}

int64_t Keeper::VersionsOf(const Keep& keep) const {
  int64_t sum = 0;
  for (const KeptNode& node : keep.nodes) {
    if (const std::optional<NodeId> id = view_->FindNode(node.name)) sum += view_->nodes[*id]->version;
  }
  return sum;
}

std::shared_ptr<const KeptRoom> Keeper::room() {
  if (keeps_.empty()) return nullptr;
  if (room_ == nullptr || room_->keeps != keeps_) room_ = std::make_shared<const KeptRoom>(KeptRoom{keeps_});
  return room_;
}

void Keeper::Review(Cluster& cluster, absl::Time now) {
  cluster.Publish(now);
  Begin(cluster, now);
  Look([&](const PodPtr& pod) { return std::optional(cluster.BuildRequest(pod, now)); });
  cluster.SetKept(room());
}

}  // namespace cardroom
