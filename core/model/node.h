// A node, as a plain value.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "core/model/gpu.h"
#include "core/model/labels.h"

namespace cardroom {

// The most that a node may list of one resource: 1 PiB. The converter cuts larger amounts to this, and
// larger requests to one more, so that they never fit.
inline constexpr int64_t kMaxAmount = int64_t{1} << 50;

// A node's allocatable, or a pod's effective requests. Never negative.
struct Resources {
  int64_t cpu_millis = 0;
  int64_t memory = 0;
  int64_t ephemeral_storage = 0;
  // Huge pages and extended resources, sorted by name, without zeros and without any dialect's GPU names.
  std::vector<NamedAmount> extended;
  // The GPU names, sorted. A kubelet admits a pod only if the sums of its pods' requests stay within those
  // that its node lists, even at 0. It passes over the names that its node does not list.
  std::vector<NamedAmount> devices;

  int64_t DeviceAmount(std::string_view name) const {
    const auto found = std::ranges::find(devices, name, &NamedAmount::name);
    return found == devices.end() ? 0 : found->amount;
  }
  bool operator==(const Resources&) const = default;
};

enum class TaintEffect : uint8_t { kNoSchedule, kPreferNoSchedule, kNoExecute };

// What a cordoned node has, or soon gets.
inline constexpr std::string_view kCordonTaint = "node.kubernetes.io/unschedulable";

struct Taint {
  std::string key;
  std::string value;
  TaintEffect effect = TaintEffect::kNoSchedule;

  // Whether Kubernetes keeps pods off with it, as from a node that is not ready. Others reserve a node.
  bool IsFault() const {
    return effect != TaintEffect::kPreferNoSchedule && key.starts_with("node.kubernetes.io/");
  }
  auto operator<=>(const Taint&) const = default;
};

struct Toleration {
  enum class Op : uint8_t { kEqual, kExists, kGt, kLt };

  std::string key;  // Empty: every key.
  Op op = Op::kEqual;
  std::string value;
  std::optional<TaintEffect> effect;  // Unset: every effect.

  bool Tolerates(const Taint& taint) const;
  bool operator==(const Toleration&) const = default;
};

// A node's kubelet has rejected a GPU pod, so its device plugin may be down though its allocatable does not
// show that yet. The node takes no GPU pod before `until`. Then it is on probation until it has admitted one:
// it takes one at a time, and for the first kProbeTime nobody is evicted for it.
struct Rest {
  static constexpr absl::Duration kProbeTime = absl::Seconds(20);

  absl::Time until;
  int32_t failures = 1;  // Rejections in a row, each after the rest for the one before.
  std::string cause;     // What the kubelet said.

  bool operator==(const Rest&) const = default;
};

struct Node {
  std::string name;
  Labels labels;
  std::vector<Taint> taints;
  bool cordoned = false;  // spec.unschedulable.
  Resources allocatable;
  int64_t max_pods = 110;
  Inventory gpus;
  // The dialect was chosen by label: records on pods do not make a plain node "not ready".
  bool dialect_pinned = false;
  // A Devices object for this node replaces `gpus`. False where the node is pinned to, or runs the plugin of,
  // a dialect that has no such object.
  bool accepts_devices = false;
  // If set, no pod at all is planned here, for this reason (unreadable allocatable or taints, say).
  std::string unusable;
  std::optional<Rest> rest;
  // Its kubelet gives a pod a terminal phase before deleting it, as all have since Kubernetes 1.27.
  bool reports_exits = false;

  bool Matches(const Selector& selector) const;
  bool Matches(const NodeTerms& terms) const;
  bool operator==(const Node&) const = default;
};

// What the labels of a node add to the inventory that is kept beside it.
struct PartitionRule {
  Selector nodes;
  std::vector<Partition> partitions;
  bool required = false;

  bool operator==(const PartitionRule&) const = default;
};

// An inventory that is kept in an object of its own, beside the Node. It applies if it lists a card or
// is marked unusable.
struct Devices {
  std::string node;
  Inventory gpus;
  std::vector<PartitionRule> by_node;

  bool operator==(const Devices&) const = default;
};

}  // namespace cardroom
