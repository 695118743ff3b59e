// The counts, and the rules among pods. Volumes are in rule_check_volumes.cc, and the order in rule_order.cc.
#include "core/rules/rule_check.h"

#include <algorithm>

namespace cardroom {
namespace {

// Makes `current` equal to `wanted`, and calls `count(item, -1 or 1)` for what goes and what comes.
template <typename T>
void Follow(absl::Span<const T> wanted, std::vector<T>& current, auto count) {
  const size_t same = std::ranges::mismatch(wanted, current).in1 - wanted.begin();
  for (; current.size() > same; current.pop_back()) count(current.back(), -1);
  for (const T& item : wanted.subspan(same)) count(current.emplace_back(item), 1);
}

}  // namespace

RuleCheck::RuleCheck(const RuleBook& book, Fates fates) : book_(book), fates_(std::move(fates)) {
  for (int32_t id = 0; id < std::ssize(book.rules()); ++id) {
    const Domains& domains = *rule(id).domains;
    Counts& counts = counts_.emplace_back(Counts{.in = std::vector<int32_t>(domains.count())});
    if (rule(id).kind == Rule::Kind::kNear) counts.seen = counts.in;
    if (rule(id).kind == Rule::Kind::kSpread)
      counts.domains_with = {static_cast<int32_t>(domains.count() - std::ranges::count(domains.sizes, 0))};
    for (const Neighbour& neighbour : rule(id).neighbours)
      CountNeighbour({neighbour, id}, FateOf(neighbour), 1);
  }
}

Fate RuleCheck::FateOf(const Neighbour& neighbour) const {
  if (neighbour.state == Neighbour::State::kRunning) return Fate::kStays;
  const auto changed = changed_fates_.find(neighbour);
  return changed != changed_fates_.end() ? changed->second : fates_(neighbour);
}

void RuleCheck::SetFate(const Neighbour& neighbour, Fate fate) {
  const Fate old = FateOf(neighbour);
  for (const RuleBook::Mark& mark : book_.MarksOn(neighbour.node)) {
    if (mark.neighbour != neighbour) continue;
    CountNeighbour(mark, old, -1);
    CountNeighbour(mark, fate, 1);
  }
  changed_fates_[neighbour] = fate;
}

void RuleCheck::Count(int32_t id, NodeId node, int change) {
  const int32_t domain = rule(id).DomainOf(node);
  if (domain == kNoDomain) return;
  Counts& counts = counts_[id];
  const int32_t old = std::exchange(counts.in[domain], counts.in[domain] + change);
  if (counts.domains_with.empty()) return;
  if (old + change == std::ssize(counts.domains_with)) counts.domains_with.push_back(0);
  --counts.domains_with[old];
  ++counts.domains_with[old + change];
  if (old + change < counts.least || counts.domains_with[counts.least] == 0) counts.least = old + change;
}

void RuleCheck::See(int32_t id, NodeId node, int change) {
  if (const int32_t domain = rule(id).DomainOf(node); domain != kNoDomain) counts_[id].seen[domain] += change;
  counts_[id].seen_anywhere += change;
}

void RuleCheck::CountNeighbour(const RuleBook::Mark& mark, Fate fate, int change) {
  const NodeId node = mark.neighbour.node;
  const bool near = rule(mark.rule).kind == Rule::Kind::kNear;
  if (fate == Fate::kGone) return;
  if (!near || fate == Fate::kStays) Count(mark.rule, node, change);
  // kube-scheduler does not see a pod whose node has none of the labels that the affinity goes by.
  const auto has_label = [&](const RuleBook::Class& own) {
    return std::ranges::count(own.near, mark.rule) > 0 &&
           std::ranges::any_of(own.near, [&](int32_t id) { return rule(id).DomainOf(node) != kNoDomain; });
  };
  if (near && std::ranges::any_of(book_.classes(), has_label)) See(mark.rule, node, change);
}

void RuleCheck::CountSeat(Seat seat, int change) {
  for (const int32_t id : book_.classes()[seat.member_class].counted_by) {
    Count(id, seat.node, change);
    if (rule(id).kind == Rule::Kind::kNear) See(id, seat.node, change);
  }
}

void RuleCheck::CountVictim(PodRef victim, int change) {
  const Neighbour own{victim.node, victim.resident};
  for (const auto& [neighbour, id] : book_.MarksOn(victim.node)) {
    if (neighbour == own) Count(id, victim.node, -change);
  }
  if (change > 0) {
    is_victim_.insert(victim);
  } else {
    is_victim_.erase(victim);
  }
}

void RuleCheck::Set(absl::Span<const Seat> seats, absl::Span<const PodRef> victims) {
  Follow(seats, seats_, [&](Seat seat, int change) { CountSeat(seat, change); });
  Follow(victims, victims_, [&](PodRef victim, int change) { CountVictim(victim, change); });
}

int32_t RuleCheck::Excess(int32_t id, Seat seat, bool next) const {
  const Rule& own = rule(id);
  const int32_t domain = own.DomainOf(seat.node);
  if (domain == kNoDomain || own.kind == Rule::Kind::kNear) return 0;
  const int32_t self = int{own.counts[seat.member_class]};
  const int32_t others = counts_[id].in[domain] - (next ? 0 : self);
  if (own.kind == Rule::Kind::kApart) return others;
  return others + self - (own.too_few_domains ? 0 : counts_[id].least) - own.amount;
}

bool RuleCheck::MayBeFirst(Seat seat) const {
  return std::ranges::all_of(book_.classes()[seat.member_class].near, [&](int32_t id) {
    const int32_t domain = rule(id).DomainOf(seat.node);
    return rule(id).counts[seat.member_class] && domain != kNoDomain &&
           counts_[id].seen[domain] == counts_[id].seen_anywhere;
  });
}

bool RuleCheck::Anchored(Seat seat) const {
  return std::ranges::all_of(book_.classes()[seat.member_class].near, [&](int32_t id) {
    const int32_t domain = rule(id).DomainOf(seat.node);
    return domain != kNoDomain && counts_[id].in[domain] > 0;
  });
}

Cause RuleCheck::CauseAmongPods(Seat seat, bool may_be_first) const {
  if (!may_be_first && !Anchored(seat)) return Cause::kAffinity;
  for (const int32_t id : book_.classes()[seat.member_class].required) {
    if (Excess(id, seat, /*next=*/true) > 0) return rule(id).cause;
  }
  return Cause::kFits;
}

Cause RuleCheck::CauseFor(Seat seat) {
  if (const Cause cause = CauseAmongPods(seat, MayBeFirst(seat)); cause != Cause::kFits) return cause;
  const NodeState& node = *book_.view().nodes[seat.node];
  const bool competes = !seats_.empty() && !book_.classes()[seat.member_class].volumes.empty();
  if (!competes && !book_.MayExceedLimits(node)) return Cause::kFits;
  seats_.push_back(seat);
  std::optional<Breach> breach = FindOverLimit(node);
  if (!breach && competes) breach = FindWithoutVolume();
  seats_.pop_back();
  return breach ? breach->cause : Cause::kFits;
}

void RuleCheck::AddRemedies(int32_t id, NodeId node, Breach& breach) const {
  for (const Neighbour& neighbour : rule(id).In(rule(id).DomainOf(node))) {
    if (neighbour.state == Neighbour::State::kRunning && !is_victim_.contains(neighbour.ref()))
      breach.remedies.push_back(neighbour.ref());
  }
}

Breach RuleCheck::Crowded(int32_t id, size_t seat) const {
  const Rule& own = rule(id);
  const bool apart = own.kind == Rule::Kind::kApart;
  Breach breach{own.cause, {seat}, apart || own.too_few_domains};
  for (size_t other = 0; other < seats_.size(); ++other) {
    if (other == seat || !own.counts[seats_[other].member_class] ||
        own.DomainOf(seats_[other].node) != own.DomainOf(seats_[seat].node))
      continue;
    breach.seats.push_back(other);
    if (apart) return breach;
  }
  AddRemedies(id, seats_[seat].node, breach);
  breach.missing = Excess(id, seats_[seat], /*next=*/false);
  return breach;
}

std::optional<Breach> RuleCheck::FindBreach() {
  if (std::optional<Breach> breach = FindWithoutVolume()) return breach;
  for (size_t i = 0; i < seats_.size(); ++i) {
    const Seat seat = seats_[i];
    if (!Anchored(seat) && !MayBeFirst(seat)) return Breach{Cause::kAffinity, {i}};
    for (const int32_t id : book_.classes()[seat.member_class].required) {
      if (Excess(id, seat, /*next=*/false) > 0) return Crowded(id, i);
    }
    if (i > 0 && seats_[i - 1].node == seat.node) continue;
    if (std::optional<Breach> breach = FindOverLimit(*book_.view().nodes[seat.node])) return breach;
  }
  return FindWithoutOrder();
}

std::vector<Neighbour> RuleCheck::Absentees() const {
  std::vector<Neighbour> absent;
  const auto consider = [&](const Neighbour& neighbour) {
    if (neighbour.state == Neighbour::State::kRunning ? is_victim_.contains(neighbour.ref())
                                                      : FateOf(neighbour) == Fate::kGone)
      absent.push_back(neighbour);
  };
  absl::flat_hash_set<std::pair<int32_t, int32_t>> done;
  for (const Seat& seat : seats_) {
    for (const int32_t id : book_.classes()[seat.member_class].required) {
      const bool near = rule(id).kind == Rule::Kind::kNear;
      const int32_t domain = rule(id).DomainOf(seat.node);
      if (domain == kNoDomain || (near && !MayBeFirst(seat)) || !done.emplace(id, near ? 0 : domain).second)
        continue;
      std::ranges::for_each(near ? rule(id).neighbours : rule(id).In(domain), consider);
    }
    const NodeState& node = *book_.view().nodes[seat.node];
    if (!book_.MayExceedLimits(node)) continue;
    for (const AttachedVolume& attached : node.attached) {
      if (const std::optional<Neighbour> user = UserOf(node, attached)) consider(*user);
    }
  }
  const auto order = [&](const Neighbour& n) { return std::pair(book_.view().index->rank[n.node], n); };
  std::ranges::sort(absent, {}, order);
  absent.erase(std::ranges::unique(absent).begin(), absent.end());
  return absent;
}

}  // namespace cardroom
