// Decides what becomes of a pod that is being created. docs/webhook.md has the rules.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/view/view.h"
#include "server/config/config.h"

namespace cardroom::server {

// All empty for a pod that is admitted as it is. The texts are safe to print.
struct Admission {
  std::string refusal;
  std::string json_patch;
  std::vector<std::string> warnings;
};

// As Cluster::WithDeviceClasses.
using WithClasses = std::function<PodPtr(PodPtr)>;

// `view` tells which device stacks the nodes have. Null while that is not known: the pod then gets only what
// is right on any cluster. InvalidArgument if `pod_text` is no pod.
absl::StatusOr<Admission> AdmitPod(std::string_view pod_text, const Config& config,
                                   const kube::Converter& converter, const View* view,
                                   const WithClasses& with_classes = {});

}  // namespace cardroom::server
