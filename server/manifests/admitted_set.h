// The pods of one template, as they come out of the API server's admission and Cardroom's webhook.
#pragma once

#include "server/manifests/trial.h"

namespace cardroom::server {

class AdmittedSet {
 public:
  // Finds every error that its pods have. The cluster must have been published.
  static absl::StatusOr<AdmittedSet> Admit(manifests::PodSet set, Trial& trial);

  const manifests::PodSet& set() const { return set_; }
  bool refused() const { return !refusal_.empty(); }
  const std::string& node_name() const { return node_name_; }  // That the template names, if any.

  // Whether a pod of the cluster asks for what these would, so far as the cluster knows.
  bool Matches(const Pod& pod, const Store& store) const;

  // `sibling`, if given, is a pod of the same controller and revision. Adds the pod's group to the cluster.
  absl::StatusOr<Pod> MakePod(int64_t index, const std::string& name, const Pod* sibling, Trial& trial) const;

 private:
  absl::StatusOr<Pod> ToPod(const Json& body, const kube::Converter& converter) const;
  absl::Status CallWebhook(Trial& trial);

  manifests::PodSet set_;
  std::string node_name_;
  std::string refusal_;
  bool names_class_ = false;
  Pod sample_;
  Resources unpatched_requests_;  // Those of a pod that the webhook has not seen.
};

}  // namespace cardroom::server
