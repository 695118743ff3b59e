// What a workload's controller would create.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "adapters/manifests/object.h"

namespace cardroom::manifests {

// Where in the user's files the fields come from whose path starts with `prefix`.
struct Origin {
  std::string prefix;
  std::string place;  // As Object::Place gives it.
  std::string path;   // What stands there for the prefix.
};

// An object that is made from parts of others.
struct Made {
  Json body;
  std::vector<Origin> origins;  // The last that applies counts. The first has no prefix.

  // A message that starts with the path of one of its fields, with the path in the user's file instead.
  std::string Reworded(std::string_view message) const;
  // The same, after the file and the object.
  std::string Located(std::string_view message) const;
  absl::Status Error(std::string_view message) const { return absl::InvalidArgumentError(Located(message)); }
};

// The pods of one template. They have the same containers and the same priority.
struct PodSet {
  Made pod;  // What they have in common.
  int64_t count = 0;
  std::function<std::string(int64_t index)> name;
  bool random_names = false;  // The real names are not these, so another pod may have one of them.
  std::function<void(int64_t index, Json& pod)> finish;  // Adds what is each pod's own. May be null.
  int64_t group_size = 1;                                // So many in a row are of one replica.
  int64_t volcano_minimum = 1;        // Of the PodGroup that Volcano makes for their owner if they have none.
  std::vector<Made> claim_templates;  // Each pod gets a claim from each.

  Json PodAt(int64_t index, const std::string& pod_name) const;
  std::vector<Made> ClaimsOf(const std::string& pod_name) const;  // From `claim_templates`.
  std::vector<Made> EphemeralClaimsOf(const std::string& pod_name) const;
};

// What applying a workload again does.
enum class Update : uint8_t {
  kNothing,
  kByCount,  // Its pods are interchangeable.
  kByName,
};

struct Workload {
  const Object* object = nullptr;
  // How its pods show its name: as the value of this label, or as that of a controller of this "group/Kind".
  // Empty if it cannot have pods yet.
  std::string mark;
  Update update = Update::kNothing;
  bool replaces = true;         // Its controller replaces the pods of an older template,
  bool surges = false;          // and starts new ones before those leave.
  int64_t partition = 0;        // So many of its first replicas keep an older template.
  bool keeps_replicas = false;  // The file gives no number, and its sets are those of one replica.
  std::vector<PodSet> sets;
  std::vector<Made> objects;       // Its groups, and the claims that its pods share.
  std::vector<std::string> notes;  // Each follows the workload's title.
};

inline constexpr std::string_view kBarePodMark = "Pod";
inline constexpr std::string_view kJobSetLabel = "jobset.sigs.k8s.io/jobset-name";
inline constexpr std::string_view kLeaderWorkerSetLabel = "leaderworkerset.sigs.k8s.io/name";
inline constexpr std::string_view kKubeflowJobLabel = "training.kubeflow.org/job-name";

// Puts a pod that Volcano schedules and that has no group into the one that Volcano's controller would make,
// and returns that.
std::optional<Made> JoinDefaultVolcanoGroup(const PodSet& set, Json& pod);

}  // namespace cardroom::manifests
