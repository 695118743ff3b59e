#include "core/search/quota_cover.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "core/fit/quota_need.h"
#include "core/search/bounds.h"

namespace cardroom {
namespace {

bool AnyPositive(const QuotaAmounts& amounts) {
  return std::ranges::any_of(amounts, [](int64_t amount) { return amount > 0; });
}

bool CountsFor(const QuotaLimit& limit, const QuotaGoal& goal, NodeId node) {
  return !limit.counts_targets_only() || std::ranges::binary_search(goal.targets, node);
}

// Equal for pods that differ only in name, node and lost work.
auto Likeness(const Resident& pod, const QuotaAmounts& amounts) {
  return std::tie(pod.priority, amounts, pod.budgets, pod.group_refs, pod.quota_use.team);
}

}  // namespace

QuotaAmounts StillShort(const SearchContext& search, const QuotaGoal& goal, absl::Span<const PodRef> gone) {
  const std::vector<QuotaLimit>& limits = search.request().quotas;
  QuotaAmounts missing = goal.shortfall;
  for (size_t i = 0; i < missing.size(); ++i) {
    for (const PodRef pod : gone) {
      const Resident& resident = search.node(pod.node).residents[pod.resident];
      if (CountsFor(limits[i], goal, pod.node))
        missing[i] -= limits[i].AmountOf(*resident.pod, resident.quota_use);
    }
  }
  return AnyPositive(missing) ? missing : QuotaAmounts{};
}

// Takes each holder in turn or leaves it out, with its likes.
class QuotaCover::Brancher {
 public:
  Brancher(const QuotaCover& cover, VictimSet& victims, const QuotaGoal& goal, const Scope& scope)
      : search_(cover.search_),
        victims_(victims),
        goal_(goal),
        scope_(scope),
        holders_(cover.HoldersFor(goal)) {}

  Result Run(const QuotaAmounts& missing, Cutoff cutoff, int64_t deadline) {
    cutoff_ = cutoff;
    deadline_ = deadline;
    Extend(0, missing);
    return std::move(result_);
  }

  std::optional<Sums> BoundFrom(size_t first, const QuotaAmounts& missing) {
    search_.Spend(1 + static_cast<int64_t>(holders_.size() - first) / 8);
    Sums bound;
    for (size_t limit = 0; limit < missing.size(); ++limit) {
      if (missing[limit] <= 0) continue;
      Supplies supplies;
      for (size_t i = first; i < holders_.size(); ++i) {
        const Holder& holder = holders_[i];
        if (holder.amounts[limit] <= 0 || !victims_.Available(holder.pod, scope_)) continue;
        const Resident& pod = victims_.resident(holder.pod);
        supplies.push_back({holder.amounts[limit], PartsOf(search_.scale().SumsOf(pod))});
      }
      const std::optional<Sums> found = CoverBound(supplies, missing[limit]);
      if (!found) return std::nullopt;
      bound = Max(bound, RoundUp(*found));
    }
    return bound;
  }

  // The first holder from there on that can be taken and would help, or null.
  const Holder* NextFrom(size_t first, const QuotaAmounts& missing) {
    for (size_t i = first; i < holders_.size(); ++i) {
      bool helps = false;
      for (size_t limit = 0; limit < missing.size(); ++limit)
        helps = helps || (missing[limit] > 0 && holders_[i].amounts[limit] > 0);
      if (helps && victims_.Available(holders_[i].pod, scope_)) return &holders_[i];
    }
    return nullptr;
  }

 private:
  // Keeps the recursion within a thread's stack.
  static constexpr size_t kMostPicks = 2000;

  bool Worth(const Sums& more) const {
    const std::optional<int32_t>& most = search_.request().rules.max_victims;
    if (most && std::ssize(victims_.taken()) + more.victims > *most) return false;
    const CostKey key = victims_.cost_sum().key + victims_.scale().KeyOf(more);
    return key < cutoff_.key || (cutoff_.Admits(key) && (!result_.picks || search_.has_ties()));
  }

  void Record() {
    if (result_.picks && victims_.cost_sum().key == best_.key) search_.TakeTie();
    if (result_.picks && !(victims_.cost_sum() < best_)) return;
    result_.picks = picks_;
    best_ = victims_.cost_sum();
    cutoff_ = {best_.key, true};
  }

  // Whether `a` does all that `b` does, and costs no more.
  bool StandsFor(const Holder& a, const Holder& b) const {
    const Resident& x = victims_.resident(a.pod);
    const Resident& y = victims_.resident(b.pod);
    return Likeness(x, a.amounts) == Likeness(y, b.amounts) &&
           !(search_.scale().CostSumOf(y) < search_.scale().CostSumOf(x));
  }

  void Extend(size_t next, const QuotaAmounts& missing) {
    if (missing.empty()) return Record();
    for (bool first_choice = true; const Holder* holder = NextFrom(next, missing); first_choice = false) {
      next = holder - holders_.data();
      const std::optional<Sums> bound = BoundFrom(next, missing);
      if (!bound || !Worth(*bound)) return;
      if (picks_.size() >= kMostPicks || (!first_choice && search_.used() > deadline_)) {
        result_.proven = false;
        return;
      }
      const VictimSet::Mark mark = victims_.mark();
      if (victims_.Take(holder->pod, scope_) && Worth({})) {
        picks_.push_back(holder->pod);
        const auto added = absl::MakeConstSpan(victims_.taken()).subspan(mark.taken);
        Extend(next + 1, StillShort(search_, {missing, goal_.targets}, added));
        picks_.pop_back();
      }
      victims_.Undo(mark);
      while (next < holders_.size() && StandsFor(*holder, holders_[next])) ++next;
    }
  }

  SearchContext& search_;
  VictimSet& victims_;
  const QuotaGoal& goal_;
  const Scope scope_;
  const std::vector<Holder> holders_;
  Cutoff cutoff_;
  int64_t deadline_ = 0;
  std::vector<PodRef> picks_;
  CostSum best_;
  Result result_;
};

std::unique_ptr<QuotaCover> QuotaCover::For(SearchContext& search) {
  return search.request().shortfall.empty() ? nullptr : std::make_unique<QuotaCover>(search);
}

QuotaCover::QuotaCover(SearchContext& search) : search_(search), by_node_(search.view().nodes.size()) {
  const Request& request = search.request();
  const QuotaAmounts& shortfall = request.shortfall;
  struct Ranked {
    bool costly;  // It may break a group or a budget.
    float rate;   // Lost work for the part of the shortfall that it gives back.
    Holder holder;
  };
  std::vector<Ranked> ranked;
  const auto exhausted = [&](BudgetId budget) { return search.view().budgets[budget]->allowed == 0; };
  std::vector<QuotaLimit> lacking;
  for (size_t limit = 0; limit < shortfall.size(); ++limit) {
    if (shortfall[limit] > 0) lacking.push_back(request.quotas[limit]);
  }
  for (const NodeId id : search.view().index->order) {
    for (int32_t i = 0; i < std::ssize(search.node(id).residents); ++i) {
      if (request.standing && !MayCountIn(lacking, search.node(id).team_members[i])) continue;
      const Resident& pod = search.node(id).residents[i];
      QuotaAmounts amounts(shortfall.size());
      float part = 0;
      for (size_t limit = 0; limit < shortfall.size(); ++limit) {
        if (shortfall[limit] <= 0) continue;
        amounts[limit] = request.quotas[limit].AmountOf(*pod.pod, pod.quota_use);
        part += std::min(1.0F, static_cast<float>(amounts[limit]) / static_cast<float>(shortfall[limit]));
      }
      if (!AnyPositive(amounts) || !search.MayEvict(pod)) continue;
      ranked.push_back({!pod.group_refs.empty() || std::ranges::any_of(pod.budgets, exhausted),
                        static_cast<float>(search.scale().SumsOf(pod).work + 1) / part,
                        {{id, i}, std::move(amounts)}});
    }
  }
  std::ranges::stable_sort(ranked, [&](const Ranked& a, const Ranked& b) {
    const Resident& x = resident(a.holder);
    const Resident& y = resident(b.holder);
    const auto order = [](const Ranked& r, const Resident& pod) {
      return std::tie(r.costly, r.rate, pod.priority, pod.share, r.holder.amounts);
    };
    return order(a, x) != order(b, y) ? order(a, x) < order(b, y) : x.started > y.started;
  });
  for (Ranked& next : ranked) {
    by_node_[next.holder.pod.node].push_back(static_cast<int32_t>(holders_.size()));
    holders_.push_back(std::move(next.holder));
  }
  all_.resize(holders_.size());
  std::iota(all_.begin(), all_.end(), 0);
  floors_.resize(shortfall.size());
  for (size_t limit = 0; limit < shortfall.size(); ++limit) {
    if (shortfall[limit] <= 0 || request.quotas[limit].counts_targets_only()) continue;
    targets_only_ = false;
    floors_[limit] = FloorOf(limit, 0);
  }
}

std::vector<QuotaCover::Holder> QuotaCover::HoldersFor(const QuotaGoal& goal) const {
  std::vector<int32_t> on_targets;
  if (targets_only_) {
    for (const NodeId target : goal.targets)
      std::ranges::copy(by_node_[target], std::back_inserter(on_targets));
    std::ranges::sort(on_targets);
  }
  std::vector<Holder> holders;
  for (const int32_t position : targets_only_ ? on_targets : all_) {
    Holder& holder = holders.emplace_back(holders_[position]);
    for (size_t limit = 0; limit < holder.amounts.size(); ++limit) {
      if (!CountsFor(search_.request().quotas[limit], goal, holder.pod.node)) holder.amounts[limit] = 0;
    }
  }
  return holders;
}

QuotaCover::Result QuotaCover::Cheapest(VictimSet& victims, const QuotaGoal& goal, const Scope& scope,
                                        Cutoff cutoff, int64_t deadline) {
  const QuotaAmounts missing = StillShort(search_, goal, victims.taken());
  if (missing.empty()) return {std::vector<PodRef>()};
  return Brancher(*this, victims, goal, scope).Run(missing, cutoff, deadline);
}

std::optional<Sums> QuotaCover::Bound(VictimSet& victims, const QuotaGoal& goal, const Scope& scope) {
  return Brancher(*this, victims, goal, scope).BoundFrom(0, StillShort(search_, goal, victims.taken()));
}

std::optional<PodRef> QuotaCover::NextPick(VictimSet& victims, const QuotaGoal& goal, const Scope& scope) {
  Brancher brancher(*this, victims, goal, scope);
  const Holder* holder = brancher.NextFrom(0, StillShort(search_, goal, victims.taken()));
  return holder == nullptr ? std::nullopt : std::optional(holder->pod);
}

const std::vector<int32_t>& QuotaCover::HoldersOf(size_t limit, NodeId target) const {
  return search_.request().quotas[limit].counts_targets_only() ? by_node_[target] : all_;
}

std::optional<int64_t> QuotaCover::FloorOf(size_t limit, NodeId target) const {
  std::map<int32_t, int64_t> by_priority;
  for (const int32_t position : HoldersOf(limit, target))
    by_priority[resident(holders_[position]).priority] += holders_[position].amounts[limit];
  int64_t missing = search_.request().shortfall[limit];
  for (const auto& [priority, amount] : by_priority) {
    missing -= amount;
    if (missing <= 0) return priority;
  }
  return std::nullopt;
}

std::optional<int64_t> QuotaCover::Floor(NodeId target) const {
  const Request& request = search_.request();
  int64_t floor = kNoVictims;
  for (size_t limit = 0; limit < request.shortfall.size(); ++limit) {
    if (request.shortfall[limit] <= 0) continue;
    const std::optional<int64_t> own =
        request.quotas[limit].counts_targets_only() ? FloorOf(limit, target) : floors_[limit];
    if (!own) return std::nullopt;
    floor = std::max(floor, *own);
  }
  return floor;
}

Sums QuotaCover::BoundOf(size_t limit, NodeId target, int64_t ceiling) const {
  Supplies supplies;
  for (const int32_t position : HoldersOf(limit, target)) {
    const Holder& holder = holders_[position];
    const Resident& pod = resident(holder);
    if (holder.amounts[limit] > 0 && pod.priority <= ceiling)
      supplies.push_back({holder.amounts[limit], PartsOf(search_.scale().SumsOf(pod))});
  }
  return RoundUp(CoverBound(supplies, search_.request().shortfall[limit]).value_or(Sums{}));
}

Sums QuotaCover::WithQuota(const Sums& room, NodeId target, int64_t ceiling) {
  const Request& request = search_.request();
  Sums quota;
  for (size_t limit = 0; limit < request.shortfall.size(); ++limit) {
    if (request.shortfall[limit] <= 0) continue;
    if (request.quotas[limit].counts_targets_only()) {
      quota = Max(quota, BoundOf(limit, target, ceiling));
      continue;
    }
    const auto [known, added] = bounds_.try_emplace({limit, ceiling});
    if (added) known->second = BoundOf(limit, target, ceiling);
    quota = Max(quota, known->second);
  }
  // On a node without a holder, no victim serves both.
  return by_node_[target].empty() ? quota += room : Max(quota, room);
}

}  // namespace cardroom
