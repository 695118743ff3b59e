#include "core/cluster/quota_accounts.h"

#include <algorithm>

namespace cardroom {
namespace {

// Calls `visit(const Pod&, const QuotaUse&)` for the node's residents and holds.
template <typename Visit>
void ForEachUse(const NodeState& node, Visit visit) {
  for (const Resident& resident : node.residents) visit(*resident.pod, resident.quota_use);
  for (const HeldRoom& held : node.holds) visit(*held.pod, held.quota_use);
}

}  // namespace

int32_t QuotaAccounts::IdOf(std::string_view name) {
  return ids_.try_emplace(Absl(name), static_cast<int32_t>(ids_.size())).first->second;
}

void QuotaAccounts::MapNamespaces(const Store& store) {
  elastic_quotas_.clear();
  for (const auto& [name, quota] : store.elastic_quotas) {
    if (name == quota.ns) elastic_quotas_[name] = name;
    for (const std::string& ns : quota.namespaces) elastic_quotas_.try_emplace(ns, name);
  }
}

const ElasticQuota* QuotaAccounts::ElasticQuotaOf(const Pod& pod, const Store& store) const {
  if (store.elastic_quotas.empty()) return nullptr;
  std::string_view name = pod.elastic_quota;
  if (const auto mapped = elastic_quotas_.find(pod.ns); name.empty() && mapped != elastic_quotas_.end())
    name = mapped->second;
  const auto found = store.elastic_quotas.find(name);
  return found == store.elastic_quotas.end() ? nullptr : &found->second;
}

QuotaUse QuotaAccounts::UseOf(const Pod& pod, const Store& store) {
  QuotaUse use;
  if (store.quotas.contains(pod.ns)) use.account(QuotaKind::kNamespace) = IdOf(pod.ns);
  if (pod.by_volcano) use.account(QuotaKind::kQueue) = IdOf(store.QueueOf(pod));
  if (const ElasticQuota* quota = ElasticQuotaOf(pod, store)) {
    use.account(QuotaKind::kElastic) = IdOf(quota->name);
    if (pod.guaranteed) use.account(QuotaKind::kGuaranteed) = IdOf(quota->name);
  }
  return use;
}

void QuotaAccounts::Count(const NodeState* node, int sign) {
  if (node == nullptr || sums_.empty()) return;
  ForEachUse(*node, [&](const Pod& pod, const QuotaUse& use) {
    for (int kind = 0; kind < kQuotaKindCount; ++kind) {
      if (use.accounts[kind] == kNoAccount) continue;
      const auto found = sums_.find(std::pair(static_cast<QuotaKind>(kind), use.accounts[kind]));
      if (found == sums_.end()) continue;
      for (Sum& sum : found->second) sum.used += static_cast<uint64_t>(sign * sum.limit.AmountOf(pod, use));
    }
  });
}

int64_t QuotaAccounts::UsedOf(const QuotaLimit& limit, const View& view) {
  std::vector<Sum>& sums = sums_[{limit.kind, limit.account}];
  auto sum = std::ranges::find_if(sums, [&](const Sum& known) { return known.limit.SameAs(limit); });
  if (sum == sums.end()) {
    sum = sums.insert(sums.end(), {limit});
    for (const NodeId id : view.index->order) {
      ForEachUse(*view.nodes[id], [&](const Pod& pod, const QuotaUse& use) {
        sum->used += static_cast<uint64_t>(limit.AmountOf(pod, use));
      });
    }
  }
  return static_cast<int64_t>(std::min(sum->used, uint64_t{1} << 62));
}

// Of several limits on one resource the lowest holds.
void QuotaAccounts::AddLimit(QuotaLimit limit, int64_t most, const View& view, Limits& found) {
  limit.account = IdOf(limit.owner);
  limit.left = most - UsedOf(limit, view);
  const auto same = std::ranges::find_if(found.limits, [&](const QuotaLimit& l) { return l.SameAs(limit); });
  if (same == found.limits.end()) {
    found.limits.push_back(std::move(limit));
  } else {
    same->left = std::min(same->left, limit.left);
  }
}

void QuotaAccounts::AddElastic(const ElasticQuota& quota, const Request& request, const View& view,
                               Limits& found) {
  const bool caught_up = request.complete_since + ElasticQuota::kRuntimeLag <= request.now;
  for (const auto& [resource, most] : quota.max) {
    const QuotaLimit limit{QuotaKind::kElastic, IdOf(quota.name), quota.name, resource};
    const auto runtime = std::ranges::find(quota.runtime, resource, &NamedAmount::name);
    const int64_t share = runtime == quota.runtime.end() ? most : std::min(most, runtime->amount);
    AddLimit(limit, caught_up ? share : most, view, found);
    if (caught_up || share == most) continue;
    int64_t asked = 0;
    for (const Member& member : request.members) asked += limit.AmountOf(*member.pod, member.quota_use);
    if (asked > 0 && asked > share - UsedOf(limit, view)) found.lagging = quota.name;
  }
}

QuotaAccounts::Limits QuotaAccounts::LimitsOn(const Request& request, const Store& store, const View& view) {
  Limits found;
  absl::flat_hash_set<std::pair<QuotaKind, int32_t>> seen;
  for (const Member& member : request.members) {
    const Pod& pod = *member.pod;
    const auto is_new = [&](QuotaKind kind) {
      const int32_t account = member.quota_use.account(kind);
      return account != kNoAccount && seen.emplace(kind, account).second;
    };
    const auto add = [&](QuotaKind kind, const std::string& owner, std::string_view resource, int64_t most) {
      AddLimit({.kind = kind, .owner = owner, .resource = std::string(resource)}, most, view, found);
    };
    if (is_new(QuotaKind::kNamespace)) {
      for (const auto& [name, quota] : store.quotas.at(pod.ns)) {
        if (quota.memory) add(QuotaKind::kNamespace, pod.ns, kCardMemoryQuota, *quota.memory);
        if (quota.cores) add(QuotaKind::kNamespace, pod.ns, kCardCoresQuota, *quota.cores);
      }
    }
    const auto queue = is_new(QuotaKind::kQueue) ? store.queues.find(store.QueueOf(pod)) : store.queues.end();
    if (queue != store.queues.end()) {
      for (const auto& [resource, most] : queue->second.capability)
        add(QuotaKind::kQueue, queue->first, resource, most);
    }
    if (is_new(QuotaKind::kElastic)) AddElastic(*ElasticQuotaOf(pod, store), request, view, found);
    if (is_new(QuotaKind::kGuaranteed)) {
      const ElasticQuota& quota = *ElasticQuotaOf(pod, store);
      for (const auto& [resource, most] : quota.min) add(QuotaKind::kGuaranteed, quota.name, resource, most);
    }
  }
  return found;
}

}  // namespace cardroom
