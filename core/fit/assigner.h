// Assigns the containers of one or more pods to the cards of one node.
//
// This is bin packing, so Enumerate backtracks. It takes the largest containers first, tries only one of
// several cards that are alike, and keeps like containers in ascending order of their cards. Each of these
// rules passes over an assignment only where an equivalent one comes earlier, so none is lost. On a card with
// a geometry it tries each free instance in turn.
#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "core/fit/card_choice.h"
#include "core/fit/instance_choice.h"
#include "core/fit/search_context.h"

namespace cardroom {

// For each GPU container: member after member, each in the order of the containers of MemberClass::On.
using Assignment = absl::InlinedVector<Grant, 2>;
using CardOrder = absl::InlinedVector<int, 8>;

class Assigner {
 public:
  // One container of one member.
  struct Item {
    const GpuRequest* request = nullptr;
    const ContainerRequest* container = nullptr;
    int slot = 0;          // Its position in the Assignment.
    int first = 0;         // Its member's first item.
    int twin = -1;         // An earlier item that it can trade places with.
    int copies = 1;        // Itself and the later items that lead back to it through `twin`.
    CardMask allowed = 0;  // The cards on which it fits alone.
    CardMask cards = 0;    // Those that it has so far.
    int first_place = 0;   // Of the first of them, in the order being enumerated.
    int instance = -1;     // As in Grant.
    bool tied = false;     // The earlier items of its member may rule cards out.
    CardSets partitions;
  };
  // Where an enumeration stands: `item` has just taken the card at `place` of the order and needs `left`
  // more.
  struct Progress {
    const Item& item;
    int place;
    int left;
  };
  struct Visitor {
    absl::FunctionRef<bool(const Progress&)> promising;
    absl::FunctionRef<bool()> complete;  // Returns true to stop.
  };

  // The node must admit each member class. The room, which is as in Room, must outlive it.
  Assigner(SearchContext& search, const NodeState& node, ClassSpan classes, const Loads& room,
           absl::Span<const int64_t> counters);

  // False if a quick look shows that there is no assignment.
  bool Plausible() const;
  // Gives each container in turn the cards that its policy prefers. May miss an assignment that exists.
  bool Prefer();
  // Visits the assignments, trying cards in `order`. Cards in `distinct` are like no other. Returns true if
  // the visitor stopped it, and then keeps that assignment; gives up once search.used() passes `deadline`.
  bool Enumerate(const CardOrder& order, CardMask distinct, int64_t deadline, const Visitor& visitor);
  bool gave_up() const { return gave_up_; }

  absl::Span<const Item> items() const { return items_; }
  CardMask touched() const;
  // The room that the containers assigned so far need on a card that they touch.
  Load Needed(int card) const { return RoomFor(node_, card, needed_[card]); }
  int64_t NeededOf(int counter) const { return counters_[counter] - counters_left_[counter]; }
  Load Need(const Item& item, int card) const { return NeedOn(node_, card, *item.request, *item.container); }
  // At most how many containers like this one the card has room for beside those assigned so far.
  int64_t CopiesOn(const Item& item, int card) const {
    const int64_t copies = CopiesIn(room_[card] - needed_[card], Need(item, card));
    return node_.HasInstances(card) ? std::min(copies, std::ssize(InstancesFor(item, card))) : copies;
  }
  Assignment assignment() const;

 private:
  void AddMember(const MemberClass& member_class, int twin_member);
  Load Increase(int item, int card) const;
  CardRoom LeftOf(int card) const {
    return {room_[card] - needed_[card], &counters_left_[node_.first_counter[card]]};
  }
  InstanceList InstancesFor(const Item& item, int card) const {
    return FreeInstances(node_, card, *item.request, *item.container, LeftOf(card));
  }
  CardMask RuledOut(int item) const;
  CardMask Passing(int item) const;
  CardMask MemberCards(int item) const;
  void Put(int item, CardMask cards);
  void Clear(int item, CardMask cards);
  void CountInstance(const Item& item, int card, int sign);
  CardMask PreferInstance(int item, CardMask passing, const Loads& left);
  bool Alike(int item, int a, int b) const;
  bool EnoughFor(int item, CardMask cards) const;
  CardMask RidesAlong(int item, CardMask passing) const;
  bool Assign(int item);
  bool Pick(int item, int from, int left, CardMask passing);
  bool PickInstance(int item, int place);

  SearchContext& search_;
  const NodeState& node_;
  const Loads& room_;
  absl::InlinedVector<Item, 2> items_;
  Loads needed_;
  const absl::Span<const int64_t> counters_;
  std::vector<int64_t> counters_left_;

  // Of the running enumeration.
  const CardOrder* order_ = nullptr;
  const Visitor* visitor_ = nullptr;
  CardMask distinct_ = 0;
  int64_t deadline_ = 0;
  bool gave_up_ = false;
};

}  // namespace cardroom
