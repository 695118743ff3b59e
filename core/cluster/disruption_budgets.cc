#include "core/cluster/disruption_budgets.h"

#include <algorithm>

namespace cardroom {
namespace {

constexpr absl::Duration kDebitAfterExit = absl::Minutes(2);

bool IsCharged(const Pod& pod, const Budget& budget) {
  return pod.readiness == Readiness::kReady ||
         (pod.readiness == Readiness::kUnready && !budget.frees_unready);
}

}  // namespace

template <typename Visit>
void DisruptionBudgets::ForEachIn(const std::string& ns, Visit visit) {
  const auto found = entries_.find(ns);
  if (found == entries_.end()) return;
  for (auto& [name, entry] : found->second) visit(entry);
}

void DisruptionBudgets::Restate(const Entry& entry) {
  const int64_t left = int64_t{entry.budget.allowed} - std::ssize(entry.debits);
  const auto allowed = static_cast<int32_t>(std::max<int64_t>(left, 0));
  const BudgetState* old = states_.Find(entry.id);
  if (old != nullptr && old->allowed == allowed) return;
  states_.Set(entry.id, std::make_shared<const BudgetState>(
                            BudgetState{entry.budget.ns + "/" + entry.budget.name, allowed, ++version_}));
}

void DisruptionBudgets::ClearShownDebits(const Budget& newer, Entry& entry) {
  int64_t fall =
      std::max(int64_t{entry.budget.healthy} - newer.healthy, int64_t{entry.budget.allowed} - newer.allowed);
  fall -= static_cast<int64_t>(std::erase_if(entry.debits, [&](const OwnEviction& debit) {
    return debit.progress == Progress::kGone ||
           std::ranges::find(newer.disrupted_pods, debit.name) != newer.disrupted_pods.end();
  }));
  std::erase_if(entry.debits,
                [&](const OwnEviction& debit) { return debit.progress == Progress::kEvicted && fall-- > 0; });
}

bool DisruptionBudgets::Apply(Budget budget) {
  const auto [found, added] = entries_[budget.ns].try_emplace(budget.name);
  Entry& entry = found->second;
  if (added) entry.id = ids_.Take();
  if (!added && entry.budget == budget) return false;
  const bool reselected =
      added || entry.budget.selector != budget.selector || entry.budget.frees_unready != budget.frees_unready;
  ClearShownDebits(budget, entry);
  entry.budget = std::move(budget);
  Restate(entry);
  return reselected;
}

bool DisruptionBudgets::Remove(std::string_view ns, std::string_view name) {
  const auto in_namespace = entries_.find(ns);
  if (in_namespace == entries_.end()) return false;
  const auto found = in_namespace->second.find(name);
  if (found == in_namespace->second.end()) return false;
  states_.Set(found->second.id, nullptr);
  ids_.GiveBack(found->second.id);
  ++version_;
  in_namespace->second.erase(found);
  if (in_namespace->second.empty()) entries_.erase(in_namespace);
  return true;
}

DisruptionBudgets::Cover DisruptionBudgets::Covering(const Pod& pod) const {
  Cover cover;
  if (pod.readiness == Readiness::kPending) return cover;
  if (const auto found = entries_.find(pod.ns); found != entries_.end()) {
    // A namespace's budgets mostly select by the same label, so its value is looked up once.
    const std::string* key = nullptr;
    std::optional<std::string_view> value;
    for (const auto& [name, entry] : found->second) {
      const Selector& selector = entry.budget.selector;
      if (!selector.requirements.empty()) {
        const Requirement& first = selector.requirements.front();
        if (key == nullptr || *key != first.key) value = pod.labels.Get(*(key = &first.key));
        if (!first.Accepts(value)) continue;
      }
      if (!selector.Matches(pod.labels)) continue;
      ++cover.selecting;
      if (IsCharged(pod, entry.budget)) cover.charged.push_back(entry.id);
    }
  }
  return cover;
}

void DisruptionBudgets::Debit(const Pod& victim) {
  ForEachIn(victim.ns, [&](Entry& entry) {
    if (!IsCharged(victim, entry.budget) || !entry.budget.selector.Matches(victim.labels)) return;
    entry.debits.push_back({.uid = victim.uid, .name = victim.name});
    Restate(entry);
  });
}

void DisruptionBudgets::Advance(const Pod& victim, Progress progress) {
  ForEachIn(victim.ns, [&](Entry& entry) {
    const auto found = std::ranges::find(entry.debits, victim.uid, &OwnEviction::uid);
    if (found == entry.debits.end()) return;
    found->progress = std::max(found->progress, progress);
    new_departures_ = new_departures_ || progress == Progress::kGone;
  });
}

void DisruptionBudgets::Refund(const Pod& victim) {
  ForEachIn(victim.ns, [&](Entry& entry) {
    std::erase_if(entry.debits, [&](const OwnEviction& debit) { return debit.uid == victim.uid; });
    Restate(entry);
  });
}

absl::Time DisruptionBudgets::Expire(absl::Time now) {
  new_departures_ = false;
  absl::Time next = absl::InfiniteFuture();
  for (auto& [ns, in_namespace] : entries_) {
    for (auto& [name, entry] : in_namespace) {
      std::erase_if(entry.debits,
                    [&](const OwnEviction& debit) { return debit.lapses && *debit.lapses <= now; });
      for (OwnEviction& debit : entry.debits) {
        if (debit.progress != Progress::kGone) continue;
        if (!debit.lapses) debit.lapses = now + kDebitAfterExit;
        next = std::min(next, *debit.lapses);
      }
      Restate(entry);
    }
  }
  return next;
}

}  // namespace cardroom
