#include "test/core/what_if/brute_force_moves.h"

#include <algorithm>
#include <map>

namespace cardroom::testing {
namespace {

void MakePending(Pod& pod) {
  pod.node.clear();
  pod.gpu = {};
  pod.pending = pod.replacement;
}

World WithoutPending(World world) {
  std::erase_if(world.pods, [](const Pod& pod) { return pod.node.empty(); });
  return world;
}

// So that every pending pod must be placed.
void MakeOneGang(World& world) {
  GangSpec all{.key = "all", .minimum = 0};
  for (Pod& pod : world.pods) {
    pod.groups.clear();
    if (!pod.node.empty()) continue;
    pod.groups = {{.key = all.key}};
    ++all.minimum;
  }
  world.gangs = {all};
}

bool HasFreeRoom(const World& world, Pod pod) {
  World alone = WithoutPending(world);
  pod.name = "again";
  pod.groups.clear();
  MakePending(pod);
  alone.pods.push_back(pod);
  for (Pod& each : alone.pods) each.terms.clear();
  return BruteForce(alone).Fits({}, /*wait=*/false);
}

// Whether enough of its members exist for it to start.
bool IsComplete(const World& world, const GangSpec& gang) {
  const auto members = [&](const std::string& role) {
    return std::ranges::count_if(world.pods, [&](const Pod& pod) {
      return !pod.deadline && std::ranges::any_of(pod.groups, [&](const Membership& group) {
        return group.key == gang.key && (role.empty() || group.role == role);
      });
    });
  };
  return members("") >= gang.minimum && std::ranges::all_of(gang.roles, [&](const RoleMinimum& role) {
           return members(role.name) >= role.minimum;
         });
}

bool GangStartsAgain(const World& world, const Pod& pod) {
  return std::ranges::all_of(world.gangs, [&](const GangSpec& gang) {
    const auto is_its = [&](const Membership& group) {
      return group.key == gang.key || std::ranges::count(gang.linked, group.key) > 0;
    };
    return std::ranges::none_of(pod.groups, is_its) || IsComplete(world, gang);
  });
}

}  // namespace

BruteForceMoves::BruteForceMoves(const World& world) : world_(world), victims_(world) {
  for (const Pod& pod : world.pods) {
    const bool recreated = pod.controller.kind == "Job" || pod.controller.kind == "StatefulSet";
    if (recreated && !pod.deadline && pod.grace_period <= absl::Minutes(10) && HasFreeRoom(world, pod))
      movable_.push_back(pod.name);
  }
}

bool BruteForceMoves::MakesRoom(const Names& moved) {
  return victims_.Allowed(moved) && victims_.Fits(moved, true);
}

bool BruteForceMoves::FitTogether(const Names& moved) const {
  World after = world_;
  for (Pod& pod : after.pods) {
    if (!moved.contains(pod.name)) continue;
    if (!GangStartsAgain(world_, pod)) return false;
    MakePending(pod);
  }
  MakeOneGang(after);
  return BruteForce(after).Fits({}, true);
}

std::optional<Cost> BruteForceMoves::Cheapest() {
  std::optional<Cost> best;
  std::vector<unsigned> enough;
  // A subset has the lower number, so it comes first.
  for (unsigned set = 1; set < 1U << movable_.size(); ++set) {
    if (std::ranges::any_of(enough, [&](unsigned fewer) { return (set & fewer) == fewer; })) continue;
    Names moved;
    for (size_t i = 0; i < movable_.size(); ++i) {
      if ((set >> i & 1) != 0) moved.insert(movable_[i]);
    }
    if (!MakesRoom(moved)) continue;
    enough.push_back(set);
    const Cost cost = victims_.CostOf(moved);
    if ((!best || victims_.RankOf(cost) < victims_.RankOf(*best)) && FitTogether(moved)) best = cost;
  }
  return best;
}

std::string BruteForceMoves::Check(const Defrag& defrag) {
  Names moved;
  std::map<int32_t, Decision> steps;
  for (const Move& move : defrag.moves) {
    moved.insert(move.victim.pod->name);
    steps[move.step].placements.push_back(move.placement);
    if (std::ranges::count(movable_, move.victim.pod->name) == 0)
      return move.victim.pod->name + " is not movable";
    if (std::ranges::count(defrag.cordoned, move.placement.node) > 0 && !move.needs_uncordon)
      return "a pod goes to a cordoned node";
    if (!move.placement.awaited.empty()) return "a replacement must wait";
  }
  if (!victims_.Allowed(moved)) return "a budget or a gang forbids these moves";
  if (victims_.RankOf(victims_.CostOf(moved)) != victims_.RankOf(defrag.decision.cost))
    return "the cost is wrong";

  World now = WithoutPending(world_);
  const auto find = [&](const Placement& placement) {
    return std::ranges::find(now.pods, placement.pod->name, &Pod::name);
  };
  for (const auto& [number, step] : steps) {
    for (const Placement& placement : step.placements) MakePending(*find(placement));
    MakeOneGang(now);
    if (const std::string fault = BruteForce(now).Check(step); !fault.empty()) return fault;
    for (const Placement& placement : step.placements) *find(placement) = Bound(placement);
  }
  std::ranges::copy_if(world_.pods, std::back_inserter(now.pods),
                       [](const Pod& pod) { return pod.node.empty(); });
  MakeOneGang(now);
  Decision room;
  room.placements = defrag.decision.placements;
  return BruteForce(now).Check(room);
}

}  // namespace cardroom::testing
