#include "core/fit/device_choice.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/fit/device_picker.h"
#include "core/view/device_match.h"

namespace cardroom {
namespace {

// A search has shown that there is a choice, so this limit only guards against a hang.
constexpr int64_t kStepsForGrants = 2'000'000;
constexpr int64_t kStepsForAPreference = 2'000;

// What the other devices of its unit that fit now, and would not beside this one, come to.
int64_t ShareBlockedBy(const DeviceOption& option, const DeviceRoom& room) {
  const DeviceTable& table = *room.node.dra.table;
  const std::vector<CounterUse>& own = table.devices[option.device].set_uses;
  int64_t blocked = 0;
  for (const int32_t i : table.units[option.unit].devices) {
    const DeviceTable::Device& other = table.devices[i];
    const auto falls_short = [&](const CounterUse& use) {
      const auto taken = std::ranges::find(own, use.counter, &CounterUse::counter);
      return taken != own.end() && use.amount + taken->amount > room.Of(use.counter);
    };
    if (i != option.device && room.Has(other.set_uses) && std::ranges::any_of(other.set_uses, falls_short))
      blocked += other.share;
  }
  return blocked;
}

// The smallest device, on the fullest unit, that leaves the most others possible.
void Prefer(const DeviceRoom& room, bool spreads, DevicePicker::Order& order) {
  const DeviceTable& table = *room.node.dra.table;
  absl::InlinedVector<std::tuple<int32_t, float, int64_t, const DeviceOption*>, 8> ranked;
  for (const DeviceOption* option : order) {
    const float taken = table.PartTaken(option->unit, room.free);
    ranked.emplace_back(table.devices[option->device].share, spreads ? taken : -taken,
                        ShareBlockedBy(*option, room), option);
  }
  std::ranges::sort(ranked);
  for (size_t i = 0; i < order.size(); ++i) order[i] = std::get<const DeviceOption*>(ranked[i]);
}

// For one member. The devices that were picked first for one request may have pushed a later request to a
// later alternative. So each request in turn gets the earliest that leaves those before it theirs.
void MoveToEarlierAlternatives(const NodeState& node, ClassSpan classes, const Room& room,
                               DevicePicker::Arrange prefer, std::optional<DevicePicker>& picker) {
  absl::flat_hash_map<const RequestOptions*, int> latest;
  const auto within = [&](const RequestOptions& request, const AlternativeOptions& own,
                          DevicePicker::Order& order) {
    const auto limit = latest.find(&request);
    if (limit != latest.end() && own.rank > limit->second) order.clear();
    prefer(request, own, order);
  };
  for (size_t i = 0; i < picker->items().size(); ++i) {
    const RequestOptions* request = picker->items()[i].request;
    while (i > 0 && picker->items()[i].alternative != &request->alternatives.front()) {
      latest[request] = picker->items()[i].alternative->rank - 1;
      DevicePicker other(node, classes, room.counters);
      if (!other.FindFirst(kStepsForAPreference, within)) break;
      picker.emplace(std::move(other));
    }
    latest[request] = picker->items()[i].alternative->rank;
  }
}

std::vector<ClaimGrant> GrantsOf(const NodeState& node, const DevicePicker* picker, int position,
                                 const Member& member, const ClaimOptions& options) {
  const WantedDevices& wanted = member.devices;
  std::vector<ClaimGrant> grants;
  for (const WantedClaim& claim : wanted.claims) grants.push_back(claim.grant);
  ClaimGrant extended;
  for (const WantedResource& resource : wanted.resources) {
    if (options.Serves(resource.resource))
      std::ranges::copy(resource.mappings, std::back_inserter(extended.mappings));
  }
  if (!extended.mappings.empty()) grants.push_back(std::move(extended));
  if (picker == nullptr) return grants;
  for (const DevicePicker::Pick& pick : picker->picks()) {
    const DevicePicker::Item& item = picker->items()[pick.item];
    size_t claim = item.member == position ? item.request->claim : grants.size();
    if (item.request->shared) {
      const std::string& key = item.claims->wanted().claims[item.request->claim].key;
      const auto own = std::ranges::find(wanted.claims, key, &WantedClaim::key);
      claim = own == wanted.claims.end() ? grants.size() : own - wanted.claims.begin();
    }
    if (claim == grants.size()) continue;
    grants[claim].devices.push_back(
        *ResultFor(*item.alternative->alternative, node.dra.table->devices[pick.option->device]));
  }
  return grants;
}

}  // namespace

std::optional<std::vector<std::vector<ClaimGrant>>> GrantDevices(const Request& request,
                                                                 const NodeState& node, ClassSpan classes,
                                                                 absl::Span<const Member* const> members,
                                                                 const Room& room) {
  std::optional<DevicePicker> picker;
  if (node.has_devices) {
    const auto prefer = [&](const RequestOptions&, const AlternativeOptions&, DevicePicker::Order& order) {
      Prefer({node, room.counters}, request.settings.card_policy == CardPolicy::kSpread, order);
    };
    if (!picker.emplace(node, classes, room.counters).FindFirst(kStepsForAPreference, prefer) &&
        !picker.emplace(node, classes, room.counters).FindFirst(kStepsForGrants, [](const auto&...) {}))
      return std::nullopt;
    if (classes.size() == 1) MoveToEarlierAlternatives(node, classes, room, prefer, picker);
  }
  std::vector<std::vector<ClaimGrant>> grants(classes.size());
  for (int i = 0; i < std::ssize(classes); ++i) {
    if (classes[i]->claims != nullptr)
      grants[i] = GrantsOf(node, picker ? &*picker : nullptr, i, *members[i], classes[i]->claims->On(node));
  }
  return grants;
}

std::optional<std::vector<ClaimGrant>> RegrantDevices(const SearchContext& search, const NodeState& node,
                                                      const std::vector<ClaimGrant>& stored) {
  const MemberClass* member_class = &search.classes().front();
  const Member& member = search.request().members.front();
  if (member_class->claims == nullptr) return std::vector<ClaimGrant>();
  const ClaimOptions& options = member_class->claims->On(node);
  if (!node.has_devices) return GrantsOf(node, nullptr, 0, member, options);
  const auto keep_stored = [&](const RequestOptions& request, const AlternativeOptions& own,
                               DevicePicker::Order& order) {
    const bool named = request.claim < std::ssize(member.devices.claims);
    const auto grant = std::ranges::find(stored, named ? member.devices.claims[request.claim].grant.ref : "",
                                         &ClaimGrant::ref);
    const auto is_not_stored = [&](const DeviceOption* option) {
      return grant == stored.end() ||
             std::ranges::none_of(grant->devices, [&](const AllocatedDevice& result) {
               return result.request == own.alternative->name &&
                      node.dra.table->Find(result) == option->device;
             });
    };
    order.erase(std::ranges::remove_if(order, is_not_stored).begin(), order.end());
  };
  DevicePicker picker(node, {&member_class, 1}, node.EmptyRoom().counters);
  if (!picker.FindFirst(kStepsForGrants, keep_stored)) return std::nullopt;
  return GrantsOf(node, &picker, 0, member, options);
}

float MeritOfDevices(const NodeState& node, const MemberClass& member_class, bool spreads) {
  const ClaimOptions& options = member_class.claims->On(node);
  const float fullness = std::min(node.fullness, 1.0F);
  float late = 0;
  bool breaks_card = false;
  if (!options.whole_only) {
    const DeviceRoom room(node, node.now.counters);
    const auto is_idle = [&](const DeviceOption* o) {
      return node.dra.table->PartTaken(o->unit, room.free) == 0;
    };
    const MemberClass* const alone[] = {&member_class};
    DevicePicker picker(node, alone, node.now.counters);
    picker.FindFirst(kStepsForAPreference, [&](const auto&, const auto&, DevicePicker::Order& order) {
      std::ranges::partition(order, std::not_fn(is_idle));
    });
    for (const DevicePicker::Pick& pick : picker.picks()) {
      const AlternativeOptions& own = *picker.items()[pick.item].alternative;
      late += static_cast<float>(own.rank) / static_cast<float>(own.count);
      const bool whole = !pick.option->shared && node.dra.table->devices[pick.option->device].share == 1000;
      breaks_card = breaks_card || (!whole && is_idle(pick.option));
    }
  }
  const float packing = spreads ? 1 - fullness : (fullness + (breaks_card ? 0.0F : 1.0F)) / 2;
  // Each step down the alternatives has a band of its own below the last.
  return (1 + 0.99F * packing) / std::exp2(1 + std::round(late));
}

}  // namespace cardroom
