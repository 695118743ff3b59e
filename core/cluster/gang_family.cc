#include "core/cluster/gang_family.h"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "core/cluster/victim_groups.h"

namespace cardroom {
namespace {

// One gang's members, sorted by what they can do for it.
struct Roster {
  std::string name;
  const GangSpec* spec = nullptr;
  std::vector<PodPtr> counted;
  std::vector<PodPtr> pending;
  std::vector<PodPtr> unfit;  // Pending, but gated or with a request that cannot be served.
};

// The members that make up as many of the role's subgroups as it needs: those that have begun, and then the
// first by their labels. Too few if there are not so many whole ones.
absl::flat_hash_set<const Pod*> InWholeSubgroups(const Roster& roster, const RoleMinimum& role) {
  struct Subgroup {
    std::vector<const Pod*> members;
    int counted = 0;
  };
  std::map<std::vector<std::string_view>, Subgroup> by_labels;
  std::vector<PodPtr> pending = roster.pending;
  std::ranges::sort(pending, {}, [](const PodPtr& p) { return std::tie(p->created, p->name); });
  for (const auto* pods : {&roster.counted, &std::as_const(pending)}) {
    for (const PodPtr& pod : *pods) {
      if (!HasRole(*pod, role)) continue;
      std::vector<std::string_view> values;
      for (const std::string& key : role.subgroup_by) values.push_back(pod->labels.Get(key).value_or(""));
      Subgroup& subgroup = by_labels[values];
      if (std::ssize(subgroup.members) == role.subgroup_size) continue;
      subgroup.members.push_back(pod.get());
      subgroup.counted += int{pods == &roster.counted};
    }
  }
  std::vector<const Subgroup*> whole;
  for (const auto& [values, subgroup] : by_labels) {
    if (std::ssize(subgroup.members) == role.subgroup_size) whole.push_back(&subgroup);
  }
  std::ranges::stable_sort(whole, std::greater(), &Subgroup::counted);
  absl::flat_hash_set<const Pod*> members;
  for (size_t i = 0; i < whole.size() && std::ssize(members) < role.minimum; ++i)
    members.insert(whole[i]->members.begin(), whole[i]->members.end());
  return members;
}

class Finder {
 public:
  Finder(const PodPtr& pod, absl::Span<const PodPtr> siblings, const Store& store, const Ledger& ledger)
      : given_({pod}), store_(store), ledger_(ledger) {
    given_uids_.insert(pod->uid);
    for (const PodPtr& sibling : siblings) {
      if (given_uids_.insert(sibling->uid).second) given_.push_back(sibling);
    }
  }

  Roster RosterOf(const std::string& key) const {
    // Without members it is named by its key, less the part that names the kind of group.
    Roster roster{.name = key.substr(key.find('/') + 1), .spec = store_.SpecOf(key)};
    for (const PodPtr& pod : store_.MembersOf(key)) {
      if (!given_uids_.contains(pod->uid)) Enrol(pod, roster);
    }
    for (const PodPtr& pod : given_) {
      if (pod->gang() == nullptr || pod->gang()->key != key) continue;
      const PodPtr stored = store_.FindPodByUid(pod->uid);
      Enrol(stored != nullptr && !stored->node.empty() ? stored : pod, roster);
      if (roster.spec == nullptr) roster.spec = store_.GangSpecOf(*pod);
      if (roster.spec == nullptr && pod->gang()->declared) roster.spec = &*pod->gang()->declared;
    }
    return roster;
  }

  // Adds the gang, and the gangs that must start with it.
  void Add(const std::string& key, GangFamily& family) {
    if (family.problem || std::ranges::find(family.keys, key) != family.keys.end()) return;
    family.keys.push_back(key);
    const Roster roster = RosterOf(key);
    if (roster.spec == nullptr) {
      family.problem =
          Reason{"GANG_LACKS_SPEC", "gang {} is waiting for {}", {roster.name, MissingSpec(roster)}};
      return;
    }
    if (!roster.spec->problem.empty()) {
      family.problem =
          Reason{"GANG_MALFORMED", "gang {} is malformed: {}", {roster.name, roster.spec->problem}};
      return;
    }
    if (family.no_eviction.empty()) family.no_eviction = roster.spec->no_eviction;
    AddNeeds(roster, family);
    for (const std::string& other : roster.spec->linked) {
      if (!Disowns(other, key, *roster.spec)) Add(other, family);
    }
    if (!roster.spec->parent.empty()) AddSiblings(key, roster, family);
  }

 private:
  // Whether a gang of another namespace does not link this one in return. One that is missing may yet do so.
  bool Disowns(const std::string& other, const std::string& key, const GangSpec& spec) const {
    if (std::ranges::count(spec.foreign, other) == 0) return false;
    const GangSpec* theirs = RosterOf(other).spec;
    return theirs != nullptr && std::ranges::count(theirs->linked, key) == 0;
  }

  void Enrol(const PodPtr& pod, Roster& roster) const {
    if (pod->gang() == nullptr) return;
    roster.name = pod->gang()->name;
    if (pod->phase == PodPhase::kSucceeded) return roster.counted.push_back(pod);
    if (pod->phase != PodPhase::kActive || pod->deadline || ledger_.FindClaim(pod->uid) != nullptr) return;
    const ReservationPtr reservation = ledger_.FindByPod(pod->uid);
    const bool held = reservation && reservation != ledger_.FindByPod(given_.front()->uid);
    if (!pod->node.empty() || held) return roster.counted.push_back(pod);
    const PendingSpec& pending = *pod->pending;
    const bool unfit = pending.gated() || !pending.invalid.empty() || !pending.unsupported.empty();
    (unfit ? roster.unfit : roster.pending).push_back(pod);
  }

  static std::string MissingSpec(const Roster& roster) {
    for (const auto* pods : {&roster.pending, &roster.counted, &roster.unfit}) {
      if (pods->empty()) continue;
      const std::string& name = pods->front()->gang()->spec_name;
      return name.empty() ? "its minimum, which no member or group object gives"
                          : name + ", which does not exist";
    }
    return "its members, of which none exists";
  }

  static Reason Incomplete(const Roster& roster, const RoleMinimum* role, int64_t present, int64_t minimum) {
    std::string unfit;
    if (!roster.unfit.empty()) {
      const Pod& pod = **std::ranges::min_element(roster.unfit, {}, [](const PodPtr& p) { return p->Key(); });
      unfit = absl::StrCat(
          ", and ", pod.Key(), " cannot be scheduled: ",
          pod.pending->gated() ? "it has scheduling gates" : pod.pending->invalid + pod.pending->unsupported);
    }
    return {"GANG_LACKS_MEMBERS",
            "gang {} is waiting for members: {} of {}{} exist{}",
            {roster.name, present, minimum, role == nullptr ? "" : " in role " + role->name, unfit}};
  }

  // `role` is null for the gang's own minimum. `first` is the position of its first candidate.
  static void AddNeed(const Roster& roster, const RoleMinimum* role, size_t first, GangFamily& family) {
    std::optional<absl::flat_hash_set<const Pod*>> chosen;
    if (role != nullptr && !role->subgroup_by.empty()) chosen = InWholeSubgroups(roster, *role);
    const auto in_role = [&](const PodPtr& pod) {
      return chosen ? chosen->contains(pod.get()) : role == nullptr || HasRole(*pod, *role);
    };
    const int64_t minimum = role == nullptr ? roster.spec->minimum : role->minimum;
    const int64_t need = minimum - std::ranges::count_if(roster.counted, in_role);
    if (need <= 0 || family.problem) return;
    std::vector<absl::Time> created;
    for (size_t i = first; i < family.candidates.size(); ++i) {
      GangFamily::Candidate& candidate = family.candidates[i];
      if (!in_role(candidate.pod)) continue;
      candidate.needs.push_back(static_cast<int32_t>(family.needs.size()));
      created.push_back(candidate.pod->created);
    }
    if (std::ssize(created) < need) {
      family.problem = Incomplete(roster, role, minimum - need + std::ssize(created), minimum);
      return;
    }
    std::ranges::nth_element(created, created.begin() + need - 1);
    family.complete_since = std::max(family.complete_since, created[need - 1]);
    family.needs.push_back(static_cast<int32_t>(need));
  }

  void AddNeeds(const Roster& roster, GangFamily& family) const {
    family.have += static_cast<int32_t>(roster.counted.size());
    for (const auto* pods : {&roster.pending, &roster.counted}) {
      for (const PodPtr& pod : *pods) {
        if (pod->phase == PodPhase::kActive)
          family.priority = std::min(family.priority, store_.PriorityOf(*pod));
      }
    }
    if (!roster.spec->is_gang) return;
    const size_t first = family.candidates.size();
    for (const PodPtr& pod : roster.pending) family.candidates.push_back({pod});
    AddNeed(roster, nullptr, first, family);
    for (const RoleMinimum& role : roster.spec->roles) AddNeed(roster, &role, first, family);
  }

  std::string ProblemOfParent(const GangSpec& parent) const {
    if (!parent.problem.empty()) return "is malformed: " + parent.problem;
    if (parent.parent.empty()) return "";
    const auto above = store_.gang_specs.find(parent.parent);
    const bool free =
        above != store_.gang_specs.end() && !above->second.is_gang && above->second.parent.empty();
    return free ? "" : "lies within a further group, and such nesting is not planned for";
  }

  // Of a parent's children, as many as its minimum start together: those that run already, then this one,
  // then the first that are complete.
  void AddSiblings(const std::string& key, const Roster& roster, GangFamily& family) {
    const auto parent = store_.gang_specs.find(roster.spec->parent);
    if (parent == store_.gang_specs.end()) {
      family.problem = Reason{
          "GANG_LACKS_SPEC", "gang {} is waiting for its parent group, which does not exist", {roster.name}};
      return;
    }
    if (const std::string problem = ProblemOfParent(parent->second); !problem.empty()) {
      family.problem = Reason{"GANG_MALFORMED", "gang {} has a parent group that {}", {roster.name, problem}};
      return;
    }
    if (family.no_eviction.empty()) family.no_eviction = parent->second.no_eviction;
    if (!parent->second.is_gang || !parents_seen_.insert(parent->first).second) return;
    int32_t missing = parent->second.minimum - 1;
    std::vector<std::string> complete;
    for (const std::string& sibling : store_.ChildrenOf(parent->first)) {
      if (sibling == key) continue;
      GangFamily alone;
      AddNeeds(RosterOf(sibling), alone);
      if (alone.problem) continue;
      complete.insert(alone.needs.empty() ? complete.begin() : complete.end(), sibling);
    }
    if (std::ssize(complete) < missing) {
      family.problem =
          Reason{"GANG_LACKS_GANGS",
                 "gang {} is waiting for the other gangs of its parent group: {} of {} are complete",
                 {roster.name, std::ssize(complete) + 1, parent->second.minimum}};
    }
    for (const std::string& sibling : complete) {
      if (missing-- > 0) Add(sibling, family);
    }
  }

  std::vector<PodPtr> given_;
  absl::flat_hash_set<std::string_view> given_uids_;
  absl::flat_hash_set<std::string> parents_seen_;
  const Store& store_;
  const Ledger& ledger_;
};

bool Preferred(const GangFamily::Candidate& first, const GangFamily::Candidate& second) {
  const Pod& a = *first.pod;
  const Pod& b = *second.pod;
  return std::tie(b.gang()->task_priority, a.created, a.ns, a.name) <
         std::tie(a.gang()->task_priority, b.created, b.ns, b.name);
}

}  // namespace

std::optional<GangFamily> FindFamily(const PodPtr& pod, absl::Span<const PodPtr> siblings, const Store& store,
                                     const Ledger& ledger) {
  Finder finder(pod, siblings, store, ledger);
  const std::string& key = pod->gang()->key;
  const GangSpec* spec = finder.RosterOf(key).spec;
  if (spec != nullptr && !spec->is_gang && spec->problem.empty()) return std::nullopt;

  GangFamily family{.priority = std::numeric_limits<int32_t>::max()};
  finder.Add(key, family);
  if (family.problem) family.priority = store.PriorityOf(*pod);
  std::erase_if(family.candidates, [](const GangFamily::Candidate& c) { return c.needs.empty(); });
  std::ranges::sort(family.candidates, Preferred);
  return family;
}

}  // namespace cardroom
