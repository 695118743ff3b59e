#include "core/search/team_bounds.h"

#include <algorithm>
#include <limits>

#include "core/fit/card_choice.h"
#include "core/fit/guarantees.h"
#include "core/fit/protection.h"
#include "core/search/device_bounds.h"

namespace cardroom {
namespace {

constexpr int64_t kNoCeiling = std::numeric_limits<int64_t>::max();

}  // namespace

std::optional<TeamBounds> TeamBounds::For(const Request& request) {
  return request.standing ? std::optional(TeamBounds(request)) : std::nullopt;
}

TeamBounds::TeamBounds(const Request& request)
    : tree_(request.view->teams.get()), priority_(request.priority), limit_(HighestVictimPriority(request)) {
  for (int32_t team = 0; team < std::ssize(tree_->teams); ++team) {
    for (int16_t vendor = 0; vendor < std::ssize(tree_->vendors); ++vendor) {
      int64_t most = std::numeric_limits<int32_t>::max();
      ForEachLender(team, request, [&](int32_t lender) {
        const int64_t surplus = std::max<int64_t>(SurplusOf(lender, vendor, *request.view), 0);
        most = std::min(most, DivideUp(surplus, kTeamCard / 1000));
      });
      accounts_.push_back({static_cast<int32_t>(most),
                           !request.standing->reclaims() || IsBorrower({team, 1, vendor}, request)});
    }
  }
}

bool TeamBounds::MayGo(const TeamMember& member) const {
  const TeamUse& use = member.use;
  if (member.priority > limit_) return false;
  if (use.vendor == kNoVendor) return true;
  const Account& account = accounts_[tree_->Account(use.team, use.vendor)];
  return use.share <= account.most_share && (member.priority < priority_ || account.borrows);
}

// Residents come by priority, so the last one that is needed has the highest.
int64_t TeamBounds::CardCeiling(const NodeState& node, int card, Load deficit) const {
  if (deficit.FitsIn({})) return kNoVictims;
  for (const CardResident& on_card : node.ResidentsOn(card)) {
    if (on_card.leaving || !MayGo(node.team_members[on_card.resident])) continue;
    deficit = deficit - on_card.load;
    if (deficit.FitsIn({})) return on_card.priority;
  }
  return kNoCeiling;
}

int64_t TeamBounds::ContainerCeiling(const NodeState& node, const MemberClass& member_class,
                                     const ContainerRequest& container, const Room& room) const {
  absl::InlinedVector<int64_t, 8> ceilings;
  ForEachBit(member_class.AllowedCards(node), [&](int card) {
    const Geometry::Offer* offer = node.HasInstances(card) ? OfferOn(node, card, container) : nullptr;
    if (node.HasInstances(card) && offer == nullptr) return;
    const Load need = offer != nullptr
                          ? Load{offer->memory, 0, 1}
                          : RoomFor(node, card, NeedOn(node, card, *member_class.On(node), container));
    if (const int64_t ceiling = CardCeiling(node, card, need - room.cards[card]); ceiling != kNoCeiling)
      ceilings.push_back(ceiling);
  });
  if (std::ssize(ceilings) < container.cards) return kNoCeiling;
  std::ranges::sort(ceilings);
  return ceilings[container.cards - 1];
}

int64_t TeamBounds::ShareCeiling(const NodeState& node, int64_t deficit) const {
  if (deficit <= 0) return kNoVictims;
  for (const TeamMember& member : node.team_members) {
    if (MayGo(member) && (deficit -= member.use.share) <= 0) return member.priority;
  }
  return kNoCeiling;
}

std::optional<int64_t> TeamBounds::Ceiling(const NodeState& node, const MemberClass& member_class,
                                           const Room& room) const {
  int64_t ceiling = kNoVictims;
  if (const GpuRequest* request = member_class.On(node)) {
    for (const ContainerRequest& container : request->containers)
      ceiling = std::max(ceiling, ContainerCeiling(node, member_class, container, room));
    const int64_t lacking = node.counts_whole_gpus ? request->whole_gpus - room.scalars[kWholeGpus] : 0;
    ceiling = std::max(ceiling, ShareCeiling(node, lacking * (node.counts_parts ? 1 : 1000)));
  }
  if (node.has_devices && member_class.claims != nullptr &&
      !TiersForDevices(node, member_class.claims->On(node), room, 0)) {
    const auto first = std::ranges::find_if(
        node.device_users, [&](const CardResident& user) { return MayGo(node.team_members[user.resident]); });
    ceiling = std::max(ceiling, first == node.device_users.end() ? kNoCeiling : first->priority);
  }
  return ceiling == kNoCeiling ? std::nullopt : std::optional(ceiling);
}

}  // namespace cardroom
