// The JSON of an admission webhook: AdmissionReview of admission.k8s.io/v1.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace cardroom::shim {

struct Review {
  std::string uid;
  std::string pod_json;                         // Empty unless the request creates a pod.
  std::vector<std::string> extended_resources;  // As in PodArg.
};

struct Verdict {
  std::string refusal;  // Empty allows.
  std::string json_patch;
  std::vector<std::string> warnings;
};

// Errors are InvalidArgument and name the field. `body` needs no padding.
absl::StatusOr<Review> ReadReview(std::string_view body);

std::string WriteReview(const Review& review, const Verdict& verdict);

}  // namespace cardroom::shim
