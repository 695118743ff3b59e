// What the claims of one kind of member could get of a node's devices, if nobody were on them.
//
// Selectors run once for each kind of node: nodes with equal layouts, and with equal values of the attributes
// that the selectors read, share one ClaimOptions. Values that they only compare with texts, such as UUIDs,
// count as equal where they are none of those.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "core/view/request.h"

namespace cardroom {

// Counters are positions in a DeviceTable's here.
using CounterUses = absl::InlinedVector<CounterUse, 3>;

struct DeviceOption {
  int32_t device = 0;
  int32_t unit = 0;
  int32_t holding = -1;  // That of the device, which it joins.
  bool shared = false;
  bool exclusive = false;  // It takes all of a device that cannot be shared.
  CounterUses uses;        // Ascending.
};

// Those of one unit.
struct UnitOptions {
  int32_t first = 0;  // In AlternativeOptions::options.
  int32_t end = 0;
  CounterUses least;  // If there are several: what each of them takes at least.
};

struct AlternativeOptions {
  const DeviceAlternative* alternative = nullptr;
  int rank = 0;                       // Its position in its request.
  int count = 1;                      // How many of the options it takes.
  std::vector<DeviceOption> options;  // By unit.
  std::vector<UnitOptions> units;
  absl::InlinedVector<int, 2> constraints;  // Positions in ClaimOptions::constraints.
};

struct RequestOptions {
  int claim = 0;        // In WantedDevices::claims; one past those for the claim of extended resources.
  bool shared = false;  // As in WantedClaim.
  std::vector<AlternativeOptions> alternatives;  // Without those that the node cannot serve.
};

struct ClaimOptions {
  struct Constraint {
    const DeviceConstraint* spec = nullptr;
    std::vector<int32_t> values;  // By device: equal where the attribute is. -1 where it is absent.
  };

  std::vector<RequestOptions> requests;
  std::vector<Constraint> constraints;
  std::vector<uint64_t> likeness;  // By device: equal for those that no request tells apart.
  // The extended resources that a claim stands for here. If they are all that the pod asks of GPUs, it needs
  // no other cards.
  std::vector<std::string> resources;
  bool for_cards = false;
  bool whole_only = true;  // Each request has one alternative, whose options are whole units.

  std::string lack;      // If set the node cannot serve the claims, for this reason.
  double lack_part = 1;  // With `lack`: the nearer the node comes to serving them, the less.
  std::string error;     // If set a selector has failed, which fails the pod on every node.
  std::string unserved;  // If set, a request matches a device that Cardroom does not allocate.

  bool Serves(const std::string& resource) const { return std::ranges::count(resources, resource) > 0; }
};

class MemberClaims {
 public:
  explicit MemberClaims(const Member& member);  // Which must outlive it.

  const WantedDevices& wanted() const { return member_.devices; }
  const ClaimOptions& On(const NodeState& node) const {
    const bool known = node.id < std::ssize(by_node_) && by_node_[node.id] != nullptr;
    return known ? *by_node_[node.id] : Find(node);
  }
  // The holdings on this node of those of its claims that are allocated.
  HoldingList JoinedOn(const NodeState& node) const;
  bool joins() const { return joins_; }

 private:
  // An attribute that a selector reads.
  struct Read {
    int position = 0;  // In NodeState::attribute_values.
    // Set if the selectors only compare it with texts: their hashes, ascending.
    std::optional<std::vector<uint64_t>> texts;
  };

  const ClaimOptions& Find(const NodeState& node) const;
  const std::vector<Read>& AttributesRead(const NodeState& node) const;
  uint64_t KindOf(const NodeState& node, bool by_texts) const;

  const Member& member_;
  std::vector<const DeviceSelector*> selectors_;
  bool joins_ = false;
  mutable std::vector<const ClaimOptions*> by_node_;
  mutable absl::flat_hash_map<uint64_t, const ClaimOptions*> by_values_;
  mutable absl::flat_hash_map<uint64_t, std::unique_ptr<const ClaimOptions>> by_texts_;
  mutable absl::flat_hash_map<uint64_t, std::vector<Read>> read_by_layout_;
};

// Whether two members' claims can trade places.
bool AlikeInClaims(const WantedDevices& a, const WantedDevices& b);

// For a user: "request gpu of its claim train".
std::string NameOfRequest(const Member& member, int claim, const DeviceAlternative& alternative);

}  // namespace cardroom
