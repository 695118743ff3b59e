#include "core/search/candidate_plan.h"

#include <algorithm>
#include <tuple>

namespace cardroom {
namespace {

size_t ContainersOf(const Ask& ask, const NodeState& node) {
  return ask.On(node) == nullptr ? 0 : ask.On(node)->containers.size();
}

auto NamesOf(const Sketch& sketch, const View& view) {
  std::vector<std::string> victims;
  victims.reserve(sketch.victims.size());
  for (const PodRef pod : sketch.victims)
    victims.push_back(view.nodes[pod.node]->residents[pod.resident].pod->Key());
  std::ranges::sort(victims);
  return std::pair(std::move(victims), view.index->rank[sketch.seatings.front().node]);
}

// What a plan under this ceiling must cost to beat `best`.
Cutoff CutoffAt(int64_t ceiling, const std::optional<Sketch>& best) {
  if (!best) return {};
  if (ceiling == best->top) return {best->price.key, true};
  return {kOneViolation * (Violations(best->price.key) + (ceiling < best->top ? 1 : 0))};
}

}  // namespace

AskList Seating::With(const Ask& ask) const {
  AskList more = asks;
  more.insert(std::ranges::upper_bound(more, ask.id, {}, &Ask::id), &ask);
  return more;
}

void Seating::Remove(const NodeState& state, size_t member) {
  size_t first = 0;
  for (size_t i = 0; i < member; ++i) first += ContainersOf(*asks[i], state);
  cards.erase(cards.begin() + first, cards.begin() + first + ContainersOf(*asks[member], state));
  asks.erase(asks.begin() + member);
}

std::vector<NodeId> HostsOf(absl::Span<const Seating> seatings) {
  std::vector<NodeId> hosts;
  for (const Seating& seating : seatings) hosts.push_back(seating.node);
  std::ranges::sort(hosts);
  return hosts;
}

void Sketch::SetVictims(const VictimSet& set) {
  victims = set.taken();
  price = set.price();
  top = set.top();
}

bool Better(const Sketch& a, const Sketch& b, const View& view) {
  const auto rank = [](const Sketch& s) {
    return std::tuple(Violations(s.price.key), s.top, s.price.key, s.price.lost_seconds);
  };
  return rank(a) != rank(b) ? rank(a) < rank(b) : NamesOf(a, view) < NamesOf(b, view);
}

void Descend(int64_t floor, int64_t limit, const View& view,
             absl::FunctionRef<std::optional<Sketch>(int64_t ceiling, Cutoff cutoff)> solve,
             std::optional<Sketch>& best) {
  bool improved = false;
  const auto attempt = [&](int64_t ceiling) {
    const Cutoff cutoff = CutoffAt(ceiling, best);
    std::optional<Sketch> found = cutoff.Admits(0) ? solve(ceiling, cutoff) : std::nullopt;
    if (!found || (best && !Better(*found, *best, view))) return false;
    best = std::move(found);
    return improved = true;
  };
  if (attempt(floor) && Violations(best->price.key) == 0) return;
  if (limit > floor && (!best || limit > best->top)) attempt(limit);
  if (!best) return;
  while (best->top > floor + 1 && attempt(best->top - 1)) {
  }
  if (!improved && best->top > floor) attempt(best->top);
}

}  // namespace cardroom
