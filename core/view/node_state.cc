#include "core/view/node_state.h"

#include <algorithm>

namespace cardroom {
namespace {

void FreeResources(const NodeState& node, const Scalars& scalars, const Pod& pod, Room& room, int sign) {
  for (int i = 0; i < kScalarCount; ++i) room.scalars[i] += sign * scalars[i];
  if (room.extended.empty()) return;
  for (const auto* requests : {&pod.requests.extended, &pod.requests.devices}) {
    for (const NamedAmount& wanted : *requests) {
      if (const int at = node.FindExtended(wanted.name); at >= 0) room.extended[at] += sign * wanted.amount;
    }
  }
}

}  // namespace

bool NodeState::TakesGpuPods() const {
  return !unusable && !gpus_unusable && !node->cordoned &&
         std::ranges::none_of(node->taints, &Taint::IsFault);
}

Room NodeState::EmptyRoom() const {
  Room room{.scalars = allocatable, .cards = capacity};
  for (const NamedAmount& listed : node->allocatable.extended) room.extended.push_back(listed.amount);
  return room;
}

void NodeState::Free(int resident, Room& room, int sign) const {
  const Resident& who = residents[resident];
  FreeResources(*this, who.scalars, *who.pod, room, sign);
  ForEachBit(who.cards, [&](int card) {
    const auto on_card = ResidentsOn(card);
    room.cards[card].Add(std::ranges::lower_bound(on_card, resident, {}, &CardResident::resident)->load,
                         sign);
  });
}

void NodeState::Free(const HeldRoom& hold, Room& room, int sign) const {
  FreeResources(*this, hold.scalars, *hold.pod, room, sign);
  for (int card = 0; card < card_count(); ++card) room.cards[card].Add(hold.cards[card], sign);
}

int NodeState::FindExtended(const std::string& name) const {
  const std::vector<NamedAmount>& listed = node->allocatable.extended;
  const auto found = std::ranges::find(listed, name, &NamedAmount::name);
  return found == listed.end() ? -1 : static_cast<int>(found - listed.begin());
}

}  // namespace cardroom
