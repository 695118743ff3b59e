#include "core/fit/device_picker.h"

#include <algorithm>

#include "absl/hash/hash.h"

namespace cardroom {
namespace {

void TakeOption(const NodeState& node, const DeviceOption& option, int sign, std::vector<int64_t>& counters) {
  for (const CounterUse& use : option.uses)
    counters[node.dra.first_counter + use.counter] -= sign * use.amount;
  if (option.holding >= 0) node.dra.Leave(option.holding, counters, -sign);
}

}  // namespace

int64_t DeviceRoom::CopiesOn(const AlternativeOptions& own, const UnitOptions& unit, int requests) const {
  const auto times = [&](const CounterUses& uses, int64_t most) {
    for (const CounterUse& use : uses) {
      if (most > 1) most = std::min(most, Of(use.counter) / use.amount);
    }
    return most;
  };
  int64_t copies = 0;
  for (int32_t i = unit.first; i < unit.end; ++i) {
    if (Fits(own.options[i])) copies += times(own.options[i].uses, requests);
  }
  return times(unit.least, copies);
}

bool DeviceRoom::MayServe(const AlternativeOptions& own, int requests) const {
  int64_t missing = int64_t{own.count} * requests;
  if (missing == 1)
    return std::ranges::any_of(own.options, [&](const DeviceOption& option) { return Fits(option); });
  for (const UnitOptions& unit : own.units) {
    if ((missing -= CopiesOn(own, unit, requests)) <= 0) return true;
  }
  return false;
}

bool DeviceRoom::MayServe(const ClaimOptions& options, int members) const {
  return std::ranges::all_of(options.requests, [&](const RequestOptions& request) {
    const int requests = request.shared ? 1 : members;
    if (request.alternatives.size() == 1) return MayServe(request.alternatives.front(), requests);
    int64_t served = 0;
    for (const AlternativeOptions& own : request.alternatives) {
      int64_t copies = 0;
      for (const UnitOptions& unit : own.units) copies += CopiesOn(own, unit, requests);
      served += copies / own.count;
    }
    return served >= requests;
  });
}

DevicePicker::DevicePicker(const NodeState& node, ClassSpan classes, std::vector<int64_t> counters)
    : node_(node), room_(std::move(counters)), left_(room_) {
  for (int member = 0; member < std::ssize(classes); ++member) {
    if (classes[member]->claims != nullptr)
      AddMember(*classes[member]->claims, member, member > 0 && classes[member - 1] == classes[member]);
  }
  for (const int32_t holding : joined_) {
    plausible_ = plausible_ && left().MayJoin(holding);
    node.dra.Leave(holding, left_, -1);
  }
  for (size_t first = 0, end = 0; first < classes.size() && plausible_; first = end) {
    while (end < classes.size() && classes[end] == classes[first]) ++end;
    const MemberClaims* claims = classes[first]->claims.get();
    plausible_ = claims == nullptr || left().MayServe(claims->On(node), static_cast<int>(end - first));
  }
}

void DevicePicker::AddMember(const MemberClaims& claims, int member, bool like_the_last) {
  const ClaimOptions& options = claims.On(node_);
  if (claims.joins() && !like_the_last)
    std::ranges::copy(claims.JoinedOn(node_), std::back_inserter(joined_));
  const auto first = static_cast<int>(items_.size());
  for (const RequestOptions& request : options.requests) {
    const auto has_it = [&](const Item& other) {
      return other.member != member && other.request->shared &&
             other.claims->wanted().claims[other.request->claim].key ==
                 claims.wanted().claims[request.claim].key;
    };
    if (request.shared && std::ranges::any_of(items_, has_it)) continue;
    Item item{.claims = &claims, .options = &options, .request = &request, .member = member};
    for (int other = first - 1, of = member - 1; like_the_last && other >= 0; --other) {
      if (items_[other].request != &request || items_[other].member != of) continue;
      if (of == member - 1 && std::ssize(items_) == first) item.twin = other;
      ++items_[other].copies;
      --of;
    }
    items_.push_back(item);
  }
}

const DevicePicker::Order& DevicePicker::OrderOf(const Item& item) {
  for (const auto& [alternative, order] : orders_) {
    if (alternative == item.alternative) return *order;
  }
  Order& order = *orders_.emplace_back(item.alternative, std::make_unique<Order>()).second;
  const DeviceRoom room(node_, room_);
  for (const DeviceOption& option : item.alternative->options) {
    if (room.Fits(option)) order.push_back(&option);
  }
  visitor_->arrange(*item.request, *item.alternative, order);
  return order;
}

// Whether the claim's constraints, and its limit on devices, allow it.
bool DevicePicker::Allows(int item, const DeviceOption& option) const {
  const Item& own = items_[item];
  int devices = 1;
  for (auto pick = picks_.rbegin(); pick != picks_.rend() && items_[pick->item].member == own.member;
       ++pick) {
    const Item& other = items_[pick->item];
    if (other.request->claim != own.request->claim) continue;
    ++devices;
    if (pick->option->device == option.device && !option.shared) return false;
    for (const int i : own.alternative->constraints) {
      const ClaimOptions::Constraint& constraint = own.options->constraints[i];
      const bool equal = constraint.values[pick->option->device] == constraint.values[option.device];
      if (equal == constraint.spec->distinct && std::ranges::count(other.alternative->constraints, i) > 0)
        return false;
    }
  }
  return devices <= kMaxDevicesPerClaim;
}

// Whether nobody has picked it, and it may have a like.
bool DevicePicker::IsSpare(const DeviceOption& option) const {
  const auto has_it = [&](const Pick& pick) { return pick.option->device == option.device; };
  return joined_.empty() && option.holding < 0 && std::ranges::none_of(picks_, has_it) &&
         !visitor_->distinct(option);
}

// For spare devices: those that are units of their own, or that take the same of one unit's counter sets.
bool DevicePicker::Alike(const DeviceOption& a, const DeviceOption& b) const {
  const DeviceTable& table = *node_.dra.table;
  const DeviceTable::Device& first = table.devices[a.device];
  const DeviceTable::Device& second = table.devices[b.device];
  const auto counters_of = [&](const DeviceTable::Device& device) {
    const PublishedDevice& published = *device.published;
    return absl::MakeConstSpan(left().free + device.counter,
                               published.shareable ? 1 + published.capacity.size() : 1);
  };
  return first.set_uses == second.set_uses && counters_of(first) == counters_of(second) &&
         std::ranges::all_of(items_, [&](const Item& item) {
           return item.options->likeness[a.device] == item.options->likeness[b.device];
         });
}

// Whether the items before this one have left the same to it, and to those after it, in some other way.
bool DevicePicker::IsRepeat(int item) {
  constexpr int64_t kStepsBeforeItPays = 32;
  if (steps_ < kStepsBeforeItPays) return false;
  const Item& next = items_[item];
  uint64_t state = absl::HashOf(item);
  for (const Pick& pick : picks_) {
    const Item& own = items_[pick.item];
    uint64_t taken = absl::HashOf(pick.option->device, pick.option->holding);
    for (const CounterUse& use : pick.option->uses) taken = absl::HashOf(taken, use.counter, use.amount);
    if (own.member == next.member)
      taken = absl::HashOf(taken, own.request->claim, own.alternative->constraints);
    state += taken;
  }
  for (const Item& later : absl::MakeConstSpan(items_).subspan(item)) {
    if (later.twin >= 0 && later.twin < item)
      state = absl::HashOf(state, items_[later.twin].alternative, items_[later.twin].first_place);
  }
  return !seen_.insert(state).second;
}

void DevicePicker::Take(const DeviceOption& option, int sign) { TakeOption(node_, option, sign, left_); }

bool DevicePicker::Assign(int item) {
  if (item == std::ssize(items_)) return visitor_->complete();
  if (IsRepeat(item)) return false;
  Item& own = items_[item];
  const Item* twin = own.twin < 0 ? nullptr : &items_[own.twin];
  for (const AlternativeOptions& alternative : own.request->alternatives) {
    if (twin != nullptr && &alternative < twin->alternative) continue;
    own.alternative = &alternative;
    const bool only = own.request->alternatives.size() == 1;
    if (item > 0 && !left().MayServe(alternative, only ? own.copies : 1)) continue;
    const int from = twin != nullptr && twin->alternative == &alternative ? twin->first_place : 0;
    if (PickFrom(item, OrderOf(own), from, alternative.count)) return true;
  }
  return false;
}

bool DevicePicker::PickFrom(int item, const Order& order, int from, int left) {
  if (left == 0) return Assign(item + 1);
  Item& own = items_[item];
  absl::InlinedVector<const DeviceOption*, 4> tried;
  for (int place = from; place + left <= std::ssize(order) && !gave_up(); ++place) {
    const DeviceOption& option = *order[place];
    if (!this->left().Fits(option) || !Allows(item, option)) continue;
    const auto like = [&](const DeviceOption* other) { return Alike(*other, option); };
    if (!tried.empty() && std::ranges::any_of(tried, like) && IsSpare(option)) continue;
    ++steps_;
    if (left == own.alternative->count) own.first_place = place;
    Take(option, 1);
    picks_.push_back({item, &option});
    if (visitor_->promising({own, order, place, left - 1}) && PickFrom(item, order, place + 1, left - 1))
      return true;
    picks_.pop_back();
    Take(option, -1);
    if (IsSpare(option)) tried.push_back(&option);
  }
  return false;
}

bool DevicePicker::Enumerate(int64_t steps, const Visitor& visitor) {
  visitor_ = &visitor;
  limit_ = steps;
  return plausible_ && Assign(0);
}

bool DevicePicker::FindFirst(int64_t steps, Arrange arrange) {
  return Enumerate(steps, {arrange, [](const DeviceOption&) { return false; },
                           [](const Progress&) { return true; }, [] { return true; }});
}

bool AnyDevicesWillDo(const MemberClaims& claims, const ClaimOptions& options) {
  if (claims.joins() || options.requests.size() > 1 || !options.constraints.empty()) return false;
  return options.requests.empty() ||
         std::ranges::all_of(options.requests.front().alternatives, [](const AlternativeOptions& own) {
           return own.count == 1 || own.units.size() == own.options.size();
         });
}

bool DevicesFit(SearchContext& search, const NodeState& node, ClassSpan classes, const Room& room,
                int64_t steps) {
  if (classes.size() == 1) {
    const MemberClaims& claims = *classes.front()->claims;
    if (!DeviceRoom(node, room.counters).MayServe(claims.On(node), 1)) return false;
    if (AnyDevicesWillDo(claims, claims.On(node))) return true;
  }
  DevicePicker picker(node, classes, room.counters);
  const bool found = picker.FindFirst(steps, [](const auto&...) {});
  search.Spend(picker.steps());
  if (!found && picker.gave_up()) search.GiveUpProof();
  return found;
}

bool TakeAnyDevices(const NodeState& node, const ClaimOptions& options, std::vector<int64_t>& counters) {
  absl::InlinedVector<const DeviceOption*, 8> taken;
  const auto give_back_to = [&](size_t size) {
    for (; taken.size() > size; taken.pop_back()) TakeOption(node, *taken.back(), -1, counters);
  };
  const auto take = [&](const AlternativeOptions& own) {
    const size_t before = taken.size();
    for (const DeviceOption& option : own.options) {
      if (!DeviceRoom(node, counters).Fits(option)) continue;
      TakeOption(node, *taken.emplace_back(&option), 1, counters);
      if (taken.size() == before + own.count) return true;
    }
    give_back_to(before);
    return false;
  };
  const bool all = std::ranges::all_of(options.requests, [&](const RequestOptions& request) {
    return request.shared || std::ranges::any_of(request.alternatives, take);
  });
  if (!all) give_back_to(0);
  return all;
}

}  // namespace cardroom
