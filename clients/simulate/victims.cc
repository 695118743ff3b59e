#include "clients/simulate/victims.h"

#include <tuple>

#include "clients/simulate/objects.h"

namespace cardroom::simulate {
namespace {

using Residents = std::vector<const Resident*>;

// One node, as a plan has left it so far.
struct Site {
  Vacancy free;
  Residents lower;  // Those that may still be evicted.
};

// `sign` 1 frees its room, and -1 takes it.
void Free(const Resident& resident, Vacancy& free, int sign = 1) {
  const int cards = std::popcount(resident.cards);
  free.Take(
      {resident.scalars[kCpu], resident.scalars[kMemory] / kMiB, cards, resident.share / std::max(cards, 1)},
      resident.cards, -sign);
}

Site SiteOf(const NodeState& node, const Machine& machine, int32_t priority) {
  Room room = node.later;
  for (const HeldRoom& held : node.holds) {
    if (held.priority < priority) node.Free(held, room);
  }
  Site site{Vacancy(machine)};
  site.free.cpu_millis = room.scalars[kCpu];
  site.free.memory_mib = room.scalars[kMemory] / kMiB;
  site.free.pods = static_cast<int>(kMaxPodsPerNode - room.scalars[kPodCount]);
  for (int card = 0; card < machine.cards; ++card)
    site.free.cards[card] = static_cast<int>(room.cards[card].memory / kBytesPerShare);
  for (const Resident& resident : node.residents) {
    if (resident.priority >= priority) break;
    if (!resident.leaving) site.lower.push_back(&resident);
  }
  return site;
}

Vacancy WithoutLower(const Site& site) {
  Vacancy free = site.free;
  for (const Resident* resident : site.lower) Free(*resident, free);
  return free;
}

Residents LowestFirst(const Site& site, const Task& task) {
  Vacancy free = site.free;
  const CardMask could_fit = WithoutLower(site).CardsFor(task);
  Residents victims;
  for (const Resident* resident : site.lower) {
    if (free.Fits(task)) break;
    const CardMask fitting = free.CardsFor(task);
    const bool frees_a_card =
        std::popcount(fitting) < task.cards && (resident->cards & could_fit & ~fitting) != 0;
    if (!frees_a_card && free.CpuAndMemoryFit(task)) continue;
    Free(*victims.emplace_back(resident), free);
  }
  return victims;
}

Residents GiveBack(const Site& site, const Task& task) {
  Vacancy free = WithoutLower(site);
  Residents victims;
  for (auto resident = site.lower.rbegin(); resident != site.lower.rend(); ++resident) {
    Free(**resident, free, -1);
    if (!free.Fits(task)) Free(*victims.emplace_back(*resident), free);
  }
  return victims;
}

// Lower is better. kube-scheduler's sum adds 2^31 for each victim, which puts their number first.
auto RankOf(const Residents& victims) {
  int64_t highest = INT64_MIN;
  int64_t sum = 0;
  for (const Resident* victim : victims) {
    highest = std::max<int64_t>(highest, victim->priority);
    sum += victim->priority;
  }
  int64_t earliest = INT64_MAX;
  for (const Resident* victim : victims) {
    if (victim->priority == highest) earliest = std::min<int64_t>(earliest, victim->started);
  }
  return std::tuple(highest, victims.size(), sum, -earliest);
}

}  // namespace

bool FitsOnceAllLowerAreGone(const View& view, const std::vector<Machine>& machines,
                             const Preemptor& preemptor, const std::vector<NodeId>& barred) {
  int missing = preemptor.members;
  for (NodeId id = 0; id < std::ssize(machines) && missing > 0; ++id) {
    if (std::ranges::count(barred, id) > 0) continue;
    Vacancy free = WithoutLower(SiteOf(*view.nodes[id], machines[id], preemptor.priority));
    for (; missing > 0 && free.Fits(preemptor.task); --missing)
      free.Take(preemptor.task, free.Tightest(preemptor.task));
  }
  return missing == 0;
}

std::vector<PodPtr> ChooseVictims(Baseline baseline, const View& view, const std::vector<Machine>& machines,
                                  const Preemptor& preemptor) {
  const Task& task = preemptor.task;
  std::vector<Site> sites;
  for (NodeId id = 0; id < std::ssize(machines); ++id) {
    Site& site = sites.emplace_back(SiteOf(*view.nodes[id], machines[id], preemptor.priority));
    std::ranges::stable_sort(site.lower, {},
                             [](const Resident* r) { return std::pair(r->priority, -r->started); });
  }
  std::vector<PodPtr> chosen;
  for (int member = 0; member < preemptor.members; ++member) {
    Site* best = nullptr;
    Residents best_victims;
    for (Site& site : sites) {
      if (!WithoutLower(site).Fits(task)) continue;
      Residents victims = baseline == Baseline::kLowestFirst ? LowestFirst(site, task) : GiveBack(site, task);
      if (best != nullptr && RankOf(victims) >= RankOf(best_victims)) continue;
      best = &site;
      best_victims = std::move(victims);
    }
    if (best == nullptr) return {};
    for (const Resident* victim : best_victims) {
      Free(*victim, best->free);
      std::erase(best->lower, victim);
      chosen.push_back(victim->pod);
    }
    best->free.Take(task, best->free.Tightest(task));
  }
  return chosen;
}

}  // namespace cardroom::simulate
