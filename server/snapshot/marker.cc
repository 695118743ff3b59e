#include "server/snapshot/marker.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "adapters/kube/field.h"
#include "server/live/watch/claim_access.h"

namespace cardroom::snapshot {
namespace {

constexpr std::string_view kMarkerApi = "cardroom.io/v1alpha1";
constexpr std::string_view kMarkerKind = "Snapshot";
// Adding a field needs no new version. Anything that an older program would misread does.
constexpr int kFormatVersion = 1;

absl::Status FileError(const std::string& path, const std::string& problem) {
  return absl::InvalidArgumentError((path == "-" ? "standard input" : documents::Printable(path)) + ": " +
                                    problem);
}

}  // namespace

bool IsMarker(const documents::Object& object) {
  return object.kind == kMarkerKind && object.api_version.starts_with("cardroom.io/");
}

absl::StatusOr<Marker> ReadMarker(const documents::Object& object, const std::string& path) {
  kube::FieldReader reader(object.root);
  const kube::Field root = reader.root();
  if (root["version"].Int32() != kFormatVersion)
    root["version"].WarnExpected(absl::StrCat(kFormatVersion, ", the only format that this release reads"));
  if (!root["time"].present()) root["time"].WarnExpected("a time");
  Marker marker{.time = root["time"].Time().value_or(absl::UnixEpoch()),
                .forbidden = root["forbidden"].Strings()};
  if (marker.time < absl::UnixEpoch()) root["time"].WarnExpected("a time since 1970");
  if (reader.warnings().empty()) return marker;
  return FileError(path, absl::StrCat("line ", object.line, ": Snapshot: ", reader.warnings().front()));
}

std::string WriteMarker(const Marker& marker) {
  const nlohmann::ordered_json object = {
      {"apiVersion", kMarkerApi},
      {"kind", kMarkerKind},
      {"version", kFormatVersion},
      {"time", absl::FormatTime("%Y-%m-%dT%H:%M:%E*SZ", marker.time, absl::UTCTimeZone())},
      {"forbidden", marker.forbidden}};
  return object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<std::string> WarningsOf(const Marker& marker, bool teams) {
  std::vector<std::string> warnings;
  warnings.reserve(marker.forbidden.size());
  for (const std::string& kind : marker.forbidden) {
    if (kind == server::kClaimsKind || (kind == kTeamsKind && !teams)) continue;
    warnings.push_back("whoever took the snapshot could not list " + documents::Printable(kind) +
                       "; planning without them");
  }
  return warnings;
}

absl::Status NoNodesError(const std::string& path) {
  return FileError(
      path, "there are no nodes in it; save a snapshot with: " + std::string(documents::kSnapshotCommand));
}

}  // namespace cardroom::snapshot
