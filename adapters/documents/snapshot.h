// Reads what `kubectl get ... -o yaml` or `-o json` prints, one object at a time.
//
// A snapshot is YAML or JSON, in UTF-8 or UTF-16. It holds Lists, typed lists such as PodList, bare
// arrays or single objects, any number in a row. Memory use depends on the largest object and not
// on the file: the items of a typed list that states its kind last wait in a temporary file.
#pragma once

#include <simdjson.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace cardroom::documents {

// The command that saves a snapshot, for messages.
inline constexpr std::string_view kSnapshotCommand = "cardroomctl snapshot > cluster.json";

// One Kubernetes object. Everything in it is valid only during the callback.
struct Object {
  simdjson::dom::element root;   // Always a mapping.
  std::string_view kind;         // Its own, or else its typed list's. Never empty.
  std::string_view api_version;  // Likewise, but may be empty.
  int64_t line = 0;              // Where it starts, from 1.
};

struct Progress {
  int64_t bytes_read = 0;
  int64_t bytes_total = 0;  // 0 if unknown, as for a pipe.
  int64_t object_count = 0;
};

// Called on the reading thread. Only on_object is required.
struct SnapshotHandler {
  // An error stops the reading and is returned as it is.
  std::function<absl::Status(const Object&)> on_object;
  // An item that is no object or has no kind (skipped), or a repeated key (the last one counts).
  std::function<void(const std::string&)> on_warning;
  // After about each MiB of input, and at the end.
  std::function<void(const Progress&)> on_progress;
};

// Both return InvalidArgument, as "line 3: cause", for broken syntax, a list that was cut short,
// kubectl's table output, or input beyond input.h's limits. Objects before that point have been
// handed over already, so the caller should discard them. Messages are safe to print.

// Reads standard input if `path` is "-". Errors about the file start with its path.
absl::Status ReadSnapshotFile(const std::string& path, const SnapshotHandler& handler);

absl::Status ReadSnapshotText(std::string_view text, const SnapshotHandler& handler);

}  // namespace cardroom::documents
