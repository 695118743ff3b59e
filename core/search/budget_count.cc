#include "core/search/budget_count.h"

#include <algorithm>
#include <optional>

#include "absl/container/flat_hash_map.h"

namespace cardroom {
namespace {

constexpr int64_t kStepsForOneCount = 5000;

bool IsUnder(const Resident& pod, BudgetId budget) {
  return std::ranges::find(pod.budgets, budget) != pod.budgets.end();
}

}  // namespace

BudgetCount::BudgetCount(SearchContext& search) : search_(search), use_(search.view().budgets.size()) {
  search.FindOverlaps();
}

bool BudgetCount::UnderExhausted(const Resident& pod) const {
  return std::ranges::any_of(pod.budgets, [&](BudgetId budget) { return Allowed(budget) == 0; });
}

void BudgetCount::Charge(const Resident& pod, int change) {
  for (const BudgetId budget : pod.budgets) use_[budget] += change;
}

bool BudgetCount::Add(const Resident& pod, bool relaxed) {
  if (UnderExhausted(pod)) return true;
  Charge(pod, 1);
  const bool exceeds = std::ranges::any_of(pod.budgets, [&](BudgetId budget) { return Exceeded(budget); });
  if (!search_.Overlaps(pod.budgets.front())) return exceeds;
  const int32_t before = overlapping_.empty() ? 0 : overlapping_.back().breaking;
  overlapping_.push_back({&pod, before});
  if (relaxed || !exceeds || HoldsWithout(before, search_.used() + kStepsForOneCount)) return false;
  ++overlapping_.back().breaking;
  return true;
}

void BudgetCount::Remove(const Resident& pod) {
  if (UnderExhausted(pod)) return;
  Charge(pod, -1);
  if (search_.Overlaps(pod.budgets.front())) overlapping_.pop_back();
}

// Of the budget's pods, one is not worth a try if another relieves every exceeded budget that it does.
std::vector<BudgetCount::Entry*> BudgetCount::WorthLeavingOut(BudgetId budget) {
  const auto covers = [&](const Entry* a, const Entry* b) {
    return std::ranges::all_of(b->pod->budgets,
                               [&](BudgetId id) { return !Exceeded(id) || IsUnder(*a->pod, id); });
  };
  std::vector<Entry*> entries;
  for (Entry& entry : overlapping_) {
    if (entry.left_out || !IsUnder(*entry.pod, budget)) continue;
    if (std::ranges::any_of(entries, [&](const Entry* other) { return covers(other, &entry); })) continue;
    std::erase_if(entries, [&](const Entry* other) { return covers(&entry, other); });
    entries.push_back(&entry);
  }
  return entries;
}

// Whether leaving out that many of the overlapping pods lets their budgets hold. It mends the smallest
// exceeded budget first, so nested budgets leave nothing to choose.
bool BudgetCount::HoldsWithout(int32_t count, int64_t deadline) {
  search_.Spend(1 + std::ssize(overlapping_) / 8);
  std::optional<BudgetId> smallest;
  for (const Entry& entry : overlapping_) {
    for (const BudgetId budget : entry.pod->budgets) {
      if (use_[budget] - Allowed(budget) > count) return false;
      if (Exceeded(budget) && (!smallest || use_[budget] < use_[*smallest])) smallest = budget;
    }
  }
  if (!smallest) return true;
  if (search_.used() > deadline) {
    search_.GiveUpProof();
    return false;
  }
  return std::ranges::any_of(WorthLeavingOut(*smallest), [&](Entry* entry) {
    entry->left_out = true;
    Charge(*entry->pod, -1);
    const bool holds = HoldsWithout(count - 1, deadline);
    Charge(*entry->pod, 1);
    entry->left_out = false;
    return holds;
  });
}

bool BudgetCount::SurelyBreaks(const Resident& pod) const {
  return std::ranges::any_of(pod.budgets, [&](BudgetId budget) {
    return Allowed(budget) == 0 || (use_[budget] >= Allowed(budget) && !search_.Overlaps(budget));
  });
}

int64_t BudgetCount::LeastFor(const std::vector<const Resident*>& pods) const {
  absl::flat_hash_map<BudgetId, int32_t> use;
  return std::ranges::count_if(pods, [&](const Resident* pod) {
    const BudgetId budget = pod->budgets.front();
    return UnderExhausted(*pod) || (!search_.Overlaps(budget) && ++use[budget] > Allowed(budget));
  });
}

const BudgetState* BudgetCount::ExceededWith(const Resident& pod) const {
  const auto* found = std::ranges::find_if(
      pod.budgets, [&](BudgetId budget) { return Allowed(budget) == 0 || Exceeded(budget); });
  return found == pod.budgets.end() ? nullptr : search_.view().budgets[*found];
}

}  // namespace cardroom
