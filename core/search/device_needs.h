// What one choice of devices needs of a node's counters, for the search of its victims.
#pragma once

#include <optional>

#include "core/search/device_bounds.h"

namespace cardroom {

// `Pods` gives each user's cost by SumsOf(user), and says by IsOpen(user) whether it may still be taken.
template <typename Pods>
class DeviceNeeds {
 public:
  // `room` is the search's own, from which the victims so far have gone.
  DeviceNeeds(const NodeState& node, Room& room, const Pods& pods) : node_(node), room_(room), pods_(pods) {}

  // From now on the needs are those of the picker's choice so far.
  void Set(const DevicePicker& picker) {
    needs_.clear();
    kept_.clear();
    HoldingList joined = picker.joined();
    for (const DevicePicker::Pick& pick : picker.picks()) {
      needs_.insert(needs_.end(), pick.option->uses.begin(), pick.option->uses.end());
      if (pick.option->holding >= 0) joined.push_back(pick.option->holding);
    }
    std::ranges::sort(joined);
    joined.erase(std::ranges::unique(joined).begin(), joined.end());
    for (const int32_t holding : joined) {
      if (node_.dra.InUse(holding, room_.counters)) {
        kept_.push_back(holding);
      } else {
        std::ranges::copy(node_.dra.holdings[holding].uses, std::back_inserter(needs_));
      }
    }
    MergeUses(needs_);
  }

  // Whether the victims for this choice, or for any that adds to it, would also do for one that was tried.
  bool NeedsMoreThanTried() const {
    const auto also_needed = [&](const CounterUse& deficit) {
      const auto* own = std::ranges::lower_bound(needs_, deficit.counter, {}, &CounterUse::counter);
      return own != needs_.end() && own->counter == deficit.counter && own->amount >= deficit.amount;
    };
    return std::ranges::any_of(tried_, [&](const Tried& tried) {
      return std::ranges::all_of(tried.unmet, also_needed) && std::ranges::includes(kept_, tried.kept);
    });
  }
  void NoteAsTried() {
    constexpr size_t kMostRemembered = 256;
    if (tried_.size() == kMostRemembered) return;
    Tried& tried = tried_.emplace_back(Tried{.kept = kept_});
    std::ranges::copy_if(needs_, std::back_inserter(tried.unmet),
                         [&](const CounterUse& need) { return need.amount > free()[need.counter]; });
  }

  // The members join the holdings that are in use if `sign` is -1, so that no eviction frees those.
  void Keep(int sign) {
    for (const int32_t holding : kept_) node_.dra.Leave(holding, room_.counters, sign);
  }

  // The first counter that falls short, with its deficit.
  std::optional<CounterUse> FirstDeficit() const {
    for (const CounterUse& need : needs_) {
      if (need.amount > free()[need.counter])
        return CounterUse{need.counter, need.amount - free()[need.counter]};
    }
    return std::nullopt;
  }

  // In parts. `more_units` further units' bounds may be added to it.
  std::optional<Sums> Bound(int more_units = 0) const {
    const int units = UnitCount() + more_units;
    Sums sum;
    for (size_t first = 0, end = 0; first < needs_.size(); first = end) {
      while (end < needs_.size() && UnitOf(needs_[end]) == UnitOf(needs_[first])) ++end;
      const auto bound = UnitBound(node_, absl::MakeConstSpan(needs_).subspan(first, end - first), free(),
                                   units, pods_, open());
      if (!bound) return std::nullopt;
      sum += *bound;
    }
    return sum;
  }

  // The same with the units that the item, and its likes, must still open.
  std::optional<Sums> Bound(const DevicePicker& picker, const DevicePicker::Progress& progress) const {
    const DevicePicker::Item& item = progress.item;
    const int copies = item.request->alternatives.size() == 1 ? item.copies : 1;
    const AlternativeOptions& own = *item.alternative;
    int64_t places = progress.left + int64_t{copies - 1} * own.count;
    if (places == 0 || own.alternative->admin) return Bound();
    absl::InlinedVector<const UnitOptions*, 8> fresh;
    int64_t most_on_one = 1;
    const auto later = absl::MakeConstSpan(progress.order).subspan(copies > 1 ? 0 : progress.place + 1);
    for (const UnitOptions& unit : own.units) {
      const int32_t id = own.options[unit.first].unit;
      if (std::ranges::count(later, id, &DeviceOption::unit) == 0) continue;
      const int64_t room_for = picker.left().CopiesOn(own, unit, copies);
      if (std::ranges::any_of(needs_, [&](const CounterUse& need) { return UnitOf(need) == id; })) {
        places -= room_for;
      } else if (room_for > 0) {
        fresh.push_back(&unit);
        most_on_one = std::max(most_on_one, room_for);
      }
    }
    const auto more = static_cast<int>(places > 0 ? DivideUp(places, most_on_one) : 0);
    if (more > std::ssize(fresh)) return std::nullopt;
    std::optional<Sums> sum = Bound(more);
    if (!sum || more == 0) return sum;
    absl::InlinedVector<Sums, 8> bounds;
    for (const UnitOptions* unit : fresh) bounds.push_back(LeastOn(own, *unit, UnitCount() + more));
    return *sum += SumOfSmallest(absl::MakeSpan(bounds), more);
  }

  std::optional<Sums> BoundOn(const DeviceOption& option, int units) const {
    return OptionBound({node_, room_.counters}, option, units, pods_, open());
  }

 private:
  struct Tried {
    CounterUses unmet;
    HoldingList kept;
  };

  const int64_t* free() const { return room_.counters.data() + node_.dra.first_counter; }
  auto open() const {
    return [this](const CardResident& user) { return pods_.IsOpen(user); };
  }
  int32_t UnitOf(const CounterUse& need) const { return node_.dra.table->unit_of[need.counter]; }
  int UnitCount() const {
    int units = 0;
    for (size_t i = 0; i < needs_.size(); ++i)
      units += int{i == 0 || UnitOf(needs_[i]) != UnitOf(needs_[i - 1])};
    return units;
  }
  Sums LeastOn(const AlternativeOptions& own, const UnitOptions& unit, int units) const {
    std::optional<Sums> least;
    for (int32_t i = unit.first; i < unit.end; ++i) {
      if (const std::optional<Sums> bound = BoundOn(own.options[i], units))
        least = least ? Min(*least, *bound) : *bound;
    }
    return least.value_or(Sums{});
  }

  const NodeState& node_;
  Room& room_;
  const Pods& pods_;
  absl::InlinedVector<CounterUse, 16> needs_;  // Ascending.
  HoldingList kept_;                           // Likewise.
  std::vector<Tried> tried_;
};

}  // namespace cardroom
