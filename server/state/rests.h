// Rests the nodes whose kubelets reject GPU pods. See Rest.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/cluster/cluster.h"

namespace cardroom::server {

// A rest takes effect in the cluster's picture at once, and is stored in an annotation of its node for
// standbys, successors and snapshots. Until the watch shows that, it is laid over the node. Not thread-safe.
class Rests {
 public:
  // By node. Unset where the rest is over.
  using Changes = std::map<std::string, std::optional<Rest>>;

  explicit Rests(absl::Duration first) : first_(first) {}

  // `pod` is about to replace `before`. Returns the rest, if this begins one. Only a pod that a scheduler has
  // bound counts, and where the plugin needs a record, only with one that is intact. Otherwise a tenant could
  // rest a node.
  std::optional<Rest> NotePod(const Pod& before, const Pod& pod, absl::Time now, Cluster& cluster);

  // `node` is about to be applied, as the watch shows it.
  void Amend(Node& node);
  void Forget(const std::string& node) { unstored_.erase(node); }

  const Changes& unstored() const { return unstored_; }

 private:
  void Set(Node node, std::optional<Rest> rest, Cluster& cluster);

  absl::Duration first_;
  Changes unstored_;
};

}  // namespace cardroom::server
