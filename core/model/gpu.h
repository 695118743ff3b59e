// Cards, requests for them and records of their use, in terms that every dialect shares.
// Memory is in bytes and compute in percent of a card, whatever unit the dialect writes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/labels.h"

namespace cardroom {

inline constexpr int64_t kMiB = int64_t{1} << 20;

// Limits that the converter enforces. Within them no sum can overflow.
inline constexpr int kMaxCardsPerNode = 64;  // Registered cards; whole GPUs by count have no limit.
inline constexpr int kMaxGpuContainers = 64;
inline constexpr int64_t kMaxCardMemory = int64_t{1} << 44;  // 16 TiB, for a card and for a record.
inline constexpr int32_t kMaxCardUnits = 100'000;            // Cores or slots, likewise.

struct NamedAmount {
  std::string name;
  int64_t amount = 0;

  bool operator==(const NamedAmount&) const = default;
};

inline constexpr int kMaxDialects = 8;

// A dialect is one device stack's way to register cards, ask for them and record an allocation. Each declares
// one of these, which is all that core knows of it.
struct DialectTraits {
  uint8_t index = 0;  // Distinct, and below kMaxDialects.
  std::string_view name;
  bool resource_quota = false;     // A namespace's ResourceQuota limits the memory and cores of its cards.
  bool one_gpu_container = false;  // Its plugin finds no record for a pod with cards in two containers.
};
using DialectId = const DialectTraits*;

inline constexpr DialectTraits kNoGpus{0, "none"};
inline constexpr DialectTraits kPlainGpus{1,
                                          "plain"};  // A plain device plugin: whole GPUs by count, no record.

struct Card {
  std::string id;     // Unique on its node, and not empty: the UUID where the dialect has one.
  int32_t index = 0;  // NVML index or minor.
  std::string model;
  std::string mode;  // Such as "hami-core"; may be empty.
  int32_t numa = 0;
  int64_t memory = 0;
  int32_t cores = 100;
  int32_t slots = kMaxCardUnits;  // How many containers may share it.
  bool healthy = true;
  bool cordoned = false;
  bool unsupported = false;  // A MIG card or another vendor's: listed, never handed out.

  bool operator==(const Card&) const = default;
};

// Cards that are meant to be handed out together, to a request for that many whole cards.
struct Partition {
  std::vector<int32_t> cards;  // Card::index values.
  int32_t tier = 0;            // Lower tiers are tried first.
  int64_t bandwidth = 0;

  bool operator==(const Partition&) const = default;
};

// How well two cards are connected; higher is better, and a missing pair is 0.
struct CardLink {
  int32_t a = 0;  // Positions in Inventory::cards.
  int32_t b = 0;
  int32_t score = 0;

  bool operator==(const CardLink&) const = default;
};

// A node's GPUs.
struct Inventory {
  DialectId dialect = &kNoGpus;
  // Sorted by index, then id, so that the order of registration changes nothing. Empty for kPlainGpus.
  std::vector<Card> cards;
  int64_t whole_gpus = 0;  // kPlainGpus only.
  // If set, no GPU pod is placed here, for this reason: the plugin is not ready, the registration is
  // unreadable, the node is labelled `none`. Leave the node's name out: equal reasons are grouped.
  std::string unusable;
  // The dialect counts memory in multiples of this; a percentage is rounded down to one (at least one).
  int64_t memory_unit = kMiB;
  // HAMi's and Volcano's two rules: 100 cores of a 100-core card need the card alone, and a container
  // that asks for no cores stays off a card whose cores are all taken.
  bool strict_cores = true;
  std::vector<CardLink> links;
  std::vector<Partition> partitions;
  bool partitions_required = false;
  // Its device plugin is not told which pod it starts, and finds that pod's record by itself. So the node
  // takes a GPU pod only once its kubelet has admitted the one before.
  bool one_at_a_time = false;
  // For each resource that the dialect's pods can ask for: how much of it these cards come to.
  std::vector<NamedAmount> totals;

  bool operator==(const Inventory&) const = default;
};

// Init containers run one at a time, beside the sidecars that come before them in the pod's spec.
enum class ContainerKind : uint8_t { kApp, kSidecar, kInit };

// What one container asks for. Amounts are for each of its cards.
struct ContainerRequest {
  int32_t position = 0;  // Among all of the pod's containers, init containers first.
  ContainerKind kind = ContainerKind::kApp;
  int32_t cards = 1;           // Distinct cards; at least 1.
  int64_t memory = 0;          // If 0, `memory_percent` applies.
  int32_t memory_percent = 0;  // 0 to 100.
  int32_t cores = 0;

  bool operator==(const ContainerRequest&) const = default;
};

// The fullest, the emptiest, or where the least room is lost to the pods that are likely to come
// (room_value.h).
enum class NodePolicy : uint8_t { kBinpack, kSpread, kTight };
enum class CardPolicy : uint8_t { kBinpack, kSpread, kTight };

// Which cards a pod accepts. An empty list is no constraint.
struct CardFilter {
  std::vector<std::string> models;  // Substrings of the model, in any case: one must match.
  std::vector<std::string> not_models;
  std::vector<std::string> ids;  // Exact.
  std::vector<std::string> not_ids;
  std::optional<std::string> modes;  // Must contain the card's mode as a substring.

  bool operator==(const CardFilter&) const = default;
};

// The node label by which pods commonly select a model.
inline constexpr std::string_view kProductLabel = "nvidia.com/gpu.product";

// Cards that are alike to every pod. Those of a plain node have nothing but `product`.
struct CardKind {
  std::string model;
  std::string mode;
  std::string product;  // Their node's kProductLabel.
  int64_t memory = 0;
  int32_t cores = 0;

  auto operator<=>(const CardKind&) const = default;
};

// Which cards a pod would rather have. It never decides whether the pod fits.
struct CardPreference {
  std::optional<CardPolicy> policy;  // Unset: the configured default.
  bool high_numa_first = false;      // Before the policy.
  bool topology_aware = false;       // Best-linked cards for several, the least-linked for one.
  int32_t slot_weight = 1;           // How a card's fullness is weighed.
  int32_t core_weight = 1;
  int32_t memory_weight = 1;

  bool operator==(const CardPreference&) const = default;
};

// A pod's request as one dialect reads it.
struct GpuRequest {
  DialectId dialect = &kNoGpus;
  std::vector<ContainerRequest> containers;  // GPU containers only, by position. Empty for kPlainGpus.
  int64_t whole_gpus = 0;                    // kPlainGpus only: the pod's effective count.
  CardFilter filter;
  CardPreference preference;
  bool same_numa = false;            // Each container's cards share one NUMA node.
  bool empty_cards = false;          // Only cards that nobody uses (HAMi's `mutex`).
  bool one_member_per_card = false;  // Never a card with another member of the pod's gang.
  bool partition_required = false;   // Whatever the node's policy.
  bool first_tier_only = false;
  int64_t min_partition_bandwidth = 0;
  Selector node_selector;  // Labels that a node of this dialect must have.

  bool operator==(const GpuRequest&) const = default;
};

// One container's part of one card: an entry of an allocation record.
struct CardUse {
  // The card, by id if that is set, else by index. An entry that names neither, or names a card that the
  // node does not list, may be on any card, so it counts on every one.
  std::string card_id;
  int32_t card_index = -1;
  int32_t position = 0;  // The container's, as in ContainerRequest.
  ContainerKind kind = ContainerKind::kApp;
  int64_t memory = 0;
  int32_t memory_percent = 0;  // Applies if `memory` is 0. A placement always gives `memory`.
  int32_t cores = 0;

  bool names_card() const { return !card_id.empty() || card_index >= 0; }
  bool operator==(const CardUse&) const = default;
};

// Whether two records give each container the same cards, where either may name them by id or by index.
inline bool SameCards(const std::vector<CardUse>& a, const std::vector<CardUse>& b) {
  return std::ranges::is_permutation(a, b, [](const CardUse& x, const CardUse& y) {
    const bool by_index = x.card_index >= 0 && y.card_index >= 0;
    return x.position == y.position && (by_index ? x.card_index == y.card_index : x.card_id == y.card_id);
  });
}

// The GPUs that a bound pod holds.
struct GpuUse {
  // Leave out the entries of init containers that have ended. For a pod with no readable record, give
  // one entry that names no card for each container that asks for GPUs, with the amounts that it asks
  // for, or the whole card where those are unreadable too.
  std::vector<CardUse> cards;
  // The dialect whose record the pod carries, readable or not; kNoGpus without one. On a node that
  // otherwise looks plain, a record is a sign of a sharing plugin that is not ready.
  DialectId recorded_by = &kNoGpus;
  // The pod's effective GPU count. On a plain node this counts instead of `cards`; on other nodes it
  // gives the cost of a pod whose cards are unknown.
  int64_t whole_gpus = 0;
  // Entries of init containers that have ended are left out of `cards`, but the kubelet still counts them.
  bool init_ended = false;
  bool stored = false;  // This comes from the pod's status, which its owner cannot write.

  bool any() const { return !cards.empty() || whole_gpus > 0; }
  bool operator==(const GpuUse&) const = default;
};

}  // namespace cardroom
