// One node with everything on it, summed up and laid out for searching. Immutable once published.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/model/amounts.h"
#include "core/model/quota.h"
#include "core/model/reservation.h"
#include "core/view/device_usage.h"
#include "core/view/node_arena.h"

namespace cardroom {

// A node with more pods than this is not planned on.
inline constexpr int kMaxPodsPerNode = 4096;

inline constexpr int kManyTiers = 255;  // So many or more, or no number is enough.

// A pod's place in a group: bit i of `quorums` says that it counts toward GroupState::spare[i].
struct GroupRef {
  GroupId group = 0;
  uint64_t quorums = 0;

  bool operator==(const GroupRef&) const = default;
};

// A pod that is bound to the node and has not finished.
struct Resident {
  int32_t priority = 0;  // As ranked: its job's, where that applies.
  int32_t share = 0;     // Thousandths of a card.
  int32_t queue = 0;     // See Request::queue.
  // Equal for residents of this node that differ only in name, age and why they may be protected.
  int32_t shape = 0;
  bool leaving = false;      // Terminating, or claimed by a plan.
  bool claimed = false;      // A plan's victim that is not seen terminating yet.
  bool guarded = false;      // It has a mark, a kind or a namespace that may protect it.
  bool job_marked = false;   // Its group object asks that no member be preempted.
  bool slow = false;         // Its grace period is longer than Settings::max_wait.
  bool two_budgets = false;  // Several disruption budgets select it, so the Eviction API refuses it.
  bool doubted = false;      // Its cards are unknown, so it counts on every card.
  CardMask cards = 0;
  Scalars scalars = {};
  QuotaUse quota_use;
  Moment started = kNever;
  Unsaved unsaved;
  absl::Time deadline;                       // If leaving.
  absl::InlinedVector<BudgetId, 2> budgets;  // Those that its eviction is charged to.
  absl::InlinedVector<GroupRef, 1> group_refs;
  PodPtr pod;
};

// One resident's part of one card.
struct CardResident {
  Load load;
  int32_t priority = 0;
  int32_t share = 0;        // The resident's, on all of its cards.
  Moment unsaved = kNever;  // The resident's Unsaved::latest.
  int16_t resident = 0;     // Position in NodeState::residents.
  uint8_t span = 1;         // How many cards the resident is on.
  bool leaving : 1 = false;
  bool guarded : 1 = false;
};
static_assert(sizeof(CardResident) == 32, "two fill a cache line");

// What a pass over all nodes needs to tell whether a resident's team lets it go.
struct TeamMember {
  TeamUse use;
  int32_t priority = 0;
};

// A hold's room on this node.
struct HeldRoom {
  ReservationId reservation = 0;
  int32_t priority = 0;
  int32_t queue = 0;  // See Request::queue.
  HoldState state = HoldState::kWaiting;
  bool pinned = false;  // Binding has begun for some pod of its reservation.
  Loads cards;
  std::vector<CounterUse> counters;  // By position in Room::counters.
  std::vector<CardUse> instances;    // The entries that those come from.
  HoldingList holdings;
  bool extended_claim = false;  // A claim stands for the extended resources that the node does not advertise.
  Scalars scalars = {};
  QuotaUse quota_use;
  std::vector<int> awaited;  // While it waits: the positions of the residents that it waits for.
  PodPtr pod;
};

// A resident of some node.
struct PodRef {
  NodeId node = 0;
  int32_t resident = 0;

  bool operator==(const PodRef&) const = default;
  template <typename H>
  friend H AbslHashValue(H hash, const PodRef& ref) {
    return H::combine(std::move(hash), ref.node, ref.resident);
  }
};

// One user of a volume that counts against a node's attach limits.
struct AttachedVolume {
  static constexpr int32_t kNobody = -1;  // It is attached, but no resident uses it.

  Attachment volume;
  int32_t user = kNobody;  // A position among the residents, or the holds.
  bool held = false;
};

// Free room at one moment.
struct Room {
  Scalars scalars = {};
  Loads cards;
  std::vector<int64_t> extended;  // Beside the `allocatable.extended` of NodeState::node.
  // Those of each card that has a geometry, then NodeState::counted, and then NodeState::dra.
  std::vector<int64_t> counters;

  bool operator==(const Room&) const = default;
};

// The CountedDevices of one name on a node.
struct CountedName {
  uint16_t name = 0;     // A position in View::counted_names.
  uint16_t devices = 0;  // In Inventory::counted.
  int32_t counter = 0;   // In Room::counters.
  int64_t count = 0;

  bool operator==(const CountedName&) const = default;
};

struct NodeState {
  DialectId dialect = &kNoGpus;
  bool unusable = false;       // Node::unusable is set, or it has too many pods.
  bool gpus_unusable = false;  // None of its devices takes a pod.
  bool strict_cores = true;
  bool uniform = true;     // Its cards have equal capacities, and are shared alike.
  bool one_kind = true;    // And are all of one CardKind.
  bool by_amounts = true;  // All of its cards have Sharing::kAmounts.
  // Its dialect alone does not say how a pod asks here: it has instances, or other devices beside cards.
  bool irregular = false;
  bool counts_whole_gpus = false;  // It has CountedDevices::as_whole_gpus.
  bool counts_parts = false;       // And those are instances or replicas, not cards.
  bool has_devices = false;        // It has a table in `dra`.
  bool any_one_per_container = false;
  bool any_leaving = false;
  bool any_doubted = false;
  bool any_guarded_on_card = false;  // Or on a device.
  bool any_slow = false;
  bool any_overlap = false;      // Some resident is charged to several disruption budgets.
  bool volumes_doubted = false;  // Its attach limits, or what counts against them, cannot be read.
  bool any_ports = false;        // Some resident or hold has a host port.
  bool any_held_terms = false;   // The pod of some hold has Pod::terms.
  bool any_partitions = false;   // It has partitions, or requires them.
  // The kubelet's sums of GPU resources may run out before the cards do. Then `node` lists those among its
  // extended resources too, and they are counted as such.
  bool counts_devices = false;
  bool resting = false;       // Node::rest has not ended, and nothing else is wrong with its GPUs.
  bool awaits_probe = false;  // Node::rest has just ended, so nobody is evicted for it yet.
  // A pod with instances is terminating. Until it is gone, the plugin can create no others.
  bool awaits_exit = false;
  // Where pods start one at a time: how many are being bound, or wait for the kubelet.
  int16_t line = 0;
  float fullness = 0;           // Of its GPUs, or else its CPUs, with holds: 0 to 1.
  Moment newest = 0;            // The latest Resident::started among those of the lowest priority.
  CardMask with_instances = 0;  // Those that have a geometry.
  CardMask usable = 0;          // Healthy, not cordoned, supported.
  int64_t memory_unit = kMiB;
  absl::InlinedVector<uint16_t, 8> card_kinds;  // Positions in View::card_kinds.
  // So many more volumes are within every attach limit, whoever stays.
  int16_t volume_room = std::numeric_limits<int16_t>::max();
  uint16_t lead_kind = 0;                   // That of its first usable card, or of a plain node's GPUs.
  int32_t idle_cards = 0;                   // Usable, and free as a whole in `now`.
  absl::InlinedVector<uint8_t, 16> levels;  // By card: its room in `now` (workload_mix.h), if usable.
  // What can be taken at once: free beside every resident and every ready hold, and not promised to a
  // waiting hold beyond what the pods that it awaits will free.
  Room now;

  std::vector<HeldRoom> holds;
  // The priorities of the residents that are not leaving: distinct, ascending. The first n are "n tiers".
  absl::InlinedVector<int32_t, 6> priorities;
  // Beside `priorities`: what those up to that priority take, unless they are guarded.
  ArenaVector<Scalars> unguarded_up_to;
  // For each of `priorities` in turn, by card: what those up to it take. Use FreedBy.
  ArenaVector<Load> freed;
  // Each card's residents in turn, in the order of `residents`. Use ResidentsOn.
  ArenaVector<CardResident> card_residents;
  absl::InlinedVector<int32_t, 9> first_card_resident;
  Loads capacity;

  // By priority, then share, then the youngest first, then by name.
  std::vector<Resident> residents;
  ArenaVector<Signature> signatures;     // Beside `residents`.
  ArenaVector<TeamMember> team_members;  // Likewise, if there are teams.
  // Of the residents that are leaving.
  absl::Time first_deadline = absl::InfiniteFuture();
  absl::Time last_deadline = absl::InfinitePast();
  absl::Time terminating_since = absl::InfiniteFuture();  // The earliest.
  // What is left beside every hold once all leaving residents are gone.
  Room later;
  Loads used;  // By the residents whose cards are known. Beyond `capacity`, the card is over-committed.
  Scalars allocatable = {};

  std::vector<int32_t> first_counter;  // With instances: by card, and one more, a position in Room::counters.
  // Each resident's counters in turn, by their positions in Room::counters. Use CountersOf.
  ArenaVector<CounterUse> counter_uses;
  ArenaVector<int32_t> first_counter_use;
  ArenaVector<int64_t> counters_freed;  // As `freed`, by counter. Use CountersFreedBy.
  // That of all cards with instances if they have the same, as the one copy that like nodes share. Else null.
  Immutable<Geometry> geometry;
  absl::InlinedVector<CountedName, 4>
      counted;  // Its counted devices, but for whole GPUs, which are in Scalars.

  // With devices. These repeat what the table has, since a pass over all nodes reads them.
  uint64_t device_layout = 0;
  ArenaVector<uint64_t> attribute_values;
  // For each of the table's counters in turn, the residents that have a part in some of it. Each has all of
  // its holdings' amount as `load.memory`, and its number of units as `span`. Use UsersOf.
  ArenaVector<CardResident> counter_users;
  ArenaVector<int32_t> first_counter_user;
  // These spare such a pass the counters. By device: how many tiers must go until all of it is free in `now`,
  // up to kManyTiers.
  ArenaVector<uint8_t> device_tiers;
  ArenaVector<CardResident> device_users;  // Each of `counter_users` once, in the order of `residents`.
  bool shares_devices = false;             // Some device is shareable.
  DeviceUsage dra;

  NodeId id = 0;
  std::shared_ptr<const Node> node;
  std::shared_ptr<const Inventory> gpus;              // The node's own, or its Devices'.
  std::shared_ptr<const AttachLimits> attach_limits;  // May be null.
  std::vector<AttachedVolume> attached;
  std::string gpu_problem;  // Why no GPU pod is placed here, or none on the cards of some family.
  int64_t version = 0;

  // A pass over every node mostly reads no further than the first card's capacity.
  void PrefetchRoom() const { Prefetch(this, reinterpret_cast<const char*>(&capacity) + 2 * sizeof(Load)); }
  void PrefetchTiers(int first, int last) const {
    if (first <= last) Prefetch(FreedBy(first), FreedBy(last) + card_count());
  }
  void PrefetchCardResidents() const {
    Prefetch(card_residents.data(), card_residents.data() + std::min<size_t>(card_residents.size(), 32));
  }

  int TiersUpTo(int64_t priority) const {
    int tiers = 0;
    for (const int32_t tier : priorities) tiers += int{tier <= priority};
    return tiers;
  }
  // By card: what evicting that many tiers, at least one, would free.
  const Load* FreedBy(int tiers) const { return freed.data() + ptrdiff_t{tiers - 1} * card_count(); }
  int card_count() const { return static_cast<int>(capacity.size()); }
  absl::Span<const CardResident> ResidentsOn(int card) const {
    return absl::MakeConstSpan(card_residents.data() + first_card_resident[card],
                               card_residents.data() + first_card_resident[card + 1]);
  }
  // Whether an ordinary GPU pod may be placed here: it is not cordoned or down, and its GPUs can be used.
  bool TakesGpuPods() const;
  bool one_at_a_time() const { return gpus->one_at_a_time || node->rest.has_value(); }
  bool OverCommitted(int card) const {
    return !used[card].FitsIn(capacity[card]) || (HasInstances(card) && InstancesOverlap(card, {}));
  }
  bool HasInstances(int card) const { return (with_instances & CardBit(card)) != 0; }
  const Geometry& GeometryOf(int card) const { return geometry ? *geometry : *gpus->cards[card].geometry; }
  bool has_counters() const { return !now.counters.empty(); }
  absl::Span<const CounterUse> CountersOf(int resident) const {
    return absl::MakeConstSpan(counter_uses.data() + first_counter_use[resident],
                               counter_uses.data() + first_counter_use[resident + 1]);
  }
  absl::Span<const CardResident> UsersOf(int table_counter) const {
    return absl::MakeConstSpan(counter_users.data() + first_counter_user[table_counter],
                               counter_users.data() + first_counter_user[table_counter + 1]);
  }
  // By counter: what evicting that many tiers, at least one, would free.
  const int64_t* CountersFreedBy(int tiers) const {
    return counters_freed.data() + (tiers - 1) * now.counters.size();
  }
  // Whether the residents whose cards are known, and `more`, consume more of a counter than the card has.
  bool InstancesOverlap(int card, absl::Span<const CounterUse> more) const;

  // Null if it counts none of that name.
  const CountedDevices* FindCounted(std::string_view resource) const;
  const CountedName* FindCounted(int name) const {
    const auto* found = std::ranges::find(counted, name, &CountedName::name);
    return found == counted.end() ? nullptr : found;
  }
  // Whether it has every kind of counted devices that the request needs, free or not.
  bool Counts(const GpuRequest& request) const;
  int64_t FreeOf(const CountedDevices& devices, const Room& room) const;  // Some of `gpus->counted`.

  Room EmptyRoom() const;  // With nobody on the node. Fixed holdings stay.
  // Adds to `room` what a resident or a hold takes up, `sign` times: 1 frees it, -1 takes it.
  void Free(int resident, Room& room, int sign = 1) const;
  void Free(const HeldRoom& hold, Room& room, int sign = 1) const;
  // The position of a resource in Room::extended, or -1 if the node has none of it.
  int FindExtended(const std::string& name) const;
};

// Asks the processor for the device counters of one node, and for where those of a later one lie.
void PrefetchDevices(const NodeState& node, const NodeState& later);

}  // namespace cardroom
