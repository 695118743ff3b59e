// Saves all that a decision needs, from a cluster or from another snapshot. docs/snapshots.md has the format.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace cardroom::snapshot {

struct Options {
  // These five are as in EmbeddedOptions.
  std::string file;
  std::string kubeconfig;
  std::string context;
  std::string config;
  std::optional<absl::Time>
      now;  // The time that it states. By default the source's own, or else the clock's.

  bool anonymize = false;

  // Both are required. The bytes are 0 if unknown, and warnings are safe to print.
  std::function<void(int64_t objects, int64_t bytes_read, int64_t bytes_total)> on_progress;
  std::function<void(const std::string&)> on_warning;
};

// The JSON of each item of a snapshot. Errors are as for Embedded::Start.
absl::StatusOr<std::vector<std::string>> Take(const Options& options);

// As a List whose kind comes last, so that one that is cut short does not load.
void Write(const std::vector<std::string>& items, bool yaml, std::ostream& out);

}  // namespace cardroom::snapshot
