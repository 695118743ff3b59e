// The devices that the drivers of Dynamic Resource Allocation publish, as plain values.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "core/model/node.h"

namespace cardroom {

// Capacities and counters are in thousandths. The converter cuts a larger one to this, about 8 TiB, and a
// larger request or consumption to one more, so that it never fits.
inline constexpr int64_t kMaxDeviceAmount = int64_t{1} << 53;
// Of a node that publishes more, no device is given out.
inline constexpr int kMaxDevicesPerNode = 4096;

struct DeviceVersion {
  std::string text;  // A semantic version.

  bool operator==(const DeviceVersion&) const = default;
};

struct DeviceAttribute {
  std::string domain;  // The driver's name, where the slice gives none.
  std::string name;
  std::variant<bool, int64_t, std::string, DeviceVersion> value;

  bool operator==(const DeviceAttribute&) const = default;
};

struct DeviceCapacity {
  std::string key;     // As the slice writes it, with a domain or without. Requests and results do likewise.
  std::string domain;  // As in DeviceAttribute.
  std::string name;
  std::string text;  // The quantity as written.
  int64_t amount = 0;
  // Its requestPolicy. An amount is rounded up to one of `valid`, or to `least` and a multiple of `step`.
  std::optional<int64_t> by_default;
  std::vector<int64_t> valid;  // Ascending.
  std::optional<int64_t> least;
  std::optional<int64_t> most;
  int64_t step = 0;

  bool operator==(const DeviceCapacity&) const = default;
};

// An amount of one counter of a pool's counter set.
struct SetCounter {
  std::string set;
  std::string name;
  int64_t amount = 0;

  bool operator==(const SetCounter&) const = default;
};

struct PublishedDevice {
  std::string driver;
  std::string name;
  std::string node;                         // Empty if it is not local to one node.
  std::vector<DeviceAttribute> attributes;  // By domain and name.
  std::vector<DeviceCapacity> capacity;     // Likewise.
  bool shareable = false;                   // allowMultipleAllocations.
  std::vector<SetCounter> consumes;
  std::vector<Taint> taints;  // Only those that keep claims off.
  // If set, Cardroom does not allocate it, for this reason: "has binding conditions".
  std::string unserved;

  bool operator==(const PublishedDevice&) const = default;
};

// A ResourceSlice.
struct DeviceSlice {
  std::string name;
  std::string driver;
  std::string pool;
  int64_t generation = 0;
  int64_t slice_count = 1;  // Of the pool, in this generation.
  std::string node;         // spec.nodeName.
  std::vector<PublishedDevice> devices;
  std::vector<SetCounter> counters;
  bool cards = false;   // Its driver's devices are GPUs or the like, so a pod's share counts them.
  std::string problem;  // If set it is malformed, and no device of its pool is given out.

  bool operator==(const DeviceSlice&) const = default;
};

// A DeviceTaintRule. An unset field matches every device.
struct DeviceTaintRule {
  std::string name;
  std::optional<std::string> driver;
  std::optional<std::string> pool;
  std::optional<std::string> device;
  Taint taint;

  bool operator==(const DeviceTaintRule&) const = default;
};

// Thousandths as a Kubernetes quantity, exactly.
std::string AsQuantity(int64_t thousandths);

// A compiled CEL expression. Any thread may call it.
class DeviceSelector {
 public:
  virtual ~DeviceSelector() = default;

  virtual const std::string& expression() const = 0;
  // An error, such as a missing attribute, fails the whole pod. Its message names the cause.
  virtual absl::StatusOr<bool> Matches(const PublishedDevice& device) const = 0;
  // False only if the value of no attribute with this name, in any domain, can change a result.
  virtual bool MayRead(std::string_view attribute) const = 0;
  // If not null, the value of such an attribute counts only by which of these texts it equals, if any.
  virtual const std::vector<std::string>* TextsComparedWith(std::string_view /*attribute*/) const {
    return nullptr;
  }
};

// Equal expressions share one object while any is in use, so these compare by address.
using DeviceSelectorPtr = std::shared_ptr<const DeviceSelector>;

}  // namespace cardroom
