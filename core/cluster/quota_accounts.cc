#include "core/cluster/quota_accounts.h"

#include <algorithm>

#include "core/cluster/capacity_pool.h"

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

std::string NamespaceOf(const TeamQuota& quota) { return quota.object.substr(0, quota.object.find('/')); }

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

}  // namespace cardroom
