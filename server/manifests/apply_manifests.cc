#include "server/manifests/apply_manifests.h"

#include "absl/strings/str_join.h"
#include "adapters/manifests/expand.h"
#include "adapters/manifests/files.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "server/manifests/cluster_objects.h"
#include "server/manifests/device_objects.h"
#include "server/manifests/new_pods.h"

namespace cardroom::server {
namespace {

// Objects refer to those of earlier turns, whatever their order in the files.
enum class Turn : uint8_t { kFirst, kBeforePods, kAfterPods };

Turn TurnOf(const manifests::Object& object) {
  if (object.kind == "PodDisruptionBudget") return Turn::kAfterPods;
  return object.kind.ends_with("Claim") || object.kind.ends_with("PodGroup") ? Turn::kBeforePods
                                                                             : Turn::kFirst;
}

absl::Status ApplyTurn(Turn turn, std::vector<manifests::Object>& objects, Trial& trial) {
  for (manifests::Object& object : objects) {
    if (TurnOf(object) == turn)
      CARDROOM_RETURN_IF_ERROR(ApplyObject({std::move(object.body), {{"", object.Place(), ""}}}, trial));
  }
  return absl::OkStatus();
}

std::string AppliedNote(const std::vector<manifests::Object>& objects) {
  constexpr size_t kMostNamed = 6;
  std::vector<std::string> titles;
  for (size_t i = 0; i < std::min(objects.size(), kMostNamed); ++i) titles.push_back(objects[i].Title());
  const int64_t more = std::ssize(objects) - std::ssize(titles);
  return absl::StrCat("Planned as if these were applied: ", absl::StrJoin(titles, ", "),
                      more > 0 ? " and " + Counted(more, "more object") : "", ".");
}

// Without repeats, and few enough to read.
std::vector<std::string> Abridged(const std::vector<std::string>& texts, std::string_view noun) {
  constexpr size_t kMostShown = 50;
  std::vector<std::string> shown;
  absl::flat_hash_set<std::string_view> seen;
  for (const std::string& text : texts) {
    if (seen.insert(text).second && shown.size() < kMostShown) shown.push_back(text);
  }
  if (const int64_t more = std::ssize(seen) - std::ssize(shown); more > 0)
    shown.push_back("... and " + Counted(more, noun));
  return shown;
}

}  // namespace

absl::StatusOr<AppliedManifests> ApplyManifests(const std::vector<Manifest>& manifests,
                                                const ManifestContext& context, Cluster& cluster) {
  std::vector<manifests::File> files;
  for (const Manifest& manifest : manifests) files.push_back({manifest.name, manifest.text});
  CARDROOM_ASSIGN(contents, manifests::ReadFiles(files, context.default_namespace, context.converter));
  CARDROOM_ASSIGN(workloads,
                  manifests::Expand(contents.workloads,
                                    {contents.runtimes, context.config.dialects.kube.volcano_schedulers}));
  Trial trial{context, cluster, std::move(contents.remarks)};
  std::vector<manifests::Object>& objects = contents.cluster_objects;
  if (!objects.empty()) trial.remarks.notes.push_back(AppliedNote(objects));
  CARDROOM_RETURN_IF_ERROR(ApplyTurn(Turn::kFirst, objects, trial));
  for (const manifests::Object& object : objects) {
    if (object.kind == "ResourceSlice") CheckSlice(object, trial);
  }
  CARDROOM_RETURN_IF_ERROR(ApplyTurn(Turn::kBeforePods, objects, trial));
  CARDROOM_ASSIGN(new_pods, RunControllers(std::move(workloads), trial));
  CARDROOM_RETURN_IF_ERROR(ApplyTurn(Turn::kAfterPods, objects, trial));
  return AppliedManifests{.has_workload = !contents.workloads.empty(),
                          .new_pods = std::move(new_pods),
                          .notes = Abridged(trial.remarks.notes, "more note"),
                          .warnings = Abridged(trial.remarks.warnings, "more warning")};
}

}  // namespace cardroom::server
