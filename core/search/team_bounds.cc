#include "core/search/team_bounds.h"

#include <algorithm>
#include <limits>

#include "core/fit/card_choice.h"
#include "core/search/device_bounds.h"

namespace cardroom {
namespace {

constexpr int64_t kNoCeiling = std::numeric_limits<int64_t>::max();

// Residents come by priority, so in each of these the last one that is needed has the highest.

int64_t CeilingOnCard(const TeamScreen& teams, const NodeState& node, int card, Load deficit) {
  if (deficit.FitsIn({})) return kNoVictims;
  for (const CardResident& on_card : node.ResidentsOn(card)) {
    if (!teams.MayGo(node.team_members[on_card.resident]) || on_card.leaving) continue;
    deficit = deficit - on_card.load;
    if (deficit.FitsIn({})) return on_card.priority;
  }
  return kNoCeiling;
}

int64_t CeilingForContainer(const TeamScreen& teams, const NodeState& node, const MemberClass& member_class,
                            const ContainerRequest& container, const Room& room) {
  std::array<int64_t, kMaxCardsPerNode> ceilings;
  int count = 0;
  const bool alike = node.uniform && node.with_instances == 0;
  std::optional<Load> need;
  ForEachBit(member_class.AllowedCards(node), [&](int card) {
    if (node.HasInstances(card)) {
      const Geometry::Offer* offer = OfferOn(node, card, container);
      need = offer == nullptr ? std::nullopt : std::optional(Load{offer->memory, 0, 1});
    } else if (!need || !alike) {
      need = RoomFor(node, card, NeedOn(node, card, *member_class.On(node), container));
    }
    const int64_t ceiling = need ? CeilingOnCard(teams, node, card, *need - room.cards[card]) : kNoCeiling;
    if (ceiling != kNoCeiling) ceilings[count++] = ceiling;
  });
  if (count < container.cards) return kNoCeiling;
  std::sort(ceilings.begin(), ceilings.begin() + count);
  return ceilings[container.cards - 1];
}

int64_t CeilingForAmount(const TeamScreen& teams, const NodeState& node, int64_t deficit) {
  if (deficit <= 0) return kNoVictims;
  for (const TeamMember& member : node.team_members) {
    if (teams.MayGo(member) && (deficit -= member.use.cards) <= 0) return member.priority;
  }
  return kNoCeiling;
}

}  // namespace

std::optional<int64_t> TeamCeiling(const TeamScreen& teams, const NodeState& node,
                                   const MemberClass& member_class, const Room& room) {
  int64_t ceiling = kNoVictims;
  if (const GpuRequest* request = member_class.On(node)) {
    for (const ContainerRequest& container : request->containers)
      ceiling = std::max(ceiling, CeilingForContainer(teams, node, member_class, container, room));
    const bool counts = node.counts_whole_gpus && request->whole_gpus > 0;
    const int64_t lacking = counts ? request->whole_gpus - room.scalars[kWholeGpus] : 0;
    ceiling = std::max(ceiling, CeilingForAmount(teams, node, lacking * (node.counts_parts ? 1 : kTeamCard)));
  }
  if (node.has_devices && member_class.claims != nullptr &&
      !TiersForDevices(node, member_class.claims->On(node), room, 0)) {
    const auto first = std::ranges::find_if(node.device_users, [&](const CardResident& user) {
      return teams.MayGo(node.team_members[user.resident]);
    });
    ceiling = std::max(ceiling, first == node.device_users.end() ? kNoCeiling : first->priority);
  }
  return ceiling == kNoCeiling ? std::nullopt : std::optional(ceiling);
}

}  // namespace cardroom
