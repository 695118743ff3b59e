#include "core/plan/soonest_place.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "core/cluster/suppose.h"
#include "core/fit/fit.h"
#include "core/fit/kept_room.h"
#include "core/plan/planner.h"
#include "core/view/card_usage.h"

namespace cardroom {
namespace {

// Run times have a long tail: the longer a pod has run, the longer it is likely to go on.
constexpr absl::Duration kLeftOfNewPod = absl::Hours(1);
constexpr double kLeftPerAge = 0.25;
// That is only a guess, so a pod is hopeless only if it is far beyond the time for which room is kept.
constexpr int kHopelessFactor = 4;
constexpr absl::Duration kHopelessAtLeast = absl::Hours(24);
// A move gives away the room that has come free so far.
constexpr double kBonusOfPresentNodes = 0.75;

// How long the pod is expected to run yet. Infinite if it is not worth waiting for.
absl::Duration TimeLeft(const Pod& pod, const Request& request) {
  const absl::Time now = request.now;
  if (pod.kind != PodKind::kOrdinary) return absl::InfiniteDuration();
  const absl::Duration age = std::max(now - pod.started.value_or(now), absl::ZeroDuration());
  // One that has outlived its limit has a kubelet that does not enforce it.
  const absl::Duration limit = pod.time_limit - age;
  if (limit < -pod.grace_period - kOverdueAfter) return absl::InfiniteDuration();
  const absl::Duration guess = kLeftOfNewPod + kLeftPerAge * age;
  const absl::Duration most = request.settings.max_kept_time;
  if (pod.ends && guess <= std::max(kHopelessFactor * most, kHopelessAtLeast))
    return std::clamp(limit, absl::ZeroDuration(), guess);
  return limit <= most ? std::max(limit, absl::ZeroDuration()) : absl::InfiniteDuration();
}

// The expected time until the last of them. It is exact for equal, exponentially distributed ones.
absl::Duration TimeUntilAllEnd(std::vector<absl::Duration> left) {
  std::ranges::sort(left, std::greater());
  absl::Duration sum;
  for (int64_t i = 0; i < std::ssize(left); ++i) sum += left[i] / (i + 1);
  return sum;
}

// Room for more members of one class on one node.
struct Opening {
  absl::Duration wait;
  NodeId node = 0;
  int member_class = 0;
  int members = 0;    // How many fit the node then.
  bool last = false;  // No more ever do.
  std::vector<int>
      ending;  // The pods that must have ended: positions among its residents, and then its holds.
};

// Null for the position of a resident.
const HeldRoom* HoldAt(const NodeState& node, int position) {
  return position < std::ssize(node.residents) ? nullptr : &node.holds[position - node.residents.size()];
}

// Lets the pods of one node end, the soonest first, and notes when each further member fits.
class Emptying {
 public:
  Emptying(SearchContext& search, const NodeState& node) : search_(search), node_(node) {
    Room scratch;
    room_ = search.RoomAt(node, Horizon::kLater, scratch);
    const Request& request = search.request();
    for (int i = 0; i < std::ssize(node.residents); ++i) {
      const Resident& resident = node.residents[i];
      if (resident.share > 0 && search.WorthWaitingFor(resident))
        waits_.push_back(std::max(resident.deadline - request.now, absl::ZeroDuration()));
      if (resident.leaving) continue;
      const absl::Duration left = TimeLeft(*resident.pod, request);
      if (request.may_evict() && search.MayEvict(resident)) {
        node.Free(i, room_);
        if (left != absl::InfiniteDuration()) ending_.push_back(i);
      } else if (left != absl::InfiniteDuration()) {
        running_.emplace_back(left, i);
      }
    }
    for (int i = 0; i < std::ssize(node.holds); ++i) {
      const int position = i + static_cast<int>(node.residents.size());
      const absl::Duration left = TimeLeft(*node.holds[i].pod, request);
      if (request.may_evict() && node.holds[i].priority < request.priority) {
        node.Free(node.holds[i], room_);
        ending_.push_back(position);
      } else if (left != absl::InfiniteDuration()) {
        running_.emplace_back(left, position);
      }
    }
    std::ranges::sort(running_);
  }

  void AddOpenings(const MemberClass& member_class, std::vector<Opening>& openings) {
    ClassList classes = {&member_class};
    if (!EndObstacles(classes)) return;
    const size_t before = openings.size();
    for (; std::ssize(classes) <= member_class.most && MakeRoom(classes); classes.push_back(&member_class)) {
      openings.push_back({.wait = TimeUntilAllEnd(waits_),
                          .node = node_.id,
                          .member_class = member_class.id,
                          .members = static_cast<int>(classes.size()),
                          .ending = ending_});
    }
    if (openings.size() > before) openings.back().last = true;
  }

 private:
  // Ends the first running pod of which `wanted` says true. False if there is none.
  bool EndFirst(auto wanted) {
    const auto first = std::ranges::find_if(running_, wanted, &Running::second);
    if (first == running_.end()) return false;
    if (const HeldRoom* held = HoldAt(node_, first->second)) {
      node_.Free(*held, room_);
    } else {
      node_.Free(first->second, room_);
    }
    ending_.push_back(first->second);
    waits_.push_back(first->first);
    running_.erase(first);
    return true;
  }

  bool EndObstacles(ClassSpan classes) {
    if (!search_.MayHaveObstacles(node_, *classes.front())) return true;
    const Obstacles obstacles = search_.ObstaclesOn(node_, classes, Horizon::kLater);
    // Where the cards and the rest are free already, keeping them would not bring the job any nearer.
    if (Assignment cards; !obstacles.residents.empty() &&
                          Fit(search_, node_, classes, node_.now, cards, kStepsForAQuickFit) == Cause::kFits)
      return false;
    for (const int obstacle : obstacles.residents) EndFirst([&](int i) { return i == obstacle; });
    return !obstacles.fixed;
  }

  bool MakeRoom(ClassSpan classes) {
    if (Together(search_, node_, classes) != Cause::kFits) return false;
    for (Assignment cards;;) {
      search_.Renew(kStepsForOneFit);
      const Cause cause = Fit(search_, node_, classes, room_, cards, kStepsForAQuickFit);
      if (cause == Cause::kFits) return true;
      const auto helps = [&](int i) {
        return cause > Cause::kWholeGpus || HoldAt(node_, i) != nullptr || node_.residents[i].share > 0 ||
               node_.residents[i].pod->HasDevices();
      };
      if (!EndFirst(helps)) return false;
    }
  }

  using Running = std::pair<absl::Duration, int>;  // The time that a pod has left, and its position.

  SearchContext& search_;
  const NodeState& node_;
  Room room_;
  std::vector<Running> running_;
  std::vector<int> ending_;
  std::vector<absl::Duration> waits_;
};

// Whether so many idle cards, with CPU and memory, are all the room that the pod needs on the node.
bool AnyIdleCardsDo(const Placement& placement, const NodeState& node) {
  const GpuRequest* request = placement.request();
  if (request == nullptr || placement.counted() || !placement.claims.empty()) return false;
  return node.one_kind && !node.irregular && !node.any_partitions && !request->same_numa &&
         request->filter.ids.empty() && request->filter.not_ids.empty();
}

std::vector<KeptNode> NodesToKeep(const Decision& plan, const View& view) {
  std::map<std::string, KeptNode> by_name;
  for (const Placement& placement : plan.placements) {
    if (!placement.pod->pending->WantsGpu()) continue;
    const NodeState& node = *view.nodes[*view.FindNode(placement.node)];
    KeptNode& kept = by_name[placement.node];
    kept.name = placement.node;
    kept.cards = std::max(CardsOf(node), 1);
    const int64_t cards = AnyIdleCardsDo(placement, node)
                              ? std::max<int64_t>(std::ssize(placement.CardIds()), placement.whole_gpus)
                              : kept.cards;
    kept.wanted_cards = static_cast<int32_t>(std::min<int64_t>(kept.wanted_cards + cards, kept.cards));
    const Scalars scalars = ScalarsOf(*placement.pod, 0);
    for (int i = 0; i < kScalarCount; ++i) kept.scalars[i] += scalars[i];
  }
  std::vector<KeptNode> nodes;
  nodes.reserve(by_name.size());
  for (auto& [name, kept] : by_name) nodes.push_back(std::move(kept));
  return nodes;
}

class PlaceFinder {
 public:
  PlaceFinder(const Request& request, absl::Span<const KeptNode> present) : search_(request) {
    const View& view = search_.view();
    for (const MemberClass& member_class : search_.classes()) {
      if (!member_class.pod->pending->WantsGpu()) continue;
      for (const NodeId id : search_.nodes()) {
        if (member_class.Admit(id, search_.node(id)) == Cause::kFits)
          Emptying(search_, search_.node(id)).AddOpenings(member_class, openings_);
      }
    }
    std::vector<bool> is_present(view.nodes.size());
    for (const KeptNode& kept : present) {
      if (const std::optional<NodeId> id = view.FindNode(kept.name)) is_present[*id] = true;
    }
    for (Opening& opening : openings_) opening.wait *= is_present[opening.node] ? kBonusOfPresentNodes : 1.0;
    std::ranges::stable_sort(openings_, {}, [&](const Opening& opening) {
      return std::tuple(opening.wait, !is_present[opening.node], view.index->rank[opening.node]);
    });
  }

  // From now on a node is used only for as many members as it can ever take. False if that changes nothing.
  bool FillNodes() {
    return std::erase_if(openings_, [](const Opening& opening) { return !opening.last; }) > 0;
  }

  // The place within the fewest of the first openings.
  std::vector<KeptNode> Find() const {
    const std::optional<size_t> fewest = FewestOpenings();
    if (!fewest) return {};
    size_t too_few = *fewest - 1;
    size_t enough = *fewest;
    std::vector<KeptNode> place = PlaceWithin(enough);
    for (size_t step = 1; place.empty(); step *= 4) {
      if (enough == openings_.size()) return {};
      too_few = enough;
      enough = std::min(enough + step, openings_.size());
      place = PlaceWithin(enough);
    }
    while (enough - too_few > 1) {
      const size_t middle = (too_few + enough) / 2;
      std::vector<KeptNode> sooner = PlaceWithin(middle);
      (sooner.empty() ? too_few : enough) = middle;
      if (!sooner.empty()) place = std::move(sooner);
    }
    return place;
  }

 private:
  // With fewer, the members would not fit even if no rule tied them. Nothing if all openings are too few.
  std::optional<size_t> FewestOpenings() const {
    const Request& request = search_.request();
    int64_t missing = std::ranges::max(request.needs);
    for (const Member& member : request.members) missing -= int{!member.pod->pending->WantsGpu()};
    std::map<std::pair<NodeId, int>, int> fitting;
    for (size_t i = 0; i < openings_.size(); ++i) {
      const Opening& opening = openings_[i];
      missing -=
          opening.members - std::exchange(fitting[{opening.node, opening.member_class}], opening.members);
      if (missing <= 0) return i + 1;
    }
    return std::nullopt;
  }

  std::vector<KeptNode> PlaceWithin(size_t count) const {
    std::vector<std::set<NodeId>> nodes(search_.classes().size());
    std::set<std::pair<NodeId, int>> ending;
    for (const Opening& opening : absl::MakeConstSpan(openings_).first(count)) {
      nodes[opening.member_class].insert(opening.node);
      for (const int position : opening.ending) ending.emplace(opening.node, position);
    }
    const auto ends = std::make_shared<Decision>();
    std::vector<Hold> holds;
    for (const auto& [id, position] : ending) {
      const NodeState& node = search_.node(id);
      if (const HeldRoom* held = HoldAt(node, position)) {
        holds.push_back({{.pod = held->pod, .node = node.node->name}});
      } else {
        ends->victims.push_back({node.residents[position].pod});
      }
    }
    Request later = Suppose(search_.request(), {DecisionPtr(ends)});
    if (!holds.empty()) LeaveOutHolds(holds, later);
    later.reach = std::max(later.reach, Reach::kWaiting);
    later.rules.max_exit_time = absl::InfiniteDuration();
    for (const MemberClass& member_class : search_.classes()) {
      if (!member_class.pod->pending->WantsGpu()) continue;
      const auto names = std::make_shared<std::vector<std::string>>();
      for (const NodeId id : nodes[member_class.id]) names->push_back(search_.node(id).node->name);
      for (const int member : member_class.members) later.members[member].only_nodes = names;
    }
    return NodesToKeep(Decide(later), search_.view());
  }

  SearchContext search_;
  std::vector<Opening> openings_;  // The soonest first.
};

}  // namespace

std::vector<KeptNode> FindSoonestPlace(const Request& request, absl::Span<const KeptNode> present,
                                       int64_t most_cards) {
  PlaceFinder finder(request, present);
  const Keep soonest{.nodes = finder.Find()};
  if (soonest.cards() <= most_cards || !finder.FillNodes()) return soonest.nodes;
  const Keep tighter{.nodes = finder.Find()};
  return !tighter.nodes.empty() && tighter.cards() < soonest.cards() ? tighter.nodes : soonest.nodes;
}

}  // namespace cardroom
