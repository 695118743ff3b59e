#include "core/cluster/quota_accounts.h"

#include <algorithm>

#include "core/cluster/team_accounts.h"

namespace cardroom {

namespace {

std::vector<QuotaEntry> EntriesOf(const std::vector<NamedAmount>& limits,
                                  const std::vector<NamedAmount>& fair_shares = {}) {
  std::vector<QuotaEntry> entries;
  for (const NamedAmount& named : limits) {
    const auto fair = std::ranges::find(fair_shares, named.name, &NamedAmount::name);
    entries.push_back({{.resource = named.name},
                       named.amount,
                       fair == fair_shares.end() ? named.amount : std::min(named.amount, fair->amount)});
  }
  return entries;
}

// The pool is kept among the accounts of QuotaKind::kCapacity, under a name that no namespace has.
constexpr int32_t kPoolSlot = AccountSlot(QuotaKind::kCapacity, 1);

std::string NamespaceOf(const TeamQuota& quota) { return quota.object.substr(0, quota.object.find('/')); }

QuotaEntry& PoolEntry(std::string_view resource, QuotaAccount& pool) {
  const auto found =
      std::ranges::find_if(pool, [&](const QuotaEntry& entry) { return entry.limit.resource == resource; });
  if (found != pool.end()) return *found;
  return pool.emplace_back(QuotaEntry{{.kind = QuotaKind::kPooled, .resource = std::string(resource)}});
}

// A resource that no `min` lists has a limit of zero.
void ListInPool(const Pod& pod, QuotaAccount& pool) {
  for (const auto* list : {&pod.requests.devices, &pod.requests.extended}) {
    for (const NamedAmount& asked : *list) PoolEntry(asked.name, pool);
  }
}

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

int32_t QuotaAccounts::AddName(std::string_view name) {
  return ids_.try_emplace(Absl(name), static_cast<int32_t>(ids_.size())).first->second;
}

// Of several limits on one resource the lowest holds.
void QuotaAccounts::SetLimits(QuotaKind kind, const std::string& owner,
                              const std::vector<QuotaEntry>& limits) {
  const int32_t slot = AccountSlot(kind, AddName(owner));
  const QuotaAccount old = std::exchange(accounts_[slot], {});
  QuotaAccount& account = accounts_[slot];
  for (QuotaEntry added : limits) {
    added.limit = {kind, IdOf(owner), owner, added.limit.resource, added.limit.family};
    const auto same = [&](const QuotaEntry& entry) { return entry.limit.SameAs(added.limit); };
    auto entry = std::ranges::find_if(account, same);
    if (entry == account.end()) entry = account.insert(entry, added);
    entry->most = std::min(entry->most, added.most);
    entry->fair_share = std::min(entry->fair_share, added.fair_share);
    const auto before = std::ranges::find_if(old, same);
    recount_ = recount_ || before == old.end();
    if (before != old.end()) entry->used = before->used;
  }
  if (account.empty()) accounts_.erase(slot);
  changed_.insert(slot);
}

void QuotaAccounts::ReadNamespace(const std::string& ns, const Store& store) {
  std::vector<QuotaEntry> limits;
  const auto add = [&](std::string_view resource, const std::string& family, std::optional<int64_t> most) {
    if (most) limits.push_back({{.resource = std::string(resource), .family = family}, *most});
  };
  if (const auto found = store.quotas.find(ns); found != store.quotas.end()) {
    for (const auto& [name, quota] : found->second) {
      for (const CardQuota& cards : quota.cards) {
        add(kCardMemoryQuota, cards.family, cards.memory);
        add(kCardCoresQuota, cards.family, cards.cores);
      }
    }
  }
  SetLimits(QuotaKind::kNamespace, ns, limits);
}

void QuotaAccounts::ReadQueue(const std::string& name, const Store& store) {
  SetLimits(QuotaKind::kQueue, name,
            EntriesOf((store.queues.contains(name) ? store.queues.at(name) : Queue{}).capability));
}

void QuotaAccounts::ReadElasticQuota(const std::string& name, const Store& store) {
  const ElasticQuota quota =
      store.elastic_quotas.contains(name) ? store.elastic_quotas.at(name) : ElasticQuota{};
  SetLimits(QuotaKind::kElastic, name, EntriesOf(quota.max, quota.runtime));
  SetLimits(QuotaKind::kGuaranteed, name, EntriesOf(quota.min));
}

void QuotaAccounts::MapNamespaces(const Store& store) {
  elastic_quotas_.clear();
  for (const auto& [name, quota] : store.elastic_quotas) {
    if (name == quota.ns) elastic_quotas_[name] = name;
    for (const std::string& ns : quota.namespaces) elastic_quotas_.try_emplace(ns, name);
  }
}

bool QuotaAccounts::ApplyCapacity(const TeamQuota& quota) {
  const std::string ns = NamespaceOf(quota);
  const auto [in_namespace, added] = capacities_.try_emplace(ns);
  AddName(ns);
  if (std::exchange(in_namespace->second[quota.object], quota) != quota) ReadCapacity(ns);
  return added;
}

bool QuotaAccounts::RemoveCapacity(const TeamQuota& quota) {
  const std::string ns = NamespaceOf(quota);
  const auto found = capacities_.find(ns);
  if (found == capacities_.end() || found->second.erase(quota.object) == 0) return false;
  const bool last = found->second.empty();
  if (last) capacities_.erase(found);
  ReadCapacity(ns);
  return last;
}

void QuotaAccounts::CountCapacity() {
  if (std::exchange(counts_capacity_, true)) return;
  for (const auto& [ns, quotas] : capacities_) ReadCapacity(ns);
}

void QuotaAccounts::ReadCapacity(const std::string& ns) {
  if (!counts_capacity_) return;
  const auto found = capacities_.find(ns);
  SetLimits(
      QuotaKind::kCapacity, ns,
      found == capacities_.end() ? QuotaAccount{} : EntriesOf(found->second.begin()->second.stated_max));
  pool_stale_ = true;
}

void QuotaAccounts::ReadPool() {
  QuotaAccount& pool = accounts_[kPoolSlot] = {};
  for (const char* resource : {"cpu", "memory", "ephemeral-storage"}) PoolEntry(resource, pool);
  for (const auto& [ns, quotas] : capacities_) {
    for (const NamedAmount& least : quotas.begin()->second.stated_min) {
      int64_t& most = PoolEntry(least.name, pool).most;
      most += std::min(least.amount, (int64_t{1} << 62) - most);
    }
  }
  std::ranges::sort(pool, {}, [](const QuotaEntry& entry) { return entry.limit.resource; });
  changed_.insert(kPoolSlot);
}

void QuotaAccounts::CountInPool(const Pod& pod, const QuotaUse& use, int sign) {
  QuotaAccount& pool = accounts_[kPoolSlot];
  ListInPool(pod, pool);
  for (QuotaEntry& entry : pool) entry.used += static_cast<uint64_t>(sign * entry.limit.AmountOf(pod, use));
  changed_.insert(kPoolSlot);
}

QuotaUse QuotaAccounts::UseOf(const Pod& pod, const Store& store) const {
  QuotaUse use;
  if (store.quotas.contains(pod.ns)) use.account(QuotaKind::kNamespace) = IdOf(pod.ns);
  if (pod.by_volcano) use.account(QuotaKind::kQueue) = IdOf(store.QueueOf(pod));
  if (!capacities_.empty() && capacities_.contains(pod.ns)) use.account(QuotaKind::kCapacity) = IdOf(pod.ns);
  if (store.elastic_quotas.empty()) return use;
  std::string_view name = pod.elastic_quota;
  if (const auto mapped = elastic_quotas_.find(pod.ns); name.empty() && mapped != elastic_quotas_.end())
    name = mapped->second;
  if (!store.elastic_quotas.contains(name)) return use;
  use.account(QuotaKind::kElastic) = IdOf(name);
  if (pod.guaranteed) use.account(QuotaKind::kGuaranteed) = IdOf(name);
  return use;
}

QuotaUse QuotaAccounts::UseOfPending(const Pod& pod, const Store& store) const {
  QuotaUse use = UseOf(pod, store);
  if (!pod.by_koordinator)
    use.account(QuotaKind::kElastic) = use.account(QuotaKind::kGuaranteed) = kNoAccount;
  if (pod.pending == nullptr ||
      !(pod.pending->under_capacity || store.RunsCapacityScheduling(pod.pending->scheduler_name)))
    use.account(QuotaKind::kCapacity) = kNoAccount;
  return use;
}

void QuotaAccounts::Count(const NodeState* node, int sign) {
  if (node == nullptr || accounts_.empty()) return;
  const auto count = [&](const auto& who) {
    if (counts_capacity_ && who.quota_use.account(QuotaKind::kCapacity) != kNoAccount)
      CountInPool(*who.pod, who.quota_use, sign);
    for (int kind = 0; kind < kQuotaKindCount; ++kind) {
      if (who.quota_use.accounts[kind] == kNoAccount) continue;
      const auto found =
          accounts_.find(AccountSlot(static_cast<QuotaKind>(kind), who.quota_use.accounts[kind]));
      if (found == accounts_.end()) continue;
      for (QuotaEntry& entry : found->second)
        entry.used += static_cast<uint64_t>(sign * entry.limit.AmountOf(*who.pod, who.quota_use));
      changed_.insert(found->first);
    }
  };
  std::ranges::for_each(node->residents, count);
  std::ranges::for_each(node->holds, count);
}

void QuotaAccounts::Publish(View& view) {
  if (std::exchange(pool_stale_, false)) {
    ReadPool();
    recount_ = true;
  }
  if (std::exchange(recount_, false)) {
    for (auto& [slot, account] : accounts_) {
      for (QuotaEntry& entry : account) entry.used = 0;
    }
    for (const NodeId id : view.index->order) Count(view.nodes[id], 1);
  }
  for (const int32_t slot : std::exchange(changed_, {}))
    view.accounts.Set(
        slot, accounts_.contains(slot) ? std::make_shared<const QuotaAccount>(accounts_.at(slot)) : nullptr);
}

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
