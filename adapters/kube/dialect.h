// A dialect is one device stack's way to register cards, ask for them and record an allocation.
//
// A dialect only translates. The converter chooses between dialects, node by node, serves plain
// device plugins, checks core's limits, and charges pods whose cards are unknown. A stack that serves several
// families of cards has one Dialect for each, with the same id.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "adapters/kube/value.h"
#include "core/model/objects.h"

namespace cardroom::kube {

// See views.h and field.h.
class Field;
struct ContainerView;
struct NodeView;
struct PodView;

// What a dialect finds on a node.
struct NodeReading {
  // The strongest wins the node's cards of one family, and of equals the first dialect. Counted devices in
  // the node's allocatable rank between kLeftOver and kSign.
  enum class Evidence : uint8_t {
    kNone,
    kTrace,     // Only totals, which say nothing of cards.
    kLeftOver,  // What its plugin wrote, but the kubelet does not show that plugin: it is down or replaced.
    kSign,      // Its plugin may be there, but has listed no cards.
    kLive,      // The kubelet shows its plugin.
  };

  Evidence evidence = Evidence::kNone;
  // Without cards it must say why it is unusable, also for kNone: a label may pin the node. The
  // converter sorts the cards, and renumbers the links to match.
  Inventory inventory;
};

// The sum of one field over an inventory's cards, for Inventory::totals.
template <typename Amount>
int64_t SumOverCards(const Inventory& inventory, Amount Card::*field) {
  int64_t sum = 0;
  for (const Card& card : inventory.cards) sum += std::min<int64_t>(card.*field, kMaxCardMemory);
  return sum;
}

// What a dialect finds in a pod's spec.
struct RequestReading {
  std::optional<GpuRequest> request;  // Unset if the pod asks this dialect for nothing.
  // The request cannot be met by whole GPUs of unknown identity, so plain nodes are out, and so are
  // the dialects that find nothing of the kind in the pod.
  bool needs_cards = false;
  std::optional<NodePolicy> node_policy;
  std::string invalid;      // As in PendingSpec. Field::Describe names the field.
  std::string unsupported;  // As in PendingSpec.
  // As `invalid`, for a fault that the webhook mends: `request` assumes a count that a container lacks.
  std::string missing_count;
};

// The container asks for part of a card without the resource `count`, for which the webhook adds `cards`.
void NoteMissingCount(const ContainerView& container, std::string_view count, int64_t cards,
                      RequestReading& reading);

// A container's resource, if it is a whole number up to `most`. Anything else makes the reading invalid,
// citing `rule`, such as "counts whole cards".
std::optional<int64_t> ReadWholeAmount(const Field& resource, int64_t most, std::string_view rule,
                                       RequestReading& reading);
// The rule for memory that is counted in units of `factor` MiB.
std::string MemoryRule(int32_t factor);

// What a dialect finds in a bound pod's allocation record.
struct RecordReading {
  // Unset if the record is unreadable; the pod is then charged as if it had none. The converter
  // drops the entries of init containers that have ended.
  std::optional<std::vector<CardUse>> cards;
  bool jams_plugin = false;  // As in HandOff.
};

// The entry that charges a container whose cards are unknown with what it asks for.
CardUse OnUnknownCard(const ContainerRequest& container, const std::string& family = "");

// A decision to be written down.
struct Allocation {
  const Pod& pod;  // Not bound yet, so it has its PendingSpec.
  std::string_view node;
  const Inventory& inventory;
  const std::vector<CardUse>& cards;  // Each with its card's id and index, and `memory`.
  absl::Time now;
  int turn = 0;  // How many pods have a record for this node already, and are to start before this one.
};

// What must be on the pod when it is bound. Removing these keys undoes it.
struct Record {
  std::map<std::string, std::string> annotations;
  std::map<std::string, std::string> labels;
};

// A node annotation that tells the device plugin which pod it is starting. Set it, with the node's
// resourceVersion as a precondition, before binding a GPU pod and no other. The plugin removes it.
class NodeLock {
 public:
  struct Holder {
    absl::Time since;
    std::string ns;  // Both empty if the value names no pod.
    std::string name;
  };

  virtual ~NodeLock() = default;

  virtual std::string_view annotation() const = 0;
  // A lock older than this may be taken over, unless its pod still waits for the kubelet.
  virtual absl::Duration timeout() const = 0;
  virtual std::string Format(const Holder& holder) const = 0;
  // nullopt if `value` is malformed.
  virtual std::optional<Holder> Parse(std::string_view value) const = 0;
};

// Immutable and thread-safe. Readers report bad input through Field::Warn, and never fail.
class Dialect {
 public:
  virtual ~Dialect() = default;

  DialectId id() const { return id_; }
  const std::string& family() const { return family_; }  // As in Card.

  // Its GPU resources. Those go into Resources::devices, and a dialect
  // serves a pod only if it owns every one that the pod names of any dialect's.
  const std::vector<std::string>& resource_names() const { return names_; }

  virtual NodeReading ReadNode(const NodeView& node) const = 0;

  // Called for bound pods too, to price those without a record.
  virtual RequestReading ReadRequest(const PodView& pod) const = 0;

  // nullopt if the pod carries no record of this dialect.
  virtual std::optional<RecordReading> ReadRecord(const PodView& pod) const = 0;

  virtual Record WriteRecord(const Allocation& allocation) const = 0;

  // Whether the pod's record has cards that the device plugin has yet to take from it.
  virtual bool RecordUnread(const PodView& /*pod*/) const { return false; }

  // If the plugin would hand the unread record of a pod that it is done with to the next pod: the annotations
  // that keep it from doing so.
  virtual Record VoidRecord() const { return {}; }

  // If the plugin hands out records in the order of Allocation::turn, whichever pod it is starting: the
  // annotations that say that a pod which has started has these cards.
  virtual Record CorrectRecord(const Allocation& /*allocation*/) const { return {}; }

  // Null if binding takes no lock. Lives as long as the dialect.
  virtual const NodeLock* node_lock() const { return nullptr; }

  // Whether it keeps a node's cards in an object of their own, which ReadObject turns into Devices.
  virtual bool has_devices_object() const { return false; }

  // The kinds that only this dialect reads, and the reading of an object of one of them.
  virtual std::vector<Kind> kinds() const { return {}; }
  virtual Value ReadObject(const Kind& /*kind*/, const Field& /*object*/) const { return {}; }

 protected:
  Dialect(DialectId id, const std::vector<std::string_view>& resource_names, std::string family = "")
      : id_(id), names_(resource_names.begin(), resource_names.end()), family_(std::move(family)) {}

 private:
  const DialectId id_;
  const std::vector<std::string> names_;
  const std::string family_;
};

}  // namespace cardroom::kube
