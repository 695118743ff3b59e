#include "core/fit/search_rules.h"

#include <algorithm>

namespace cardroom {

std::unique_ptr<SearchRules> SearchRules::For(const SearchContext& search) {
  absl::InlinedVector<RuleSubject, 2> subjects;
  for (const MemberClass& member_class : search.classes())
    subjects.push_back({&search.request().members[member_class.members.front()], member_class.most});
  std::unique_ptr<const RuleBook> book = RuleBook::For(search.view(), subjects);
  return book == nullptr ? nullptr : std::make_unique<SearchRules>(search, std::move(book));
}

SearchRules::SearchRules(const SearchContext& search, std::unique_ptr<const RuleBook> book)
    : search_(search), book_(std::move(book)) {}

// As in kube-scheduler, a terminating pod satisfies the affinity of a pod that starts at once. A gang takes
// longer to start, and would be left scattered.
Fate SearchRules::FateAt(Horizon horizon, const Neighbour& neighbour) const {
  const NodeState& node = search_.node(neighbour.node);
  if (neighbour.state == Neighbour::State::kHeld)
    return horizon == Horizon::kTakeover && search_.MayTakeOver(node.holds[neighbour.index]) ? Fate::kGone
                                                                                             : Fate::kStays;
  if (horizon == Horizon::kNow) return search_.request().gang.empty() ? Fate::kStays : Fate::kUnsure;
  return search_.WorthWaitingFor(node.residents[neighbour.index]) ? Fate::kGone : Fate::kUnsure;
}

SearchRules::Checks& SearchRules::At(Horizon horizon) {
  std::optional<Checks>& checks = checks_[static_cast<size_t>(horizon)];
  if (!checks)
    checks.emplace(Checks{{*book_, [this, horizon](const Neighbour& n) { return FateAt(horizon, n); }}});
  return *checks;
}

RuleCheck& SearchRules::Alone(Horizon horizon) { return At(horizon).alone; }

RuleCheck& SearchRules::With(Horizon horizon, absl::Span<const Seat> seats,
                             absl::Span<const PodRef> victims) {
  Checks& checks = At(horizon);
  if (!checks.working) checks.working.emplace(checks.alone);
  checks.working->Set(seats, victims);
  return *checks.working;
}

bool SearchRules::KeepsApart(int32_t rule, const MemberClass& member_class, NodeId node) const {
  const Rule& own = book_->rules()[rule];
  return own.kind == Rule::Kind::kApart && own.DomainOf(node) != kNoDomain &&
         std::ranges::count(book_->classes()[member_class.id].required, rule) > 0;
}

Cause SearchRules::Clash(NodeId node, ClassSpan classes) const {
  for (size_t a = 0; a < classes.size(); ++a) {
    if (a > 0 && classes[a - 1] == classes[a]) continue;
    for (const int32_t id : book_->classes()[classes[a]->id].required) {
      const Rule& rule = book_->rules()[id];
      if (rule.counted_members == 0 || !KeepsApart(id, *classes[a], node)) continue;
      for (size_t b = 0; b < classes.size(); ++b) {
        if (a != b && rule.counts[classes[b]->id]) return rule.cause;
      }
    }
  }
  return Cause::kFits;
}

std::vector<PodRef> SearchRules::Conflicts(NodeId node, ClassSpan classes) const {
  std::vector<PodRef> pods;
  for (size_t a = 0; a < classes.size(); ++a) {
    if (a > 0 && classes[a - 1] == classes[a]) continue;
    for (const int32_t id : book_->classes()[classes[a]->id].required) {
      const Rule& rule = book_->rules()[id];
      if (!KeepsApart(id, *classes[a], node)) continue;
      for (const Neighbour& neighbour : rule.In(rule.DomainOf(node))) {
        if (neighbour.state == Neighbour::State::kRunning) pods.push_back(neighbour.ref());
      }
    }
  }
  return pods;
}

// A member with the same affinity brings no domain within reach, unless it is the first of its kind.
bool SearchRules::MayFindAnchors(NodeId node, const MemberClass& member_class, const RuleCheck& check) const {
  const RuleBook::RuleIds& near = book_->classes()[member_class.id].near;
  bool anchored = true;
  for (const int32_t id : near) {
    const int32_t domain = book_->rules()[id].DomainOf(node);
    if (domain == kNoDomain) return false;
    anchored = anchored && check.CountIn(id, domain) > 0;
  }
  return anchored || std::ranges::any_of(search_.classes(), [&](const MemberClass& other) {
           return book_->rules()[near.front()].counts[other.id] &&
                  (book_->classes()[other.id].near != near || check.MayBeFirst({other.id, node}));
         });
}

int32_t SearchRules::LevelOf(int32_t rule, int32_t members, Horizon horizon) {
  const Rule& own = book_->rules()[rule];
  if (own.too_few_domains) return 0;
  Checks& checks = At(horizon);
  const auto [entry, added] = checks.levels.try_emplace({rule, members});
  if (!added) return entry->second;
  std::map<int32_t, int32_t> domains_with;
  for (int32_t domain = 0; domain < own.domains->count(); ++domain) {
    if (own.domains->sizes[domain] > 0) ++domains_with[checks.alone.CountIn(rule, domain)];
  }
  int32_t level = domains_with.begin()->first;
  for (int32_t lowest = domains_with[level]; lowest <= members; lowest += domains_with[++level])
    members -= lowest;
  return entry->second = level;
}

const std::vector<Toll>& SearchRules::TollsIn(int32_t rule, int32_t domain) {
  const auto [entry, added] = tolls_.try_emplace({rule, domain});
  if (!added) return entry->second;
  std::vector<int64_t> works;
  std::vector<int32_t> priorities;
  absl::flat_hash_map<BudgetId, int32_t> charged;
  int64_t within_budgets = 0;  // No more of them can go without a violation.
  for (const Neighbour& neighbour : book_->rules()[rule].In(domain)) {
    if (neighbour.state != Neighbour::State::kRunning) continue;
    const Resident& resident = search_.node(neighbour.node).residents[neighbour.index];
    if (!search_.MayEvict(resident)) continue;
    works.push_back(search_.scale().SumsOf(resident).work);
    priorities.push_back(resident.priority);
    const auto& budgets = resident.budgets;
    within_budgets +=
        int{budgets.empty() || ++charged[budgets[0]] <= search_.view().budgets[budgets[0]]->allowed};
  }
  std::ranges::sort(works);
  std::ranges::sort(priorities);
  Sums sums;
  for (size_t i = 0; i < works.size(); ++i) {
    sums += {works[i], 1, priorities[i] + kPriorityShift};
    entry->second.push_back({priorities[i], std::max<int64_t>(sums.victims - within_budgets, 0), sums});
  }
  return entry->second;
}

std::optional<Toll> SearchRules::TollOn(NodeId node, ClassSpan classes, Horizon horizon) {
  const RuleCheck& check = Alone(horizon);
  Toll toll;
  for (size_t a = 0; a < classes.size(); ++a) {
    if (a > 0 && classes[a - 1] == classes[a]) continue;
    if (!MayFindAnchors(node, *classes[a], check)) return std::nullopt;
    for (const int32_t id : book_->classes()[classes[a]->id].required) {
      const Rule& rule = book_->rules()[id];
      const int32_t domain = rule.DomainOf(node);
      if (rule.kind == Rule::Kind::kNear || domain == kNoDomain) continue;
      int64_t excess = check.CountIn(id, domain);
      if (rule.kind == Rule::Kind::kSpread) {
        excess += std::ranges::count_if(classes, [&](const MemberClass* c) { return rule.counts[c->id]; });
        excess -= rule.amount + LevelOf(id, rule.counted_members - int{rule.counts[classes[a]->id]}, horizon);
      }
      if (excess <= 0) continue;
      const std::vector<Toll>& tolls = TollsIn(id, domain);
      if (excess > std::ssize(tolls)) return std::nullopt;
      const Toll& own = tolls[excess - 1];
      const int64_t far = excess - std::ranges::count(book_->MarksOn(node), id, &RuleBook::Mark::rule);
      toll = {std::max(toll.ceiling, own.ceiling), std::max(toll.violations, own.violations),
              Max(toll.sums, own.sums), far > 0 ? Max(toll.elsewhere, tolls[far - 1].sums) : toll.elsewhere};
    }
  }
  return toll;
}

int32_t SearchRules::MostIn(int32_t rule, NodeId node, Horizon horizon) {
  const Rule& own = book_->rules()[rule];
  if (own.kind == Rule::Kind::kApart) return 1;
  const int32_t domain = own.DomainOf(node);
  const auto staying = Alone(horizon).CountIn(rule, domain) - std::ssize(TollsIn(rule, domain));
  return static_cast<int32_t>(LevelOf(rule, own.counted_members, horizon) + int64_t{own.amount} - staying);
}

std::optional<Breach> FindBreach(SearchContext& search, Horizon horizon, absl::Span<const Seat> seats,
                                 absl::Span<const PodRef> victims) {
  search.Spend(1 + std::ssize(seats) / 8);
  std::optional<Breach> breach = search.rules()->With(horizon, seats, victims).FindBreach();
  if (breach && !breach->proven) search.GiveUpProof();
  return breach;
}

void AddSeats(NodeId node, ClassSpan classes, std::vector<Seat>& seats) {
  for (const MemberClass* member_class : classes) seats.push_back({member_class->id, node});
}

}  // namespace cardroom
