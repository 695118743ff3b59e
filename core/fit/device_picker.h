// Picks the devices for the claims of one or more pods on one node.
//
// It backtracks over each request's alternatives and options. It takes a request's devices in the order of
// its options, keeps like members in that order too, tries only one of several devices that are alike, and
// goes on from each state once. Each of these rules passes over a choice only where an equivalent one comes
// earlier, so none is lost.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "core/fit/search_context.h"

namespace cardroom {

// A node's device counters at one moment, if the pods of some tiers were gone too.
struct DeviceRoom {
  DeviceRoom(const NodeState& state, const std::vector<int64_t>& room, int gone = 0)
      : node(state),
        counters(room),
        free(room.data() + state.dra.first_counter),
        freed(gone > 0 ? state.CountersFreedBy(gone) + state.dra.first_counter : nullptr),
        tiers(gone),
        by_tiers(&room == &state.now.counters && gone < kManyTiers) {}

  int64_t Of(int32_t counter) const {
    return freed == nullptr ? free[counter] : free[counter] + freed[counter];
  }
  bool Has(const auto& uses) const {
    for (const CounterUse& use : uses) {
      if (use.amount > Of(use.counter)) return false;
    }
    return true;
  }
  // What only holds have so far may be theirs just once its present users have gone.
  bool MayJoin(int32_t holding) const {
    const Holding& own = node.dra.holdings[holding];
    if (!node.dra.InUse(holding, counters)) return Has(own.uses);
    return own.fixed || !own.residents.empty() ||
           std::ranges::all_of(own.uses, [&](const CounterUse& use) { return Of(use.counter) >= 0; });
  }
  bool Fits(const DeviceOption& option) const {
    if (by_tiers && option.exclusive) return node.device_tiers[option.device] <= tiers;
    return Has(option.uses) && (option.holding < 0 || MayJoin(option.holding));
  }
  // At most how many devices of the unit can go to that many like requests.
  int64_t CopiesOn(const AlternativeOptions& own, const UnitOptions& unit, int requests) const;
  // False if that many like requests surely do not fit.
  bool MayServe(const AlternativeOptions& own, int requests) const;
  bool MayServe(const ClaimOptions& options, int members) const;

  const NodeState& node;
  const std::vector<int64_t>& counters;  // A Room's.
  const int64_t* free;
  const int64_t* freed;
  int tiers;
  bool by_tiers;  // NodeState::device_tiers holds for this room.
};

class DevicePicker {
 public:
  // One request of one member.
  struct Item {
    const MemberClaims* claims = nullptr;
    const ClaimOptions* options = nullptr;
    const RequestOptions* request = nullptr;
    int member = 0;
    int twin = -1;   // An earlier item that it can trade places with.
    int copies = 1;  // Itself, and the same request of the like members after its own.
    // What it has so far.
    const AlternativeOptions* alternative = nullptr;
    int first_place = 0;  // Of its first device, in the order being enumerated.
  };
  struct Pick {
    int item = 0;
    const DeviceOption* option = nullptr;
  };
  using Order = absl::InlinedVector<const DeviceOption*, 8>;
  // Sorts or thins out an alternative's options that fit. It is asked once for each.
  using Arrange = absl::FunctionRef<void(const RequestOptions&, const AlternativeOptions&, Order&)>;
  // `item` has just taken the option at `place` of the order, and needs `left` more.
  struct Progress {
    const Item& item;
    const Order& order;
    int place;
    int left;
  };
  struct Visitor {
    Arrange arrange;
    absl::FunctionRef<bool(const DeviceOption&)> distinct;  // Whether the device is like no other.
    absl::FunctionRef<bool(const Progress&)> promising;
    absl::FunctionRef<bool()> complete;  // Returns true to stop.
  };

  // The node must admit each member class. `counters` are those of a Room.
  DevicePicker(const NodeState& node, ClassSpan classes, std::vector<int64_t> counters);

  // Returns true if the visitor stopped it, and then keeps those picks. Gives up after `steps`.
  bool Enumerate(int64_t steps, const Visitor& visitor);
  // Stops at the first choice, with the options arranged so.
  bool FindFirst(int64_t steps, Arrange arrange);
  bool gave_up() const { return steps_ > limit_; }
  int64_t steps() const { return steps_; }

  absl::Span<const Item> items() const { return items_; }
  absl::Span<const Pick> picks() const { return picks_; }
  const HoldingList& joined() const { return joined_; }  // For the claims that are allocated.
  DeviceRoom left() const { return {node_, left_}; }

 private:
  void AddMember(const MemberClaims& claims, int member, bool like_the_last);
  const Order& OrderOf(const Item& item);
  bool Allows(int item, const DeviceOption& option) const;
  bool IsSpare(const DeviceOption& option) const;
  bool Alike(const DeviceOption& a, const DeviceOption& b) const;
  bool IsRepeat(int item);
  void Take(const DeviceOption& option, int sign);
  bool Assign(int item);
  bool PickFrom(int item, const Order& order, int from, int left);

  const NodeState& node_;
  const std::vector<int64_t> room_;
  std::vector<int64_t> left_;
  absl::InlinedVector<Item, 2> items_;
  absl::InlinedVector<Pick, 8> picks_;
  HoldingList joined_;
  bool plausible_ = true;
  absl::InlinedVector<std::pair<const AlternativeOptions*, std::unique_ptr<Order>>, 2> orders_;

  const Visitor* visitor_ = nullptr;
  absl::flat_hash_set<uint64_t> seen_;  // See IsRepeat.
  int64_t steps_ = 0;
  int64_t limit_ = 0;
};

// Whether any devices that have room would do for it, so that DeviceRoom::MayServe is exact.
bool AnyDevicesWillDo(const MemberClaims& claims, const ClaimOptions& options);

// Whether the members' claims fit together, on a node with devices. As Fit, it gives up the proof after
// `steps`.
bool DevicesFit(SearchContext& search, const NodeState& node, ClassSpan classes, const Room& room,
                int64_t steps);

// For heuristics: takes the first devices that fit one more member out of `counters`, whatever its
// constraints.
bool TakeAnyDevices(const NodeState& node, const ClaimOptions& options, std::vector<int64_t>& counters);

}  // namespace cardroom
