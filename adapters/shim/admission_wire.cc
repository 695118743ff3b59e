#include "adapters/shim/admission_wire.h"

#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "adapters/shim/extender_wire.h"

namespace cardroom::shim {
namespace {

namespace dom = simdjson::dom;

constexpr std::string_view kApiVersion = "admission.k8s.io/v1";
constexpr std::string_view kKind = "AdmissionReview";

// Empty where there is no string.
std::string_view TextAt(dom::element root, std::string_view pointer) {
  std::string_view text;
  return root.at_pointer(pointer).get(text) == simdjson::SUCCESS ? text : std::string_view();
}

absl::Status Expected(std::string_view field, std::string_view what) {
  return absl::InvalidArgumentError(std::string(field) + ": expected " + std::string(what));
}

}  // namespace

absl::StatusOr<Review> ReadReview(std::string_view body) {
  dom::parser parser;
  dom::element root;
  const simdjson::padded_string padded(body);
  if (const auto error = parser.parse(padded).get(root)) {
    return absl::InvalidArgumentError(std::string("the body is not valid JSON: ") +
                                      simdjson::error_message(error));
  }
  if (TextAt(root, "/apiVersion") != kApiVersion) return Expected("apiVersion", kApiVersion);
  if (TextAt(root, "/kind") != kKind) return Expected("kind", kKind);
  for (const auto& [pointer, field] :
       {std::pair("/request/uid", "request.uid"), std::pair("/request/operation", "request.operation"),
        std::pair("/request/kind/kind", "request.kind.kind")}) {
    if (TextAt(root, pointer).empty()) return Expected(field, "a string that is not empty");
  }
  Review review{.uid = std::string(TextAt(root, "/request/uid"))};
  if (TextAt(root, "/request/operation") != "CREATE" || TextAt(root, "/request/kind/kind") != "Pod" ||
      !TextAt(root, "/request/kind/group").empty() || !TextAt(root, "/request/subResource").empty()) {
    return review;
  }
  dom::element object;
  if (root.at_pointer("/request/object").get(object) != simdjson::SUCCESS || !object.is_object()) {
    return Expected("request.object", "a pod");
  }
  const absl::StatusOr<PodArg> pod = ReadPodArg(object);
  if (!pod.ok()) return absl::InvalidArgumentError("request.object: " + std::string(pod.status().message()));
  review.pod_json = simdjson::minify(object);
  review.extended_resources = {pod->extended_resources.begin(), pod->extended_resources.end()};
  return review;
}

std::string WriteReview(const Review& review, const Verdict& verdict) {
  using Json = nlohmann::ordered_json;
  Json response = {{"uid", review.uid}, {"allowed", verdict.refusal.empty()}};
  if (!verdict.refusal.empty()) {
    response["status"] = {{"code", 400}, {"reason", "BadRequest"}, {"message", verdict.refusal}};
  } else if (!verdict.json_patch.empty()) {
    response["patchType"] = "JSONPatch";
    response["patch"] = absl::Base64Escape(verdict.json_patch);
  }
  if (!verdict.warnings.empty()) response["warnings"] = verdict.warnings;
  const Json reply = {{"apiVersion", kApiVersion}, {"kind", kKind}, {"response", std::move(response)}};
  return reply.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace cardroom::shim
