// Internal: replaces the CEL expressions that select devices, which may hold any text.
//
// Each is evaluated on every device of the snapshot. Its replacement gives the most common result, but for
// the devices that have an attribute which marks them as its exceptions.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/model/device_slice.h"

namespace cardroom::snapshot {

inline constexpr const char* kMarkDomain = "anonymized.cardroom.io";

class SelectorBook {
 public:
  void Add(std::string_view expression);
  // `position` is its place among the snapshot's objects.
  void Add(size_t position, std::vector<PublishedDevice> devices);

  // Call it once, after the above.
  void Evaluate();

  // `expression` must have been added. One that does not compile is replaced with another that does not.
  const std::string& ReplacementOf(std::string_view expression) const;
  // Adds the marks to the slices, whose names have been replaced.
  void Mark(std::vector<std::string>& objects) const;

 private:
  enum Result : uint8_t { kFalse, kTrue, kError };
  struct Exception {
    size_t selector = 0;
    Result result = kFalse;
  };
  struct Slice {
    size_t position = 0;
    std::vector<PublishedDevice> devices;
    std::vector<std::vector<Exception>> exceptions;  // By device.
  };

  // Returns the most common result.
  Result NoteExceptions(const DeviceSelector& selector, size_t number);

  absl::flat_hash_map<std::string, size_t> numbers_;
  std::vector<std::string> expressions_;  // By number. Their replacements, after Evaluate.
  std::vector<Slice> slices_;
};

}  // namespace cardroom::snapshot
