// What the accounts of a view leave for one request.
#include <algorithm>

#include "core/cluster/capacity_pool.h"
#include "core/cluster/quota_accounts.h"
#include "core/cluster/team_accounts.h"

namespace cardroom {
namespace {

int64_t UsedOf(const QuotaEntry& entry) {
  return static_cast<int64_t>(std::min(entry.used, uint64_t{1} << 62));
}

int64_t AskedOf(const QuotaLimit& limit, const Request& request) {
  int64_t asked = 0;
  for (const Member& member : request.members) asked += limit.AmountOf(*member.pod, member.quota_use);
  return asked;
}

void AddLimit(const QuotaEntry& entry, const Request& request, RequestLimits& found) {
  const bool caught_up = request.complete_since + ElasticQuota::kRuntimeLag <= request.now;
  const int64_t used = UsedOf(entry);
  found.limits.emplace_back(entry.limit).left = (caught_up ? entry.fair_share : entry.most) - used;
  if (caught_up || entry.fair_share == entry.most) return;
  const int64_t asked = AskedOf(entry.limit, request);
  if (asked > 0 && asked > entry.fair_share - used) found.lagging = entry.limit.owner;
}

// Koordinator's quotas above the members' own, if its scheduler has shown that it checks them.
void AddParents(const Request& request, const View& view, RequestLimits& found) {
  const auto refused_by_parent = [](const Member& member) {
    const PendingSpec* pending = member.pod->pending.get();
    return member.pod->by_koordinator && pending != nullptr && pending->quota_mates == PodSelection{};
  };
  if (view.teams == nullptr || !request.standing || request.standing->team == kNoTeam ||
      std::ranges::none_of(request.members, refused_by_parent))
    return;
  const TeamTree& tree = *view.teams;
  absl::flat_hash_map<std::string, const QuotaAccount*> by_name;
  for (int32_t id = 0; AccountSlot(QuotaKind::kElastic, id) < view.accounts.size(); ++id) {
    if (const QuotaAccount* account = view.accounts.Find(AccountSlot(QuotaKind::kElastic, id)))
      by_name[account->front().limit.owner] = account;
  }
  const auto account_of = [&](int32_t team) {
    const auto named = by_name.find(tree.teams[team].name);
    return named == by_name.end() ? QuotaAccount{} : *named->second;
  };
  for (int32_t parent = request.standing->team; parent != kNoTeam; parent = tree.teams[parent].parent) {
    const int32_t end = tree.teams[parent].end;
    if (end == parent + 1) continue;
    for (QuotaEntry entry : account_of(parent)) {
      for (int32_t below = parent + 1; below < end; ++below) {
        for (const QuotaEntry& part : account_of(below))
          entry.used += part.limit.resource == entry.limit.resource ? part.used : 0;
      }
      // The family keeps it apart from a quota whose id is this team's.
      entry.limit = {.kind = QuotaKind::kElastic,
                     .account = parent,
                     .owner = entry.limit.owner,
                     .resource = entry.limit.resource,
                     .family = "parent",
                     .end = end};
      AddLimit(entry, request, found);
    }
  }
}

void AddPool(const Request& request, const View& view, RequestLimits& found) {
  const auto faces_it = [](const Member& member) {
    return member.quota_use.account(QuotaKind::kCapacity) != kNoAccount;
  };
  if (std::ranges::none_of(request.members, faces_it) || view.accounts.Find(kPoolSlot) == nullptr) return;
  QuotaAccount pool = *view.accounts.Find(kPoolSlot);
  for (const Member& member : request.members) {
    if (faces_it(member)) ListInPool(*member.pod, pool);
  }
  for (const QuotaEntry& entry : pool) {
    found.limits.emplace_back(entry.limit).left = entry.most - UsedOf(entry);
    if (entry.most == 0 && AskedOf(entry.limit, request) > 0) found.overdrawn = entry.limit.resource;
  }
  // The search passes over a limit of which the members need nothing. The plugin does so only for the
  // extended resources of a `max`.
  std::erase_if(found.limits, [&](const QuotaLimit& limit) {
    const bool pooled = limit.kind == QuotaKind::kPooled;
    if ((!pooled && limit.kind != QuotaKind::kCapacity) || AskedOf(limit, request) > 0) return false;
    if (limit.left < 0 && (pooled || limit.resource.find('/') == std::string::npos))
      found.overdrawn = limit.resource;
    return true;
  });
}

}  // namespace

RequestLimits LimitsOn(const Request& request, const View& view) {
  RequestLimits found;
  absl::flat_hash_set<const QuotaAccount*> seen;
  for (const Member& member : request.members) {
    for (int kind = 0; kind < kQuotaKindCount; ++kind) {
      const QuotaAccount* account =
          view.accounts.Find(AccountSlot(static_cast<QuotaKind>(kind), member.quota_use.accounts[kind]));
      if (account == nullptr || !seen.insert(account).second) continue;
      for (const QuotaEntry& entry : *account) AddLimit(entry, request, found);
    }
  }
  AddParents(request, view, found);
  AddPool(request, view, found);
  std::ranges::move(TeamLimitsOn(request, view), std::back_inserter(found.limits));
  return found;
}

}  // namespace cardroom
