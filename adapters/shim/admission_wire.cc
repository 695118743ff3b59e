#include "adapters/shim/admission_wire.h"

#include "absl/strings/escaping.h"
#include "adapters/http/json_writer.h"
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

void WriteMember(http::JsonWriter& json, std::string_view key, std::string_view text) {
  json.Text(key);
  json.Text(text);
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
  http::JsonWriter json;
  json.StartObject();
  WriteMember(json, "apiVersion", kApiVersion);
  WriteMember(json, "kind", kKind);
  json.Text("response");
  json.StartObject();
  WriteMember(json, "uid", review.uid);
  json.Text("allowed");
  json.Bool(verdict.refusal.empty());
  if (!verdict.refusal.empty()) {
    json.Text("status");
    json.StartObject();
    json.Text("code");
    json.Int(400);
    WriteMember(json, "reason", "BadRequest");
    WriteMember(json, "message", verdict.refusal);
    json.EndObject();
  } else if (!verdict.json_patch.empty()) {
    WriteMember(json, "patchType", "JSONPatch");
    WriteMember(json, "patch", absl::Base64Escape(verdict.json_patch));
  }
  if (!verdict.warnings.empty()) {
    json.Text("warnings");
    json.StartArray();
    for (const std::string& warning : verdict.warnings) json.Text(warning);
    json.EndArray();
  }
  json.EndObject();
  json.EndObject();
  return json.Take();
}

}  // namespace cardroom::shim
