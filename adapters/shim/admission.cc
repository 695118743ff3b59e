#include "adapters/shim/admission_wire.h"
#include "adapters/shim/json_memory.h"
#include "adapters/shim/routes.h"

namespace cardroom::shim {
namespace {

http::Reply Admit(const ServerLink& link, const http::Request& call) {
  if (const absl::Status status = call.memory.Grow(DomBytes(call.body)); !status.ok()) {
    return http::NoMemoryReply(status);
  }
  const absl::StatusOr<Review> review = ReadReview(call.body);
  if (!review.ok()) return http::ErrorReply(400, std::string(review.status().message()));
  // A pod without a GPU goes to the server too, which may be set to hide the cards from it.
  if (review->pod_json.empty()) return {.body = WriteReview(*review, {})};
  v1::AdmitPodRequest request;
  request.set_pod_json(review->pod_json);
  const absl::StatusOr<v1::AdmitPodResponse> response = link.client().AdmitPod(request);
  if (response.ok()) {
    const auto& warnings = response->warnings();
    return {.body = WriteReview(
                *review, {response->refusal(), response->json_patch(), {warnings.begin(), warnings.end()}})};
  }
  const std::vector<std::string_view> names(review->extended_resources.begin(),
                                            review->extended_resources.end());
  if (names.empty() || link.KnownToWantNoGpu(names)) return {.body = WriteReview(*review, {})};
  return http::ErrorReply(absl::IsInvalidArgument(response.status()) ? 400 : 503,
                          link.Describe(response.status()));
}

}  // namespace

void AddAdmissionRoute(http::Routes& routes, const ServerLink& link) {
  routes.Post("/admission", std::bind_front(Admit, std::cref(link)), access::Role::kReader);
}

}  // namespace cardroom::shim
