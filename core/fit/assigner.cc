#include "core/fit/assigner.h"

#include <algorithm>
#include <bit>
#include <tuple>

namespace cardroom {
namespace {

using Item = Assigner::Item;

bool IsInit(const Item& item) { return item.container->kind == ContainerKind::kInit; }

// Init containers come last: what they add depends on where the others are.
bool GoesFirst(const Item& a, const Item& b) {
  const auto size = [](const Item& item) {
    const ContainerRequest& c = *item.container;
    return std::tuple(!IsInit(item), c.memory == 0 ? c.memory_percent : 0, c.memory, c.cores, c.cards,
                      -c.position);
  };
  return size(a) > size(b);
}

bool SameAmounts(const ContainerRequest& a, const ContainerRequest& b) {
  return std::tie(a.memory, a.memory_percent, a.cores) == std::tie(b.memory, b.memory_percent, b.cores);
}

bool SameApp(const Item& first, const Item& second) {
  const ContainerRequest& a = *first.container;
  const ContainerRequest& b = *second.container;
  return a.kind == ContainerKind::kApp && b.kind == ContainerKind::kApp && a.cards == b.cards &&
         SameAmounts(a, b);
}

}  // namespace

Assigner::Assigner(SearchContext& search, const NodeState& node, ClassSpan classes, const Loads& room,
                   absl::Span<const int64_t> counters)
    : search_(search),
      node_(node),
      room_(room),
      needed_(node.card_count()),
      counters_(counters),
      counters_left_(counters.begin(), counters.end()) {
  int previous = -1;
  for (size_t i = 0; i < classes.size(); ++i) {
    const int first = static_cast<int>(items_.size());
    if (classes[i]->On(node) != nullptr)
      AddMember(*classes[i], i > 0 && classes[i - 1] == classes[i] ? previous : -1);
    previous = first;
  }
  for (int i = static_cast<int>(items_.size()) - 1; i >= 0; --i) {
    if (items_[i].twin >= 0) items_[items_[i].twin].copies += items_[i].copies;
  }
}

void Assigner::AddMember(const MemberClass& member_class, int twin_member) {
  const GpuRequest& request = *member_class.On(node_);
  const CardMask allowed = member_class.AllowedCards(node_);
  const int first = static_cast<int>(items_.size());
  // The instances of one container keep the rules that its cards have among themselves.
  const bool siblings =
      member_class.SplitOn(node_) && (request.same_numa || (allowed & ~node_.with_instances) != 0);
  for (const ContainerRequest& container : request.containers) {
    Item item{.request = &request,
              .container = &container,
              .slot = static_cast<int>(items_.size()),
              .first = first,
              .tied = siblings || request.unequal_apart};
    item.allowed = allowed & CardsWithRoom(node_, room_, request, container);
    ForEachBit(item.allowed & node_.with_instances, [&](int card) {
      if (InstancesFor(item, card).empty()) item.allowed &= ~CardBit(card);
    });
    if (node_.any_partitions || request.partition_required)
      item.partitions = CardSetsFor(node_, request, container);
    items_.push_back(std::move(item));
  }
  std::sort(items_.begin() + first, items_.end(), GoesFirst);
  for (int i = first; i < std::ssize(items_); ++i) {
    if (items_[i].partitions.required) continue;
    if (i == first) items_[i].twin = twin_member;
    if (i > first && SameApp(items_[i - 1], items_[i]) &&
        (!siblings || items_[i - 1].container->position == items_[i].container->position))
      items_[i].twin = i - 1;
  }
}

bool Assigner::Plausible() const {
  Load need;
  CardMask cards = 0;
  for (const Item& item : items_) {
    if (std::popcount(item.allowed) < item.container->cards) return false;
    if (IsInit(item)) continue;
    Load least = Need(item, std::countr_zero(item.allowed));
    ForEachBit(item.allowed, [&](int card) { least = Min(least, Need(item, card)); });
    for (int i = 0; i < item.container->cards; ++i) need += {least.memory, least.cores, 1};
    cards |= item.allowed;
  }
  Load room;
  ForEachBit(cards, [&](int card) { room += room_[card]; });
  return need.FitsIn(room);
}

// An init container adds only what it needs beyond its pod's peak so far.
Load Assigner::Increase(int item, int card) const {
  const Item& added = items_[item];
  if (added.instance >= 0) return NeedOf(node_, card, *added.request, added.instance);
  if (!IsInit(added)) return Need(added, card);
  Peak peak;
  for (int i = added.first; i < item; ++i) {
    const Item& other = items_[i];
    if ((other.cards & CardBit(card)) != 0)
      peak.Add(other.container->kind, other.container->position, Need(other, card));
  }
  const Load before = peak.Total();
  peak.Add(ContainerKind::kInit, added.container->position, Need(added, card));
  return peak.Total() - before;
}

CardMask Assigner::MemberCards(int item) const {
  CardMask cards = 0;
  for (int i = items_[item].first; i < item; ++i) cards |= items_[i].cards;
  return cards;
}

CardMask Assigner::touched() const {
  CardMask cards = 0;
  for (int card = 0; card < node_.card_count(); ++card) cards |= needed_[card].slots > 0 ? CardBit(card) : 0;
  return cards;
}

CardMask Assigner::RuledOut(int item) const {
  const Item& own = items_[item];
  CardMask cards = 0;
  for (int i = own.first; i < item; ++i) {
    const Item& other = items_[i];
    if (own.request->unequal_apart && !SameAmounts(*own.container, *other.container)) cards |= other.cards;
    if (other.container->position != own.container->position) continue;
    cards |= other.cards & ~node_.with_instances;
    const int32_t numa = node_.gpus->cards[std::countr_zero(other.cards)].numa;
    ForEachBit(own.request->same_numa ? own.allowed : 0,
               [&](int card) { cards |= node_.gpus->cards[card].numa != numa ? CardBit(card) : 0; });
  }
  return cards;
}

CardMask Assigner::Passing(int item) const {
  CardMask cards = items_[item].allowed;
  if (items_[item].tied) cards &= ~RuledOut(item);
  if (items_[item].request->one_member_per_card) cards &= ~touched() | MemberCards(item);
  CardMask passing = 0;
  ForEachBit(cards, [&](int card) {
    if (RoomFor(node_, card, needed_[card] + Increase(item, card)).FitsIn(room_[card]))
      passing |= CardBit(card);
  });
  ForEachBit(passing & node_.with_instances, [&](int card) {
    if (InstancesFor(items_[item], card).empty()) passing &= ~CardBit(card);
  });
  return passing;
}

void Assigner::CountInstance(const Item& item, int card, int sign) {
  for (const CounterUse& use : node_.GeometryOf(card).instances()[item.instance].counters)
    counters_left_[node_.first_counter[card] + use.counter] -= sign * use.amount;
}

void Assigner::Put(int item, CardMask cards) {
  ForEachBit(cards, [&](int card) { needed_[card] += Increase(item, card); });
  items_[item].cards |= cards;
  if (items_[item].instance >= 0) CountInstance(items_[item], std::countr_zero(cards), 1);
}

void Assigner::Clear(int item, CardMask cards) {
  items_[item].cards &= ~cards;
  ForEachBit(cards, [&](int card) { needed_[card] -= Increase(item, card); });
  if (items_[item].instance < 0) return;
  CountInstance(items_[item], std::countr_zero(cards), -1);
  items_[item].instance = -1;
}

// The cards on which an init container costs nothing more.
CardMask Assigner::RidesAlong(int item, CardMask passing) const {
  CardMask free = 0;
  if (!IsInit(items_[item])) return free;
  ForEachBit(passing, [&](int card) { free |= Increase(item, card) == Load{} ? CardBit(card) : 0; });
  return free;
}

// A policy other than tight chooses the card, and only the instance is then chosen by what it leaves.
CardMask Assigner::PreferInstance(int item, CardMask passing, const Loads& left) {
  Item& own = items_[item];
  if ((passing & ~node_.with_instances) != 0 ||
      PolicyOf(own.request->preference, search_.request().settings) != CardPolicy::kTight)
    passing = ChooseCards(node_, left, *own.request, *own.container, passing, search_.request());
  InstanceChoice best;
  ForEachBit(passing & node_.with_instances, [&](int card) {
    const InstanceChoice choice = ChooseInstance(node_, card, *own.request, *own.container, LeftOf(card));
    if (!choice.Beats(best)) return;
    best = choice;
    passing = CardBit(card);
  });
  own.instance = best.instance;
  return passing;
}

bool Assigner::Prefer() {
  Loads left(room_.size());
  for (int i = 0; i < std::ssize(items_); ++i) {
    const Item& item = items_[i];
    for (size_t card = 0; card < left.size(); ++card) left[card] = room_[card] - needed_[card];
    const CardMask passing = Passing(i);
    CardMask cards = (passing & node_.with_instances) != 0 ? PreferInstance(i, passing, left) : 0;
    // An init container stays on its pod's cards where it can, so that it ties up no other.
    const CardMask own = IsInit(item) ? passing & MemberCards(i) : 0;
    for (const CardMask choice : {RidesAlong(i, passing), own, passing}) {
      if (cards == 0)
        cards = ChooseCards(node_, left, *item.request, *item.container, choice, search_.request());
    }
    search_.Spend(1);
    if (cards == 0) {
      while (i-- > 0) Clear(i, items_[i].cards);
      return false;
    }
    Put(i, cards);
  }
  return true;
}

bool Assigner::EnoughFor(int item, CardMask cards) const {
  const Item& first = items_[item];
  if (first.copies == 1 || IsInit(first)) return std::popcount(cards) >= first.container->cards;
  int64_t places = 0;
  ForEachBit(cards, [&](int card) { places += std::min<int64_t>(CopiesOn(first, card), first.copies); });
  return places >= int64_t{first.copies} * first.container->cards;
}

bool Assigner::Alike(int item, int a, int b) const {
  const CardMask pair = CardBit(a) | CardBit(b);
  if ((distinct_ & pair) != 0 || room_[a] != room_[b] || needed_[a] != needed_[b] ||
      node_.capacity[a] != node_.capacity[b] || (MemberCards(item) & pair) != 0) {
    return false;
  }
  const Card& first = node_.gpus->cards[a];
  const Card& second = node_.gpus->cards[b];
  if (first.sharing != second.sharing || first.geometry != second.geometry) return false;
  for (int i = 0; first.geometry && i < std::ssize(first.geometry->counters()); ++i) {
    const int of_a = node_.first_counter[a] + i;
    const int of_b = node_.first_counter[b] + i;
    if (counters_[of_a] != counters_[of_b] || counters_left_[of_a] != counters_left_[of_b]) return false;
  }
  const bool same_numa = first.numa == second.numa;
  return std::all_of(items_.begin() + item, items_.end(), [&](const Item& later) {
    return std::popcount(later.allowed & pair) != 1 && (same_numa || !later.request->same_numa) &&
           !later.partitions.required;
  });
}

bool Assigner::Pick(int item, int from, int left, CardMask passing) {
  if (left == 0) return Assign(item + 1);
  Item& current = items_[item];
  CardMask tried = 0;
  for (int place = from; std::popcount(passing) >= left; ++place) {
    const int card = (*order_)[place];
    if ((passing & CardBit(card)) == 0) continue;
    if (current.cards == 0 && !EnoughFor(item, passing)) return false;
    passing &= ~CardBit(card);
    bool seen = false;
    ForEachBit(tried, [&](int other) { seen = seen || Alike(item, other, card); });
    if (seen) continue;
    tried |= CardBit(card);
    search_.Spend(1);
    gave_up_ = gave_up_ || search_.used() > deadline_;
    if (gave_up_) return false;

    CardMask rest = passing;
    if (current.request->same_numa) {
      const std::vector<Card>& cards = node_.gpus->cards;
      ForEachBit(passing,
                 [&](int other) { rest &= cards[other].numa == cards[card].numa ? rest : ~CardBit(other); });
    }
    if (current.cards == 0) current.first_place = place;
    if (node_.HasInstances(card)) {
      if (PickInstance(item, place)) return true;
      continue;
    }
    Put(item, CardBit(card));
    if (visitor_->promising({current, place, left - 1}) && Pick(item, place + 1, left - 1, rest)) return true;
    Clear(item, CardBit(card));
  }
  return false;
}

// Like containers on one card take its instances in ascending order.
bool Assigner::PickInstance(int item, int place) {
  Item& current = items_[item];
  const int card = (*order_)[place];
  const bool follows = current.twin >= 0 && items_[current.twin].cards == CardBit(card);
  for (const int instance : InstancesFor(current, card)) {
    if (follows && instance < items_[current.twin].instance) continue;
    search_.Spend(1);
    gave_up_ = gave_up_ || search_.used() > deadline_;
    if (gave_up_) return false;
    current.instance = instance;
    Put(item, CardBit(card));
    if (visitor_->promising({current, place, 0}) && Assign(item + 1)) return true;
    Clear(item, CardBit(card));
  }
  return false;
}

bool Assigner::Assign(int item) {
  if (item == std::ssize(items_)) return visitor_->complete();
  const Item& current = items_[item];
  CardMask passing = Passing(item);
  const auto try_cards = [&](CardMask cards) {
    search_.Spend(1);
    gave_up_ = gave_up_ || search_.used() > deadline_;
    Put(item, cards);
    if (!gave_up_ && Assign(item + 1)) return true;
    Clear(item, cards);
    return false;
  };
  if (current.partitions.required) {
    return std::ranges::any_of(current.partitions.sets, [&](CardMask cards) {
      return (cards & passing) == cards && try_cards(cards);
    });
  }
  // No other choice can beat cards that cost nothing.
  if (const CardMask free = RidesAlong(item, passing); free != 0) {
    const CardMask cards =
        ChooseCards(node_, room_, *current.request, *current.container, free, search_.request());
    if (cards != 0) return try_cards(cards);
  }
  const int from = current.twin < 0 ? 0 : items_[current.twin].first_place;
  for (int place = 0; place < from; ++place) passing &= ~CardBit((*order_)[place]);
  return Pick(item, from, current.container->cards, passing);
}

bool Assigner::Enumerate(const CardOrder& order, CardMask distinct, int64_t deadline,
                         const Visitor& visitor) {
  order_ = &order;
  visitor_ = &visitor;
  distinct_ = distinct;
  deadline_ = deadline;
  return Assign(0);
}

Assignment Assigner::assignment() const {
  Assignment cards(items_.size());
  for (const Item& item : items_) cards[item.slot] = {item.cards, item.instance};
  return cards;
}

}  // namespace cardroom
