// Quotas of every kind, as limits on the accounts that pods count in.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "core/model/amounts.h"
#include "core/model/objects.h"

namespace cardroom {

enum class QuotaKind : uint8_t {
  kNamespace,   // A ResourceQuota on the memory and cores of cards. See DialectTraits::resource_quota.
  kQueue,       // The capability of a Volcano queue. Terminating pods do not count in it.
  kElastic,     // An ElasticQuota.
  kGuaranteed,  // The minimum of an ElasticQuota, for its guaranteed pods.
  kCapacity,    // The `max` of an ElasticQuota as CapacityScheduling enforces it, on requests.
  kPooled,      // That plugin's other limit, the sum of all `min`. Every pod with a kCapacity account counts.
  kTeamMax,     // The most that a team may have of one vendor's cards, with the teams below it.
  kTeamMin,     // What is left of its guarantee, for a plan that reclaims. No victim gives any back.
};
inline constexpr int kQuotaKindCount = 5;  // Those with accounts. Teams are counted in View::team_use.
inline constexpr int32_t kNoAccount = -1;

// The resources of QuotaKind::kNamespace.
inline constexpr std::string_view kCardMemoryQuota = "memory";
inline constexpr std::string_view kCardCoresQuota = "cores";

// Where a pod counts.
struct QuotaUse {
  std::array<int32_t, kQuotaKindCount> accounts = {kNoAccount, kNoAccount, kNoAccount, kNoAccount,
                                                   kNoAccount};
  TeamUse team;
  Load cards;  // What it has of the cards that a ResourceQuota limits.

  int32_t& account(QuotaKind kind) { return accounts[static_cast<size_t>(kind)]; }
  int32_t account(QuotaKind kind) const { return accounts[static_cast<size_t>(kind)]; }
  bool operator==(const QuotaUse&) const = default;
};

// The limit on one resource of one account.
struct QuotaLimit {
  QuotaKind kind = QuotaKind::kNamespace;
  int32_t account = 0;
  std::string owner;  // The name of the namespace, the queue or the ElasticQuota.
  std::string resource;
  std::string family;  // For kNamespace: that of the cards which count.
  int64_t left = 0;    // Beside its pods and holds. Negative where it is exceeded.
  // For a team, which is `account`: the end of the teams below it, and the vendor, which is `family` by name.
  int32_t end = 0;
  int32_t vendor = kNoVendor;

  // What the pod counts for here.
  int64_t AmountOf(const Pod& pod, const QuotaUse& use) const;
  bool SameAs(const QuotaLimit& other) const {
    return kind == other.kind && account == other.account && resource == other.resource &&
           family == other.family;
  }
  // Volcano makes room in a queue only on the nodes where it places a member.
  bool counts_targets_only() const { return kind == QuotaKind::kQueue; }
  // Whether pods are evicted for it although the nodes have room, as its own scheduler would do.
  bool preempts() const {
    return kind == QuotaKind::kQueue || kind == QuotaKind::kElastic || kind == QuotaKind::kCapacity ||
           kind == QuotaKind::kPooled || kind == QuotaKind::kTeamMax;
  }
  bool of_team() const { return kind >= QuotaKind::kTeamMax; }
};

// A limit as its account keeps it.
struct QuotaEntry {
  QuotaLimit limit;  // Without `left`.
  int64_t most = 0;
  int64_t fair_share = most;  // See ElasticQuota::runtime.
  uint64_t used = 0;  // Wrapping keeps absurd requests from overflowing, and undoes itself when they go.
};
using QuotaAccount = std::vector<QuotaEntry>;

// The position of an account in View::accounts.
constexpr int32_t AccountSlot(QuotaKind kind, int32_t account) {
  return account * kQuotaKindCount + static_cast<int32_t>(kind);
}

// One amount for each of Request::quotas.
using QuotaAmounts = absl::InlinedVector<int64_t, 2>;

}  // namespace cardroom
