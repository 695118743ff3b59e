// Cards, requests for them and records of their use, in terms that every dialect shares.
// Memory is in bytes and compute in percent of a card, whatever unit the dialect writes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/immutable.h"
#include "core/model/geometry.h"
#include "core/model/labels.h"

namespace cardroom {

inline constexpr int64_t kMiB = int64_t{1} << 20;

// Limits that the converter enforces. Within them no sum can overflow.
inline constexpr int kMaxCardsPerNode = 64;  // Registered cards; counted devices have no limit.
inline constexpr int kMaxCardsInPairs = 24;  // Of a family that is asked for in pairs.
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
  bool instances = false;          // Its cards may have a Geometry. Only one dialect says so.
};
using DialectId = const DialectTraits*;

inline constexpr DialectTraits kNoGpus{0, "none"};
// Plain device plugins: devices by count, and no record.
inline constexpr DialectTraits kPlainGpus{1, "plain"};

// How a request becomes a part of a card.
enum class Sharing : uint8_t {
  kAmounts,       // It takes the memory and cores that it asks for.
  kComputeUnits,  // Likewise, but Card::cores counts units, of which it takes its percentage, and at least
                  // one.
  kSlots,         // It takes one slot, which is an equal part of the card.
  kInstances,     // It takes one instance of Card::geometry that has enough memory.
};

struct Card {
  std::string id;     // Unique on its node, and not empty: the UUID where the dialect has one.
  int32_t index = 0;  // NVML index or minor. Another family on the node may have it too.
  std::string model;
  std::string mode;  // Such as "hami-core"; may be empty.
  int32_t numa = 0;
  int64_t memory = 0;
  int32_t cores = 100;
  int32_t slots = kMaxCardUnits;  // How many containers may share it.
  bool healthy = true;
  bool cordoned = false;
  bool unsupported = false;  // Listed, but never handed out.
  Sharing sharing = Sharing::kAmounts;
  // Cards of one family are asked for by the same resource names, such as "Ascend910B3". Empty for NVIDIA's.
  std::string family;
  Immutable<Geometry> geometry;  // Set exactly for Sharing::kInstances.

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

// What a plain device plugin advertises under one name. The node picks the device after the pod is bound, so
// these are only counted.
struct CountedDevices {
  std::string resource;
  int64_t count = 0;
  std::string model;
  // One device is `parts` of the `whole` that a card has: 3 of 7 for a MIG instance, 1 of 4 for a replica.
  int32_t parts = 1;
  int32_t whole = 1;
  bool one_per_container = false;     // The plugin refuses a container that asks for more.
  bool as_whole_gpus = false;         // They go by the commonest name, which the fields `whole_gpus` count.
  std::optional<std::string> family;  // That under which a sharing plugin would register their cards.

  bool are_cards() const { return parts == whole; }
  // In thousandths of a card.
  int64_t ShareOf(int64_t devices) const {
    return (1000 * std::min<int64_t>(devices, kMaxCardUnits + 1) * parts + whole - 1) / whole;
  }
  bool operator==(const CountedDevices&) const = default;
};

// Why the cards of one family take no pod, on a node whose other devices do.
struct ClosedFamily {
  std::string family;
  std::string problem;  // As Inventory::unusable.

  bool operator==(const ClosedFamily&) const = default;
};

// A node's GPUs.
struct Inventory {
  DialectId dialect = &kNoGpus;  // That of its cards; kPlainGpus if it has only counted devices.
  // Sorted by family, index and id, so that the order of registration changes nothing.
  std::vector<Card> cards;
  std::vector<CountedDevices> counted;  // By resource.
  std::vector<ClosedFamily> closed;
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

  // Keeps pods off the family's cards, which stay listed. If the node has nothing else, it becomes
  // `unusable`.
  void Close(ClosedFamily family) {
    closed.push_back(std::move(family));
    if (!counted.empty() ||
        !std::ranges::all_of(cards, [&](const Card& card) { return IsClosed(card.family); }))
      return;
    for (const ClosedFamily& each : std::exchange(closed, {}))
      unusable.append(unusable.empty() ? "" : "; ").append(each.problem);
  }
  bool IsClosed(const std::string& family) const {
    return std::ranges::count(closed, family, &ClosedFamily::family) > 0;
  }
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
  std::string family;                // Always applies.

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
  std::string family;
  bool has_instances = false;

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
  int64_t whole_gpus = 0;  // The pod's effective count, where a plain plugin is to give those.
  // The other counted devices that its node must have, by name. Their amounts are in Resources::devices.
  std::vector<std::string> counted;
  std::vector<std::string> several;  // The counted names of which some container asks for more than one.
  CardFilter filter;
  CardPreference preference;
  bool same_numa = false;            // Each container's cards share one NUMA node.
  bool empty_cards = false;          // Only cards that nobody uses (HAMi's `mutex`).
  bool one_member_per_card = false;  // Never a card with another member of the pod's gang.
  bool partition_required = false;   // Whatever the node's policy.
  bool first_tier_only = false;
  // With `partition_required`: an even number of cards come as those of index 2k and 2k+1.
  bool in_pairs = false;
  bool unequal_apart = false;  // Containers that ask for different amounts never share a card.
  int64_t min_partition_bandwidth = 0;
  Selector node_selector;  // Labels that a node of this dialect must have.

  bool operator==(const GpuRequest&) const = default;
};

// One container's part of one card: an entry of an allocation record.
struct CardUse {
  // The card, by id if that is set, else by index. An entry that names neither, or names a card that the
  // node does not list, may be on any card of its family, so it counts on every one.
  std::string card_id;
  int32_t card_index = -1;
  int32_t position = 0;  // The container's, as in ContainerRequest.
  ContainerKind kind = ContainerKind::kApp;
  int64_t memory = 0;
  int32_t memory_percent = 0;  // Applies if `memory` is 0. A placement always gives `memory`.
  int32_t cores = 0;
  std::string family;
  // It counts only on a card with a geometry. There it has the amounts, and an entry without one takes all
  // counters. That of an init container is another entry's, since a plugin keeps each instance until the pod
  // ends.
  Immutable<Instance> instance;

  bool names_card() const { return !card_id.empty() || card_index >= 0; }
  bool operator==(const CardUse&) const = default;
};

// Whether two records give each container the same cards, where either may name them by id or by index.
inline bool SameCards(const std::vector<CardUse>& a, const std::vector<CardUse>& b) {
  return std::ranges::is_permutation(a, b, [](const CardUse& x, const CardUse& y) {
    const bool by_index = x.card_index >= 0 && y.card_index >= 0;
    return x.position == y.position && x.family == y.family &&
           (by_index ? x.card_index == y.card_index : x.card_id == y.card_id) &&
           (!x.instance || !y.instance || x.instance->Name() == y.instance->Name());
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
  // The pod's effective GPU count, which gives the cost of a pod whose cards are unknown.
  int64_t whole_gpus = 0;
  // Entries of init containers that have ended are left out of `cards`, but the kubelet still counts them.
  bool init_ended = false;
  bool stored = false;   // This comes from the pod's status, which its owner cannot write.
  bool counted = false;  // It asks for one of GpuRequest::counted.

  bool any() const { return !cards.empty() || whole_gpus > 0 || counted; }
  // What it has of CountedDevices::as_whole_gpus, on a node that has those.
  int64_t CountedWholeGpus() const {
    const auto own = [](const CardUse& use) { return use.family.empty(); };
    return cards.empty() || std::ranges::any_of(cards, own) ? whole_gpus : 0;
  }
  bool operator==(const GpuUse&) const = default;
};

}  // namespace cardroom
