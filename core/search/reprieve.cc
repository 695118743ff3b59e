#include "core/search/reprieve.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "core/fit/fit.h"
#include "core/search/gang_search.h"

namespace cardroom {
namespace {

class Trimmer {
 public:
  Trimmer(Search& search, const Sketch& sketch)
      : search_(search),
        victims_(search),
        horizon_(sketch.horizon),
        gone_(sketch.victims.begin(), sketch.victims.end()),
        hosts_(search.asks().size()) {
    for (const Seating& seating : sketch.seatings) seatings_[Rank(seating.node)] = seating;
    for (const PodRef pod : sketch.victims) nodes_with_victims_.insert(pod.node);
    for (const Seating& seating : sketch.seatings) {
      for (const Ask* ask : seating.asks) FindHosts(*ask);
    }
  }

  // Spares all of the pods, moving members if it must, or changes nothing.
  bool SpareAll(absl::Span<const PodRef> pods, bool may_move) {
    std::map<int32_t, Seating> before;
    AskList homeless;
    for (const PodRef pod : pods) gone_.erase(pod);
    bool fits = true;
    for (const PodRef pod : pods) {
      const auto found = seatings_.find(Rank(pod.node));
      if (!fits || found == seatings_.end() || !before.insert(*found).second) continue;
      Seating& seating = found->second;
      while (fits && !seating.asks.empty() && !Seat(seating, seating.asks)) {
        homeless.push_back(seating.asks.back());
        seating.Remove(search_.node(pod.node), seating.asks.size() - 1);
        fits = may_move && !hosts_[homeless.back()->id]->empty();
      }
    }
    if (fits && std::ranges::all_of(homeless, [&](const Ask* ask) { return Rehouse(*ask, before); }) &&
        WithinQuota())
      return true;
    gone_.insert(pods.begin(), pods.end());
    for (auto& [rank, seating] : before) seatings_[rank] = std::move(seating);
    return false;
  }

  // Of a group that goes whole, keeps only the pods that are in the way, and what must go with those.
  void SpareSome(absl::Span<const PodRef> pods) {
    for (const PodRef& pod : pods) SpareAll({&pod, 1}, /*may_move=*/false);
    const VictimSet& whole = Close(pods);
    gone_.insert(whole.taken().begin(), whole.taken().end());
  }

  // Those of `pods` that are still victims, and all that must go with them.
  VictimSet& Close(absl::Span<const PodRef> pods) {
    victims_.Undo({});
    for (const PodRef pod : pods) {
      if (gone_.contains(pod)) victims_.Take(pod, {});
    }
    return victims_;
  }

  std::vector<Seating> seatings() const {
    std::vector<Seating> seated;
    for (const auto& [rank, seating] : seatings_) {
      if (!seating.asks.empty()) seated.push_back(seating);
    }
    return seated;
  }

 private:
  int32_t Rank(NodeId node) const { return search_.view().index->rank[node]; }

  bool WithinQuota() const {
    const QuotaAmounts& shortfall = search_.request().shortfall;
    if (shortfall.empty()) return true;
    const std::vector<PodRef> gone(gone_.begin(), gone_.end());
    return StillShort(search_, {shortfall, HostsOf(seatings())}, gone).empty();
  }

  // Gives the seating these members, if they fit.
  bool Seat(Seating& seating, const AskList& asks) {
    const NodeState& node = search_.node(seating.node);
    const Obstacles obstacles = search_.ObstaclesOn(node, asks, horizon_);
    const auto stays = [&](int i) {
      return !node.residents[i].leaving && !gone_.contains(PodRef{seating.node, i});
    };
    if (obstacles.fixed || std::ranges::any_of(obstacles.residents, stays)) return false;
    room_ = search_.RoomAt(node, horizon_, room_);
    for (int i = 0; i < std::ssize(node.residents) && nodes_with_victims_.contains(seating.node); ++i) {
      if (gone_.contains(PodRef{seating.node, i})) node.Free(i, room_);
    }
    Assignment cards;
    if (Fit(search_, node, asks, room_, cards) != Cause::kFits) return false;
    seating = {seating.node, asks, std::move(cards)};
    return true;
  }

  Seating SeatingOn(NodeId node) const {
    const auto found = seatings_.find(Rank(node));
    return found == seatings_.end() ? Seating{node} : found->second;
  }

  // Notes the nodes that have room for one more such member. Sparing only makes room scarcer.
  void FindHosts(const Ask& ask) {
    std::optional<std::vector<NodeId>>& hosts = hosts_[ask.id];
    if (hosts) return;
    hosts.emplace();
    ForEachNode(search_.view(), [&](NodeId id) {
      if (ask.Admit(id, search_.node(id)) != Cause::kFits) return;
      Seating seating = SeatingOn(id);
      if (Seat(seating, seating.With(ask))) hosts->push_back(id);
    });
  }

  bool Rehouse(const Ask& ask, std::map<int32_t, Seating>& before) {
    std::vector<NodeId>& hosts = *hosts_[ask.id];
    for (size_t i = hosts.size(); i-- > 0;) {
      const Seating old = SeatingOn(hosts[i]);
      Seating seating = old;
      if (ask.Admit(old.node, search_.node(old.node)) == Cause::kFits && Seat(seating, old.With(ask))) {
        before.try_emplace(Rank(old.node), old);
        seatings_[Rank(old.node)] = std::move(seating);
        return true;
      }
      if (!before.contains(Rank(old.node)) && !nodes_with_victims_.contains(old.node))
        hosts.erase(hosts.begin() + i);
    }
    return false;
  }

  Search& search_;
  VictimSet victims_;
  const Horizon horizon_;
  absl::flat_hash_set<PodRef> gone_;
  absl::flat_hash_set<NodeId> nodes_with_victims_;
  std::map<int32_t, Seating> seatings_;  // By the node's rank.
  std::vector<std::optional<std::vector<NodeId>>> hosts_;
  Room room_;
};

struct Unit {
  Key key = 0;
  std::vector<PodRef> pods;
};

// Each group that goes whole, and each other victim, the dearest first.
std::vector<Unit> UnitsOf(VictimSet& victims) {
  std::vector<Unit> units;
  absl::flat_hash_map<GroupId, size_t> unit_of;
  for (const PodRef pod : victims.taken()) {
    const std::optional<GroupId> group = victims.BrokenWith(pod);
    const size_t unit = group ? unit_of.try_emplace(*group, units.size()).first->second : units.size();
    if (unit == units.size()) units.emplace_back();
    units[unit].key += victims.KeyOf(victims.resident(pod));
    units[unit].pods.push_back(pod);
  }
  std::ranges::stable_sort(units, std::greater(), &Unit::key);
  return units;
}

void SpareOneByOne(Search& search, Sketch& sketch) {
  // Sparing part of a group can leave single victims that are spare in their turn.
  for (size_t before = sketch.victims.size() + 1; sketch.victims.size() < before;) {
    before = sketch.victims.size();
    Trimmer trimmer(search, sketch);
    for (const Unit& unit : UnitsOf(trimmer.Close(sketch.victims))) {
      if (!trimmer.SpareAll(unit.pods, /*may_move=*/true) && unit.pods.size() > 1)
        trimmer.SpareSome(unit.pods);
    }
    sketch.seatings = trimmer.seatings();
    sketch.SetVictims(trimmer.Close(sketch.victims));
  }
}

// Replaces the sketch if some of its own victims make a cheaper one.
bool SearchAmongVictims(const Search& search, Sketch& sketch) {
  std::vector<std::string> uids;
  for (const PodRef pod : sketch.victims)
    uids.push_back(search.node(pod.node).residents[pod.resident].pod->uid);
  const Request narrow = AmongVictims(search.request(), uids);
  Search among(narrow);
  // The search for victims takes it that some are needed, and the one for room may have been cut short too.
  std::optional<Sketch> found;
  if (narrow.shortfall.empty()) found = FindRoomForGang(among, Horizon::kTakeover).sketch;
  among.BarNodesAwaitingProbe();
  if (!found) found = FindVictimsForGang(among).best;
  if (!found || !Better(*found, sketch, search.view())) return false;
  for (Seating& seating : found->seatings) {
    for (const Ask*& ask : seating.asks) ask = &search.asks()[ask->id];
  }
  sketch = *std::move(found);
  return true;
}

}  // namespace

Request AmongVictims(const Request& request, const std::vector<std::string>& uids) {
  constexpr int64_t kSteps = 100'000;
  Request narrow = request;
  narrow.any_priority = request.any_priority && request.offered_victims;
  narrow.offered_victims.emplace();
  narrow.settings.pod_steps = kSteps;
  narrow.settings.gang_steps_per_member = 0;
  for (const std::string& uid : uids) {
    if (!request.offered_victims || request.offered_victims->contains(uid))
      narrow.offered_victims->insert(uid);
  }
  return narrow;
}

void Trim(Search& search, Sketch& sketch) {
  SpareOneByOne(search, sketch);
  if (search.asks().size() > 1 && SearchAmongVictims(search, sketch)) SpareOneByOne(search, sketch);
}

}  // namespace cardroom
