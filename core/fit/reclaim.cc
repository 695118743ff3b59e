#include "core/fit/reclaim.h"

#include <algorithm>
#include <limits>
#include <set>

#include "core/fit/team_need.h"

namespace cardroom {
namespace {

// What the members of any plan take together.
struct NeedRange {
  int32_t vendor = kNoVendor;  // Also if they may take the cards of several.
  int64_t least = 0;
  int64_t most = 0;
};

NeedRange NeedRangeOf(const Request& request) {
  NeedRange range;
  std::vector<int64_t> least_of_members;
  for (const MemberClass& member_class : CompileClasses(request, std::nullopt)) {
    int64_t least = std::numeric_limits<int64_t>::max();
    int64_t most = -1;
    bool one_vendor = true;
    const auto note_vendor = [&](int32_t vendor) {
      one_vendor = one_vendor && vendor != kNoVendor && (range.vendor == kNoVendor || range.vendor == vendor);
      range.vendor = vendor;
    };
    if (const std::string_view named = VendorAskedBy(*member_class.pod); !named.empty())
      note_vendor(request.view->teams->FindVendor(named));
    ForEachNode(
        *request.view, request.view->index->order, [](const NodeState&) {},
        [&](NodeId id) {
          const NodeState& node = *request.view->nodes[id];
          if (member_class.Admit(id, node) != Cause::kFits) return;
          const TeamUse use = TeamNeedOn(request, member_class, node);
          least = std::min(least, use.amount());
          most = std::max(most, use.amount());
          if (use.cards > 0) note_vendor(use.vendor);
        });
    if (!one_vendor) return {};
    if (most < 0) continue;
    range.most += most * member_class.most;
    least_of_members.insert(least_of_members.end(), member_class.most, least);
  }
  std::ranges::sort(least_of_members);
  least_of_members.resize(std::min<size_t>(least_of_members.size(), std::ranges::max(request.needs)));
  for (const int64_t least : least_of_members) range.least += least;
  return range;
}

int64_t GuaranteeLeft(int32_t team, int32_t vendor, const View& view) {
  return view.teams->teams[team].min[vendor] - (*view.team_use)[view.teams->Account(team, vendor)].kept();
}

}  // namespace

std::vector<Request> WaysToReclaim(const Request& request) {
  std::vector<Request> ways = {request};
  if (!request.standing || !std::exchange(ways.front().standing->may_reclaim, false)) return ways;
  const View& view = *request.view;
  const int32_t own = request.standing->team;
  if (request.refusal || request.reach != Reach::kEviction || !IsBelowGuarantee(own, view)) return ways;
  const NeedRange need = NeedRangeOf(request);
  if (need.vendor == kNoVendor) return ways;
  for (int32_t id = own; id != kNoTeam; id = view.teams->teams[id].parent) {
    const Team& team = view.teams->teams[id];
    const int64_t left = GuaranteeLeft(id, need.vendor, view);
    if (left <= 0 || left < need.least) break;
    if (left < need.most) {
      ways.push_back(Request(ways.back()));
      ways.back().quotas.push_back({.kind = QuotaKind::kTeamMin,
                                    .account = id,
                                    .owner = team.name,
                                    .family = view.teams->vendors[need.vendor],
                                    .left = left,
                                    .end = team.end,
                                    .vendor = need.vendor});
    }
    ways.back().standing->reclaims_up_to = id;
    ways.back().standing->vendor = need.vendor;
  }
  return ways;
}

std::vector<int64_t> LargerCardSizes(const Request& request) {
  if (!request.standing || request.view->nodes_with_unlike_cards == 0) return {};
  std::set<int64_t> sizes;
  for (const NodeId id : request.view->index->order) {
    const NodeState& node = *request.view->nodes[id];
    if (node.uniform) continue;
    const int64_t smallest = std::ranges::min(node.capacity, {}, &Load::memory).memory;
    for (const Load& card : node.capacity) {
      if (card.memory > smallest) sizes.insert(card.memory);
    }
  }
  return {sizes.begin(), sizes.end()};
}

Request WithWidestReclaim(const Request& request) {
  Request widest = std::move(WaysToReclaim(request).back());
  for (const int64_t size : LargerCardSizes(request)) {
    Request larger = request;
    larger.standing->least_card_memory = size;
    const TeamStanding standing = *WaysToReclaim(larger).back().standing;
    // A team comes after those above it.
    if (standing.reclaims() &&
        (!widest.standing->reclaims() || standing.reclaims_up_to < widest.standing->reclaims_up_to))
      widest.standing = standing;
  }
  if (widest.standing) widest.standing->least_card_memory = 0;
  widest.quotas = request.quotas;
  return widest;
}

bool WithinGuarantee(const Request& request) {
  if (!request.standing) return false;
  return request.standing->reclaims() ||
         (request.standing->may_reclaim && WithWidestReclaim(request).standing->reclaims());
}

}  // namespace cardroom
