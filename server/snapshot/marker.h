// The one object of a snapshot that is not the cluster's. It says how the snapshot was taken.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "adapters/documents/snapshot.h"

namespace cardroom::snapshot {

// A snapshot has these whatever the config, but only decisions with teams read them.
inline constexpr std::string_view kTeamsKind = "elasticquotas.scheduling.x-k8s.io";

struct Marker {
  absl::Time time;
  std::vector<std::string> forbidden;  // The kinds that could not be listed, as HiddenKind names them.
};

bool IsMarker(const documents::Object& object);

// InvalidArgument, starting with `path`, if it is unreadable or of another version.
absl::StatusOr<Marker> ReadMarker(const documents::Object& object, const std::string& path);

// As JSON.
std::string WriteMarker(const Marker& marker);

// For the user, one for each forbidden kind but claims, which matter only if a pod has any, and without
// `teams` kTeamsKind. Safe to print.
std::vector<std::string> WarningsOf(const Marker& marker, bool teams);

// For a file that has neither a node nor a marker, and so is hardly a cluster.
absl::Status NoNodesError(const std::string& path);

}  // namespace cardroom::snapshot
