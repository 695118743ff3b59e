#include "core/search/node_packer.h"

#include <algorithm>
#include <limits>

#include "core/fit/device_picker.h"
#include "core/fit/fit.h"
#include "core/search/bounds.h"

namespace cardroom {
namespace {

class NodePacker {
 public:
  NodePacker(SearchContext& search, NodeId id, Horizon horizon, absl::Span<const Wish> wishes,
             absl::Span<const int64_t> prices)
      : search_(search),
        id_(id),
        node_(search.node(id)),
        horizon_(horizon),
        prices_(prices),
        gone_(prices.size()) {
    room_ = search.RoomAt(node_, horizon, room_);
    for (const Wish& wish : wishes) AddKind(wish);
    for (int card = 0; card < node_.card_count(); ++card) {
      Pods& on_card = units_.emplace_back();
      for (const CardResident& resident : node_.ResidentsOn(card)) on_card.push_back(resident.resident);
    }
    if (node_.has_devices) AddDeviceUnits();
    for (int32_t i = 0; i < std::ssize(prices); ++i) {
      if (node_.residents[i].cards == 0) units_.push_back({i});
    }
  }

  std::optional<Packing> Run(double to_beat) {
    Pods all;
    for (int32_t i = 0; i < std::ssize(prices_); ++i) {
      if (prices_[i] != PricedSet::kNotForSale) all.push_back(i);
    }
    Flip(all);
    const bool hope = Gain() + price_ > to_beat;
    if (hope) GiveBackUnits();
    while (hope && (TrySinglePods(all) || TryOrders())) {
    }
    const bool found = hope && Gain() > to_beat;
    search_.Spend(4 + work_ / kWorkForAStep);
    return found ? Check() : std::nullopt;
  }

 private:
  static constexpr int64_t kWorkForAStep = 96;
  static constexpr double kNoGain = -std::numeric_limits<double>::infinity();

  using Pods = absl::InlinedVector<int32_t, 8>;
  struct Container {
    int cards = 0;
    Loads needs;  // By card.
    const ContainerRequest* request = nullptr;
  };
  struct Part {
    int card;
    int instance;
    const Load* need;
  };
  struct Kind {
    Wish wish;
    Scalars scalars = {};
    std::vector<CounterUse> counted;
    CardMask allowed = 0;
    absl::InlinedVector<Container, 1> containers;
    int count = 0;  // In the last packing.
  };

  void AddDeviceUnits() {
    for (const DeviceTable::Unit& unit : node_.dra.table->units) {
      Pods users;
      for (int32_t counter = unit.first_counter; counter < unit.end_counter; ++counter) {
        for (const CardResident& user : node_.UsersOf(counter)) {
          if (std::ranges::count(users, user.resident) == 0) users.push_back(user.resident);
        }
      }
      if (users.size() > 1) units_.push_back(std::move(users));
    }
  }

  void AddKind(const Wish& wish) {
    const MemberClass& member_class = *wish.member_class;
    Kind& kind = kinds_.emplace_back(Kind{wish, member_class.scalars});
    if (Together(search_, node_, {&member_class, &member_class}) != Cause::kFits)
      kind.wish.most = std::min(wish.most, 1);
    const GpuRequest* request = member_class.On(node_);
    if (request == nullptr) return;
    kind.scalars[kWholeGpus] += request->whole_gpus;
    for (const MemberClass::Count& count : member_class.counts) {
      if (const CountedName* devices = node_.FindCounted(count.name))
        kind.counted.push_back({devices->counter, count.amount});
    }
    kind.allowed = member_class.AllowedCards(node_);
    for (const ContainerRequest& container : request->containers) {
      if (container.kind == ContainerKind::kInit && request->containers.size() > 1) continue;
      Container& own =
          kind.containers.emplace_back(Container{.cards = container.cards, .request = &container});
      for (int card = 0; card < node_.card_count(); ++card)
        own.needs.push_back(NeedOn(node_, card, *request, container));
    }
  }

  // Each pod costs a little more than its price, so that none goes for nothing.
  void Flip(absl::Span<const int32_t> pods) {
    for (const int32_t i : pods) {
      gone_[i] = !gone_[i];
      node_.Free(i, room_, gone_[i] ? 1 : -1);
      price_ += static_cast<double>(gone_[i] ? prices_[i] + 1 : -prices_[i] - 1);
    }
    work_ += 4 * std::ssize(pods);
  }

  // The instance that the container would get of a card with a geometry, or -1.
  int InstanceOn(const Kind& kind, const Container& container, int card, const Loads& cards) const {
    const CardRoom room{cards[card], &counters_[node_.first_counter[card]]};
    return ChooseInstance(node_, card, *kind.wish.member_class->On(node_), *container.request, room).instance;
  }

  // Takes a part of a card, with the `sign` 1, or gives it back.
  void Take(const Part& part, int sign, Loads& cards) {
    cards[part.card].Add(*part.need, -sign);
    if (part.instance < 0) return;
    for (const CounterUse& use : node_.GeometryOf(part.card).instances()[part.instance].counters)
      counters_[node_.first_counter[part.card] + use.counter] -= sign * use.amount;
  }

  // The fullest that has room, or -1.
  int BestCard(const Kind& kind, const Container& container, CardMask open, const Loads& cards) {
    int best = -1;
    ForEachBit(open, [&](int card) {
      if (container.needs[card].FitsIn(cards[card]) &&
          (best < 0 || cards[card].memory < cards[best].memory) &&
          (!node_.HasInstances(card) || InstanceOn(kind, container, card, cards) >= 0))
        best = card;
    });
    work_ += std::ssize(cards);
    return best;
  }

  bool AddMember(const Kind& kind, Scalars& scalars, Loads& cards) {
    for (int i = 0; i < kScalarCount; ++i) {
      if (kind.scalars[i] > 0 && kind.scalars[i] > scalars[i]) return false;
    }
    for (const CounterUse& need : kind.counted) {
      if (need.amount > counters_[need.counter]) return false;
    }
    absl::InlinedVector<Part, 8> taken;
    const auto give_back = [&] {
      for (const Part& part : taken) Take(part, -1, cards);
      return false;
    };
    for (const Container& container : kind.containers) {
      CardMask open = kind.allowed;
      for (int left = container.cards; left > 0; --left) {
        const int best = BestCard(kind, container, open, cards);
        if (best < 0) return give_back();
        open &= ~CardBit(best);
        const int instance = node_.HasInstances(best) ? InstanceOn(kind, container, best, cards) : -1;
        Take(taken.emplace_back(Part{best, instance, &container.needs[best]}), 1, cards);
      }
    }
    if (const MemberClaims* claims = node_.has_devices ? kind.wish.member_class->claims.get() : nullptr) {
      work_ += std::ssize(node_.dra.table->devices);
      if (!TakeAnyDevices(node_, claims->On(node_), counters_)) return give_back();
    }
    for (int i = 0; i < kScalarCount; ++i) scalars[i] -= kind.scalars[i];
    for (const CounterUse& need : kind.counted) counters_[need.counter] -= need.amount;
    return true;
  }

  double Gain() {
    Scalars scalars = room_.scalars;
    Loads cards = room_.cards;
    if (node_.has_counters()) counters_ = room_.counters;
    double gain = -price_;
    for (Kind& kind : kinds_) {
      for (kind.count = 0; kind.count < kind.wish.least; ++kind.count) {
        if (!AddMember(kind, scalars, cards)) return kNoGain;
      }
    }
    for (Kind& kind : kinds_) {
      while (kind.wish.worth > 0 && kind.count < kind.wish.most && AddMember(kind, scalars, cards))
        ++kind.count;
      gain += kind.count * kind.wish.worth;
    }
    work_ += 8 + 2 * std::ssize(kinds_);
    return gain;
  }

  double GainWithFlipped(absl::Span<const int32_t> pods) {
    Flip(pods);
    const double gain = Gain();
    Flip(pods);
    return gain;
  }

  // It goes on through losses, since a member of many cards is lost with the first of them.
  void GiveBackUnits() {
    double best = Gain();
    Pods since_best;
    for (Pods next;; next.clear()) {
      double next_gain = kNoGain;
      for (Pods unit : units_) {
        unit.erase(std::ranges::remove_if(unit, [&](int32_t i) { return !gone_[i]; }).begin(), unit.end());
        if (const double gain = unit.empty() ? kNoGain : GainWithFlipped(unit); gain > next_gain) {
          next_gain = gain;
          next = std::move(unit);
        }
      }
      if (next.empty()) break;
      Flip(next);
      since_best.insert(since_best.end(), next.begin(), next.end());
      if (next_gain < best) continue;
      best = next_gain;
      since_best.clear();
    }
    Flip(since_best);
  }

  bool TrySinglePods(const Pods& pods) {
    const double before = Gain();
    double best = before;
    for (const int32_t& i : pods) {
      if (const double gain = GainWithFlipped({&i, 1}); gain > best + 0.5) {
        best = gain;
        Flip({&i, 1});
      }
    }
    return best > before;
  }

  // Whether it pays to pack some other kind first.
  bool TryOrders() {
    const double before = Gain();
    for (auto kind = kinds_.begin(); kind != kinds_.end(); ++kind) {
      if (kind == kinds_.begin()) continue;
      std::rotate(kinds_.begin(), kind, kind + 1);
      if (Gain() > before + 0.5) return true;
      std::rotate(kinds_.begin(), kinds_.begin() + 1, kind + 1);
    }
    return false;
  }

  // Leaves out members, those that were packed last first, until the rest really fit.
  std::optional<Packing> Check() {
    std::optional<Packing> packing = Fitted();
    for (auto kind = kinds_.rbegin(); kind != kinds_.rend(); ++kind) {
      while (!packing && kind->count > kind->wish.least) {
        --kind->count;
        packing = Fitted();
      }
    }
    return packing;
  }

  std::optional<Packing> Fitted() {
    ClassList classes;
    for (const Kind& kind : kinds_) classes.insert(classes.end(), kind.count, kind.wish.member_class);
    const Obstacles obstacles = search_.ObstaclesOn(node_, classes, horizon_);
    if (classes.empty() || obstacles.fixed) return std::nullopt;
    for (const int32_t i : obstacles.residents) {
      if (node_.residents[i].leaving || gone_[i]) continue;
      if (prices_[i] == PricedSet::kNotForSale) return std::nullopt;
      Flip({&i, 1});
    }
    Packing packing{{id_}};
    for (int32_t i = 0; i < std::ssize(gone_); ++i) {
      if (gone_[i]) packing.picks.push_back(i);
    }
    if (!packing.node_plan.Place(search_, std::move(classes), room_, kStepsForAQuickFit)) return std::nullopt;
    return packing;
  }

  SearchContext& search_;
  const NodeId id_;
  const NodeState& node_;
  const Horizon horizon_;
  const absl::Span<const int64_t> prices_;
  std::vector<Kind> kinds_;
  std::vector<Pods> units_;  // The pods of each card, and each pod that has none.
  absl::InlinedVector<bool, 64> gone_;
  Room room_;
  std::vector<int64_t> counters_;  // What the last packing has left of those of `room_`.
  double price_ = 0;
  int64_t work_ = 0;
};

}  // namespace

std::optional<Packing> PackNode(SearchContext& search, NodeId node, Horizon horizon,
                                absl::Span<const Wish> wishes, absl::Span<const int64_t> prices,
                                double to_beat) {
  return NodePacker(search, node, horizon, wishes, prices).Run(to_beat);
}

}  // namespace cardroom
