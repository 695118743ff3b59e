#include "core/search/domain_guess.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "core/search/gang_greedy.h"

namespace cardroom {
namespace {

class DomainGuess {
 public:
  DomainGuess(SearchContext& search, std::optional<Horizon> horizon, int64_t ceiling, Cutoff cutoff)
      : search_(search), horizon_(horizon), ceiling_(ceiling), cutoff_(cutoff), victims_(search) {}

  std::vector<Confinement> Run(absl::Span<const DomainList> lists) {
    for (const DomainList& list : lists) {
      const Domain* domain = BestOf(list);
      if (domain == nullptr) return {};
      chosen_.push_back({list.classes, domain->nodes});
    }
    return std::move(chosen_);
  }

 private:
  static constexpr int kUnusedDomainsToTry = 6;
  static constexpr int64_t kStepsForATry = 100'000;

  const Domain* BestOf(const DomainList& list) {
    const Domain* best = nullptr;
    CostKey least = kNoKey;
    int unused = 0;
    for (const Domain& domain : *list.domains) {
      const auto keeps_out = [&](const Confinement& c) { return KeepsOut(search_.view(), c, list, domain); };
      if (full_.contains(&domain) || domain.bound.ceiling() > ceiling_ ||
          std::ranges::any_of(search_.confinements(), keeps_out) || std::ranges::any_of(chosen_, keeps_out))
        continue;
      std::vector<Confinement> there;
      std::ranges::copy_if(chosen_, std::back_inserter(there), [&](const Confinement& other) {
        return ShareANode(search_.view(), domain.nodes, other.nodes);
      });
      const bool shared = !there.empty();
      if (!shared && unused == kUnusedDomainsToTry) continue;
      there.push_back({list.classes, domain.nodes});
      const std::optional<CostKey> with = CostOf(there);
      if (!with) {
        full_.insert(&domain);
        continue;
      }
      there.pop_back();
      unused += int{!shared};
      const CostKey added = *with - (shared && *with > 0 ? std::min(CostOf(there).value_or(0), *with) : 0);
      if (added < least) std::tie(best, least) = std::pair(&domain, added);
      if (least == 0) break;
    }
    return best;
  }

  // Of a greedy plan for these groups alone.
  std::optional<CostKey> CostOf(const std::vector<Confinement>& groups) {
    std::vector<int> classes;
    for (const Confinement& group : groups) {
      classes.insert(classes.end(), group.classes.begin(), group.classes.end());
      search_.Confine(group);
    }
    search_.ExcuseAllBut(&classes);
    search_.Renew(kStepsForATry);
    search_.Spend(std::ssize(search_.nodes()));
    const SearchResult tried =
        horizon_ ? PackGang(search_, *horizon_)
                 : GreedyVictims(search_, victims_, nullptr, ceiling_, cutoff_, kStepsForATry / 2);
    search_.ExcuseAllBut(nullptr);
    for (size_t i = 0; i < groups.size(); ++i) search_.Release();
    return tried.best ? std::optional(tried.best->key) : std::nullopt;
  }

  SearchContext& search_;
  const std::optional<Horizon> horizon_;
  const int64_t ceiling_;
  const Cutoff cutoff_;
  VictimSet victims_;
  std::vector<Confinement> chosen_;
  absl::flat_hash_set<const Domain*> full_;  // For the groups that share its list.
};

}  // namespace

bool ShareANode(const View& view, const std::vector<NodeId>& some, const std::vector<NodeId>& others) {
  const auto rank = [&](NodeId id) { return view.index->rank[id]; };
  if (some.empty() || others.empty() || rank(some.back()) < rank(others.front()) ||
      rank(others.back()) < rank(some.front()))
    return false;
  return std::ranges::any_of(
      some, [&](NodeId id) { return std::ranges::binary_search(others, rank(id), {}, rank); });
}

bool KeepsOut(const View& view, const Confinement& confinement, const DomainList& list,
              const Domain& domain) {
  return std::ranges::includes(confinement.classes, list.classes) &&
         !ShareANode(view, domain.nodes, confinement.nodes);
}

std::vector<Confinement> GuessDomains(SearchContext& search, absl::Span<const DomainList> lists,
                                      std::optional<Horizon> horizon, int64_t limit) {
  if (horizon) return DomainGuess(search, horizon, kNoVictims, {}).Run(lists);
  const std::vector<int32_t>& levels = search.VictimLevels();
  const size_t count = std::ranges::upper_bound(levels, limit) - levels.begin();
  if (count == 0) return {};
  // The lowest priority that does without breaking a budget, by halving.
  std::vector<Confinement> best;
  for (size_t low = 0, high = count; low < high;) {
    const size_t middle = (low + high - 1) / 2;
    std::vector<Confinement> guess = DomainGuess(search, horizon, levels[middle], {kOneViolation}).Run(lists);
    if (guess.empty()) {
      low = middle + 1;
    } else {
      high = middle;
      best = std::move(guess);
    }
  }
  return best.empty() ? DomainGuess(search, horizon, levels[count - 1], {}).Run(lists) : best;
}

}  // namespace cardroom
