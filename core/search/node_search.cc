#include "core/search/node_search.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>
#include <type_traits>

#include "core/fit/fit.h"
#include "core/search/bounds.h"
#include "core/search/device_needs.h"

namespace cardroom {
namespace {

// `Victims` is a VictimSet or a PricedSet.
template <typename Victims>
class NodeSearch {
 public:
  NodeSearch(SearchContext& search, Victims& victims, const NodeGoal& goal)
      : search_(search),
        victims_(victims),
        goal_(goal),
        node_(search.node(goal.node)),
        scope_{goal.ceiling, goal.cutoff.key, goal.local, goal.node},
        cutoff_(goal.cutoff),
        start_(victims.mark()),
        deadline_(search.used() + goal.steps),
        needs_(NodeNeedsOn(node_, goal.classes)),
        open_(node_.residents.size()),
        costs_(node_.residents.size()) {
    if (!cutoff_.Admits(cutoff_.key) || !search.has_ties()) --scope_.most;
  }

  NodeResult Run() {
    search_.Spend(4 + std::ssize(node_.residents) / 2);
    if (cutoff_.Admits(victims_.cost_sum().key) && Together(search_, node_, goal_.classes) == Cause::kFits &&
        ClearObstacles()) {
      if (node_.has_devices && HaveClaims(goal_.classes)) {
        PickDevices();
      } else {
        AssignCards();
      }
    }
    victims_.Undo(start_);
    return std::move(result_);
  }

  // For CardBound and DeviceNeeds.
  bool IsOpen(const CardResident& user) const { return open_[user.resident]; }
  const Sums& SumsOf(const CardResident& on_card) const { return costs_[on_card.resident]; }

 private:
  static constexpr bool kReal = std::is_same_v<Victims, VictimSet>;

  // A pod that would reduce the deficit being covered.
  struct Candidate {
    int32_t resident;
    bool costly;  // It would break a group or exceed a budget, as far as a quick look shows.
    float rate;   // Lost work per amount of use.
    int64_t amount;
    int64_t work;
  };
  using Candidates = absl::InlinedVector<Candidate, 16>;

  PodRef Ref(int32_t resident) const { return {goal_.node, resident}; }

  bool ClearConflictsElsewhere() {
    if (!kReal || rules_ == nullptr) return true;
    if (!search_.RulesMayAllow(goal_.node, goal_.classes, goal_.horizon, goal_.ceiling)) return false;
    if (goal_.seats.empty()) return true;
    return std::ranges::all_of(rules_->Conflicts(goal_.node, goal_.classes), [&](PodRef pod) {
      if (pod.node == goal_.node || victims_.StateOf(pod) == VictimSet::State::kTaken) return true;
      other_picks_.push_back(pod);
      return victims_.Available(pod, scope_) && victims_.Take(pod, scope_);
    });
  }

  bool ClearObstacles() {
    const Obstacles obstacles = search_.ObstaclesOn(node_, goal_.classes, goal_.horizon);
    if (obstacles.fixed || !ClearConflictsElsewhere()) return false;
    for (const int i : obstacles.residents) {
      if (node_.residents[i].leaving || victims_.StateOf(Ref(i)) == VictimSet::State::kTaken) continue;
      if (!victims_.Available(Ref(i), scope_) || !victims_.Take(Ref(i), scope_)) return false;
      picks_.push_back(i);
    }
    room_ = search_.RoomAt(node_, goal_.horizon, room_);
    for (int32_t i = 0; i < std::ssize(open_); ++i) {
      if (victims_.StateOf(Ref(i)) == VictimSet::State::kTaken) node_.Free(i, room_);
      open_[i] = victims_.Available(Ref(i), scope_);
      if (open_[i]) costs_[i] = victims_.SumsOf(Ref(i));
    }
    return true;
  }

  bool OutOfSteps() {
    const bool out = search_.used() > deadline_ && (result_.found || !goal_.insist || search_.Overdrawn());
    if (out) result_.proven = false;
    return out;
  }

  // Whether a branch that costs at least `more` on top of the set may still be of interest.
  bool Worth(const Sums& more) const { return Worth(victims_.scale().KeyOf(more), more.victims); }
  bool Worth(CostKey more, int64_t victims) const {
    const std::optional<int32_t>& most = search_.request().rules.max_victims;
    if (most && std::ssize(victims_.taken()) + victims > *most) return false;
    CostKey key = victims_.cost_sum().key + more;
    if (goal_.toll.sums.victims > 0) key = WithToll(key);
    return key < cutoff_.key || (cutoff_.Admits(key) && search_.has_ties());
  }

  CostKey WithToll(CostKey key) const {
    const auto here = [&](PodRef pod) { return pod.node == goal_.node; };
    if (!remedying_ && std::ranges::all_of(victims_.taken(), here))
      key += victims_.scale().KeyOf(goal_.toll.elsewhere);
    return key + kOneViolation * std::max<int64_t>(goal_.toll.violations - Violations(key), 0);
  }

  std::optional<Sums> BoundOn(int card, const Load& needed) const {
    search_.Spend(1 + std::ssize(node_.ResidentsOn(card)) / 8);
    return CardBound(node_, card, needed - room_.cards[card], most_cards_, *this,
                     [&](const CardResident& on_card) { return open_[on_card.resident]; });
  }

  // What the assignment so far lacks of a counter.
  int64_t LackOf(int counter) const {
    const int64_t needed = assigner_->NeededOf(counter);
    return needed > 0 ? needed - room_.counters[counter] : 0;
  }

  // The first counter of the card that falls short, or -1.
  int ShortCounter(int card) const {
    if (!node_.HasInstances(card)) return -1;
    for (int counter = node_.first_counter[card]; counter < node_.first_counter[card + 1]; ++counter) {
      if (LackOf(counter) > 0) return counter;
    }
    return -1;
  }

  // Raises a bound for the card's load to one for its counters too.
  std::optional<Sums> WithCounters(int card, const Sums& bound) const {
    if (!node_.HasInstances(card)) return bound;
    const std::optional<Sums> counters = CounterBound(
        node_, card, [&](int counter) { return LackOf(counter); }, most_cards_, *this,
        [&](const CardResident& on_card) { return open_[on_card.resident]; });
    return counters ? std::optional(Max(bound, *counters)) : std::nullopt;
  }

  std::optional<Sums> BoundOn(const NodeNeed& need) const {
    search_.Spend(1 + std::ssize(open_) / 8);
    Supplies supplies;
    for (int32_t i = 0; i < std::ssize(open_); ++i) {
      const Resident& resident = node_.residents[i];
      const int64_t amount = open_[i] ? need.FreedBy(node_, resident) : 0;
      if (amount > 0) supplies.push_back({amount, PartsOf(costs_[i])});
    }
    return CoverBound(supplies, need.amount - need.In(room_));
  }

  std::optional<Sums> BoundOnNeeds() const {
    Sums bound;
    if (devices_ != nullptr) {
      search_.Spend(1);
      const std::optional<Sums> found = devices_->Bound();
      if (!found) return std::nullopt;
      bound = *found;
    }
    for (const NodeNeed& need : needs_) {
      if (need.amount <= need.In(room_)) continue;
      const std::optional<Sums> found = BoundOn(need);
      if (!found) return std::nullopt;
      bound = Max(bound, *found);
    }
    return bound;
  }

  // The outer search.

  void PickDevices() {
    const std::optional<Sums> of_node = BoundOnNeeds();
    if (!of_node || !Worth(RoundUp(*of_node))) return;
    Room cleared = room_;
    for (int i = 0; i < std::ssize(open_); ++i) {
      if (open_[i]) node_.Free(i, cleared);
    }
    DevicePicker picker(node_, goal_.classes, std::move(cleared.counters));
    DeviceNeeds<NodeSearch> needs(node_, room_, *this);
    const auto cheapest_first = [&](const RequestOptions&, const AlternativeOptions&,
                                    DevicePicker::Order& order) {
      absl::InlinedVector<std::pair<CostKey, const DeviceOption*>, 8> keys;
      for (const DeviceOption* option : order)
        keys.emplace_back(victims_.scale().KeyOf(RoundUp(needs.BoundOn(*option, 1).value_or(Sums{}))),
                          option);
      std::ranges::sort(keys);
      for (size_t i = 0; i < order.size(); ++i) order[i] = keys[i].second;
    };
    const auto has_open_user = [&](const DeviceOption& option) {
      return std::ranges::any_of(node_.UsersOf(node_.dra.table->devices[option.device].counter),
                                 [&](const CardResident& user) { return IsOpen(user); });
    };
    const auto promising = [&](const DevicePicker::Progress& progress) {
      search_.Spend(2);
      if (OutOfSteps()) return false;
      needs.Set(picker);
      if (needs.NeedsMoreThanTried()) return false;
      const std::optional<Sums> bound = needs.Bound(picker, progress);
      return bound && Worth(RoundUp(Max(*bound, *of_node)));
    };
    const auto cover = [&] {
      needs.Set(picker);
      needs.NoteAsTried();
      needs.Keep(-1);
      AssignCards();
      needs.Keep(1);
      return OutOfSteps();
    };
    devices_ = &needs;
    picker.Enumerate(std::numeric_limits<int64_t>::max(), {cheapest_first, has_open_user, promising, cover});
    devices_ = nullptr;
  }

  void AssignCards() {
    const std::optional<Sums> needs_bound = BoundOnNeeds();
    if (!needs_bound || !Worth(RoundUp(*needs_bound))) return;
    needs_bound_ = *needs_bound;
    Loads cleared = room_.cards;
    CardMask distinct = 0;
    for (int card = 0; card < node_.card_count(); ++card) {
      for (const CardResident& on_card : node_.ResidentsOn(card)) {
        if (!open_[on_card.resident]) continue;
        cleared[card] += on_card.load;
        distinct |= CardBit(card);
      }
    }
    std::vector<int64_t> counters = room_.counters;
    for (int i = 0; node_.has_counters() && i < std::ssize(open_); ++i) {
      for (const CounterUse& use : node_.CountersOf(i)) counters[use.counter] += open_[i] ? use.amount : 0;
    }
    Assigner assigner(search_, node_, goal_.classes, cleared, counters);
    if (!assigner.Plausible()) return;
    assigner_ = &assigner;
    most_cards_ = 0;
    for (const Assigner::Item& item : assigner.items()) most_cards_ += item.container->cards;
    OrderCards();
    assigner.Enumerate(
        order_, distinct, std::numeric_limits<int64_t>::max(),
        {[&](const Assigner::Progress& progress) { return OutOfSteps() || Promising(progress); },
         [&] {
           Cover();
           return OutOfSteps();
         }});
  }

  // The cards that are cheapest for the first container come first.
  void OrderCards() {
    order_.resize(node_.card_count());
    std::iota(order_.begin(), order_.end(), 0);
    bounds_.resize(node_.card_count());
    if (assigner_->items().empty()) return;
    const Assigner::Item& first = assigner_->items().front();
    absl::InlinedVector<CostKey, 8> keys(order_.size(), kNoKey);
    ForEachBit(first.allowed, [&](int card) {
      keys[card] = victims_.scale().KeyOf(
          RoundUp(CachedBound(card, RoomFor(node_, card, assigner_->Need(first, card)))));
    });
    std::ranges::sort(order_, [&](int a, int b) { return std::tie(keys[a], a) < std::tie(keys[b], b); });
  }

  // For a need that fits once every open pod is gone.
  const Sums& CachedBound(int card, const Load& needed) {
    auto& [for_needed, bound] = bounds_[card];
    if (for_needed != needed) {
      for_needed = needed;
      bound = *BoundOn(card, needed);
    }
    return bound;
  }

  bool Promising(const Assigner::Progress& progress) {
    const CardMask touched = assigner_->touched();
    Sums sum;
    ForEachBit(touched & ~node_.with_instances,
               [&](int card) { sum += CachedBound(card, assigner_->Needed(card)); });
    ForEachBit(touched & node_.with_instances,
               [&](int card) { sum += *WithCounters(card, CachedBound(card, assigner_->Needed(card))); });

    // The container and its twins must still open at least so many of the later cards.
    const Assigner::Item& item = progress.item;
    int64_t places = progress.left + int64_t{item.copies - 1} * item.container->cards;
    if (places > 0 && item.container->kind != ContainerKind::kInit) {
      absl::InlinedVector<Sums, 8> fresh;
      int64_t most_on_one = 1;
      for (int place = item.copies > 1 ? item.first_place : progress.place + 1; place < std::ssize(order_);
           ++place) {
        const int card = order_[place];
        if ((item.allowed & CardBit(card)) == 0) continue;
        const int64_t copies =
            item.copies > 1 ? std::min<int64_t>(assigner_->CopiesOn(item, card), item.copies) : 1;
        if ((touched & CardBit(card)) != 0) {
          places -= copies;
        } else {
          fresh.push_back(CachedBound(card, RoomFor(node_, card, assigner_->Need(item, card))));
          most_on_one = std::max(most_on_one, copies);
        }
      }
      const int64_t cards = places > 0 ? DivideUp(places, most_on_one) : 0;
      if (cards > std::ssize(fresh)) return false;
      if (cards > 0) sum += SumOfSmallest(absl::MakeSpan(fresh), static_cast<int>(cards));
      search_.Spend(1);
    }
    return Worth(RoundUp(Max(sum, needs_bound_)));
  }

  // The inner search.

  void Consider(int32_t i, int64_t amount, int64_t deficit, Candidates& candidates) const {
    if (!open_[i] || amount <= 0) return;
    const Resident& resident = node_.residents[i];
    const auto spent = [&](BudgetId budget) { return search_.view().budgets[budget]->allowed == 0; };
    const int64_t of_use = std::min(amount, deficit);
    const bool costly =
        kReal && (!resident.group_refs.empty() || std::ranges::any_of(resident.budgets, spent));
    candidates.push_back(
        {i, costly, static_cast<float>(costs_[i].work) / static_cast<float>(of_use), of_use, costs_[i].work});
  }

  // Lists the pods that would reduce the first deficit, and returns that deficit: 0 if none is left.
  int64_t FindCandidates(CardMask short_cards, Candidates& candidates) const {
    int64_t deficit = 0;
    const int card = std::countr_zero(short_cards);
    if (const int counter = short_cards != 0 ? ShortCounter(card) : -1; counter >= 0) {
      deficit = LackOf(counter);
      const NodeNeed need{NodeNeed::Kind::kCounter, counter};
      for (const CardResident& on_card : node_.ResidentsOn(card))
        Consider(on_card.resident, need.FreedBy(node_, node_.residents[on_card.resident]), deficit,
                 candidates);
    } else if (short_cards != 0) {
      const Load lack = assigner_->Needed(card) - room_.cards[card];
      const auto part = [&](const Load& load) -> int64_t {
        return lack.memory > 0 ? load.memory : lack.cores > 0 ? load.cores : load.slots;
      };
      deficit = part(lack);
      for (const CardResident& on_card : node_.ResidentsOn(card))
        Consider(on_card.resident, part(on_card.load), deficit, candidates);
    } else if (const auto lack = devices_ != nullptr ? devices_->FirstDeficit() : std::nullopt) {
      deficit = lack->amount;
      for (const CardResident& user : node_.UsersOf(lack->counter))
        Consider(user.resident, user.load.memory, deficit, candidates);
    } else {
      const auto* need =
          std::ranges::find_if(needs_, [&](const NodeNeed& w) { return w.amount > w.In(room_); });
      if (need == needs_.end()) return 0;
      deficit = need->amount - need->In(room_);
      for (int32_t i = 0; i < std::ssize(open_); ++i) {
        Consider(i, need->FreedBy(node_, node_.residents[i]), deficit, candidates);
      }
    }
    return deficit;
  }

  // A lower bound on what the deficits still cost; nothing if they cannot be covered.
  std::optional<Sums> BoundOnRest(CardMask short_cards) const {
    Sums sum;
    for (; short_cards != 0; short_cards &= short_cards - 1) {
      const int card = std::countr_zero(short_cards);
      std::optional<Sums> bound = BoundOn(card, assigner_->Needed(card));
      if (bound) bound = WithCounters(card, *bound);
      if (!bound) return std::nullopt;
      sum += *bound;
    }
    const std::optional<Sums> needs = BoundOnNeeds();
    return needs ? std::optional(RoundUp(Max(sum, *needs))) : std::nullopt;
  }

  void Cover() {
    CardMask short_cards = 0;
    ForEachBit(assigner_->touched(), [&](int card) {
      if (!assigner_->Needed(card).FitsIn(room_.cards[card]) || ShortCounter(card) >= 0)
        short_cards |= CardBit(card);
    });
    Candidates candidates;
    const int64_t deficit = FindCandidates(short_cards, candidates);
    if (deficit == 0) return KeepRules();
    search_.Spend(std::ssize(candidates) / 8);

    // A pod that cannot be done without leaves nothing to choose.
    int64_t slack = -deficit;
    for (const Candidate& candidate : candidates) slack += candidate.amount;
    if (slack < 0) return;
    for (const Candidate& candidate : candidates) {
      if (candidate.amount > slack) return CoverWith(candidate.resident);
    }

    std::ranges::sort(candidates, [](const Candidate& a, const Candidate& b) {
      return std::tie(a.costly, a.rate, b.amount, a.resident) <
             std::tie(b.costly, b.rate, a.amount, b.resident);
    });
    absl::InlinedVector<int32_t, 16> left_out;
    for (const Candidate& candidate : candidates) {
      if (!open_[candidate.resident]) continue;
      const std::optional<Sums> rest = BoundOnRest(short_cards);
      if (!rest || !Worth(*rest) || OutOfSteps()) break;
      CoverWith(candidate.resident);
      // What is left to try does without this pod. To take one like it instead would be no cheaper.
      const int32_t shape = node_.residents[candidate.resident].shape;
      const bool shares = devices_ != nullptr && SharesDevices(candidate.resident);
      for (const Candidate& like : candidates) {
        if (node_.residents[like.resident].shape != shape || like.work < candidate.work ||
            (shares && like.resident != candidate.resident) || !open_[like.resident] ||
            (rules_ != nullptr && !rules_->book().Alike(Ref(candidate.resident), Ref(like.resident))))
          continue;
        open_[like.resident] = false;
        left_out.push_back(like.resident);
      }
    }
    for (const int32_t i : left_out) open_[i] = true;
  }

  // Whether one of its holdings would outlast it.
  bool SharesDevices(int32_t resident) const {
    return std::ranges::any_of(node_.dra.of_residents[resident], [&](int32_t holding) {
      return room_.counters[node_.dra.first_holding + holding] < -1;
    });
  }

  // Closes the pods whose teams can spare no more, so that the bounds do not count on them. Returns those.
  absl::InlinedVector<int32_t, 4> CloseGuaranteed() {
    absl::InlinedVector<int32_t, 4> closed;
    if constexpr (kReal) {
      for (int32_t i = 0; search_.request().standing && i < std::ssize(open_); ++i) {
        if (open_[i] && victims_.team_losses().WouldExceed(node_.residents[i]))
          open_[closed.emplace_back(i)] = false;
      }
    }
    return closed;
  }

  void CoverWith(int32_t resident) {
    const auto mark = victims_.mark();
    if (victims_.Take(Ref(resident), scope_) && Worth({})) {
      absl::InlinedVector<std::pair<int32_t, bool>, 4> gone;
      for (size_t i = mark.taken; i < victims_.taken().size(); ++i) {
        const PodRef pod = victims_.taken()[i];
        if (pod.node != goal_.node) continue;
        gone.emplace_back(pod.resident, std::exchange(open_[pod.resident], false));
        node_.Free(pod.resident, room_);
      }
      const absl::InlinedVector<int32_t, 4> kept = CloseGuaranteed();
      picks_.push_back(resident);
      Cover();
      picks_.pop_back();
      for (const int32_t i : kept) open_[i] = true;
      for (const auto& [i, was_open] : gone) {
        open_[i] = was_open;
        node_.Free(i, room_, -1);
      }
    }
    victims_.Undo(mark);
  }

  bool NamesComeFirst() const {
    const auto names = [&](const auto& picks) {
      std::vector<std::string> keys;
      for (const int32_t i : picks) keys.push_back(node_.residents[i].pod->Key());
      std::ranges::sort(keys);
      return keys;
    };
    return names(picks_) < names(result_.picks);
  }

  // What follows once the room is there.

  std::optional<Breach> FindBreach() {
    if (rules_ == nullptr) return std::nullopt;
    if (!goal_.seats.empty())
      return cardroom::FindBreach(search_, goal_.horizon, goal_.seats, victims_.taken());
    if (!rules_->book().MayExceedLimits(node_)) return std::nullopt;
    std::vector<Seat> seats;
    AddSeats(goal_.node, goal_.classes, seats);
    return rules_->With(goal_.horizon, seats, victims_.taken()).FindOverLimit(node_);
  }

  void KeepRules() {
    if (std::optional<Breach> breach = FindBreach()) return Remedy(*breach);
    if constexpr (kReal) {
      if (goal_.quota != nullptr) return CoverQuota();
    }
    Record({});
  }

  // Tries each of the pods, the cheapest first, and does without it from then on.
  void Remedy(const Breach& breach) {
    std::vector<std::pair<CostKey, PodRef>> pods;
    for (const PodRef pod : breach.remedies) {
      if (!tried_.contains(pod) && victims_.Available(pod, scope_))
        pods.emplace_back(victims_.scale().KeyOf(victims_.SumsOf(pod)), pod);
    }
    search_.Spend(1 + std::ssize(breach.remedies) / 2);
    std::ranges::stable_sort(pods, {}, [&](const auto& priced) {
      return std::pair(priced.first,
                       kNever - search_.node(priced.second.node).residents[priced.second.resident].started);
    });
    const bool was_remedying = std::exchange(remedying_, true);
    size_t next = 0;
    for (; next + breach.missing <= pods.size() && !OutOfSteps(); ++next) {
      CostKey least = 0;
      for (size_t i = next; i < next + breach.missing; ++i) least += pods[i].first;
      if (!Worth(least, breach.missing)) break;
      KeepRulesWith(pods[next].second);
      tried_.insert(pods[next].second);
    }
    while (next-- > 0) tried_.erase(pods[next].second);
    remedying_ = was_remedying;
  }

  void KeepRulesWith(PodRef pod) {
    const auto mark = victims_.mark();
    const size_t picks = picks_.size();
    const size_t other_picks = other_picks_.size();
    if (pod.node == goal_.node) {
      picks_.push_back(pod.resident);
    } else {
      other_picks_.push_back(pod);
    }
    if (victims_.Take(pod, scope_) && Worth({})) KeepRules();
    picks_.resize(picks);
    other_picks_.resize(other_picks);
    victims_.Undo(mark);
  }

  void CoverQuota() {
    if (!Worth({})) return;
    constexpr int64_t kStepsForAFirstCover = 5000;
    const bool first = goal_.insist && !result_.found;
    const int64_t deadline = first ? std::max(deadline_, search_.used() + kStepsForAFirstCover) : deadline_;
    const QuotaCover::Result cover =
        goal_.quota->Cheapest(victims_, goal_.quota_goal, scope_, cutoff_, deadline);
    result_.proven = result_.proven && cover.proven;
    if (!cover.picks) return;
    const VictimSet::Mark mark = victims_.mark();
    for (const PodRef pod : *cover.picks) victims_.Take(pod, scope_);
    const bool keeps_rules = !FindBreach();
    if (keeps_rules) Record(*cover.picks);
    victims_.Undo(mark);
    if (keeps_rules || OutOfSteps()) return;
    // The cover knows nothing of the rules, so it is tried again with one of its pods, and without.
    const PodRef pod = cover.picks->front();
    KeepRulesWith(pod);
    victims_.Forbid(pod, true);
    CoverQuota();
    victims_.Forbid(pod, false);
  }

  void Record(std::vector<PodRef> other_picks) {
    if (!Worth({})) return;
    other_picks.insert(other_picks.begin(), other_picks_.begin(), other_picks_.end());
    const CostSum cost_sum = victims_.cost_sum() - start_.cost_sum;
    if (victims_.cost_sum().key == cutoff_.key) search_.TakeTie();
    if (result_.found && (result_.cost_sum < cost_sum || (result_.cost_sum == cost_sum && !NamesComeFirst())))
      return;
    result_ = {true, result_.proven, cost_sum, picks_, assigner_->assignment(), std::move(other_picks)};
    // Nothing beats a plan that adds nothing.
    cutoff_ = {victims_.cost_sum().key, cost_sum.key > 0};
  }

  SearchContext& search_;
  Victims& victims_;
  const NodeGoal& goal_;
  const NodeState& node_;
  Scope scope_;
  Cutoff cutoff_;
  const typename Victims::Mark start_;
  const int64_t deadline_;
  const NodeNeeds needs_;

  absl::InlinedVector<bool, 64> open_;   // By resident: it may still be taken.
  absl::InlinedVector<Sums, 32> costs_;  // By resident, if it was open.
  Room room_;
  absl::InlinedVector<int32_t, 8> picks_;
  std::vector<PodRef> other_picks_;
  SearchRules* const rules_ = search_.rules();
  absl::flat_hash_set<PodRef> tried_;  // See Remedy.
  bool remedying_ = false;             // Bounds then count the pods on other nodes themselves.
  NodeResult result_;

  const DeviceNeeds<NodeSearch>* devices_ = nullptr;  // While devices are being picked.
  Assigner* assigner_ = nullptr;
  int most_cards_ = 1;  // That an assignment can touch.
  CardOrder order_;
  Sums needs_bound_;
  absl::InlinedVector<std::pair<Load, Sums>, 8> bounds_;  // By card: the last need, and its bound.
};

}  // namespace

NodeResult SearchNode(SearchContext& search, VictimSet& victims, const NodeGoal& goal) {
  return NodeSearch(search, victims, goal).Run();
}

NodeResult SearchNode(SearchContext& search, PricedSet& victims, const NodeGoal& goal) {
  return NodeSearch(search, victims, goal).Run();
}

bool TakePicks(NodeId node, const NodeResult& result, const Scope& scope, VictimSet& victims) {
  const auto take = [&](PodRef pod) { return victims.Take(pod, scope); };
  const auto take_here = [&](int32_t resident) { return take({node, resident}); };
  return std::ranges::all_of(result.picks, take_here) && std::ranges::all_of(result.other_picks, take);
}

}  // namespace cardroom
