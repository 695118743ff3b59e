#include <numeric>

#include "adapters/shim/admission_wire.h"
#include "adapters/shim/extender_wire.h"
#include "adapters/shim/volcano_wire.h"
#include "test/fuzz/targets.h"

namespace cardroom::fuzz {
namespace {

void RequireJson(const std::string& reply) {
  simdjson::dom::parser parser;
  Require(parser.parse(reply).error() == simdjson::SUCCESS, "a reply is JSON");
}

}  // namespace

void ExtenderCall(std::string_view input) {
  simdjson::dom::parser parser;
  simdjson::dom::object body;
  if (parser.parse(input.data(), input.size()).get(body) != simdjson::SUCCESS) return;
  if (const auto args = shim::ReadNodeArgs(body); args.ok()) {
    std::vector<int32_t> positions(args->names.size() + 2);
    std::iota(positions.begin(), positions.end(), -1);
    RequireJson(shim::WriteFilterResult(*args, {positions, {{positions, "why", true}}}));
    RequireJson(shim::WriteWholeOffer(*args));
    RequireJson(shim::WritePriorities(*args, {}));
  }
  if (const auto args = shim::ReadPreemptArgs(body); args.ok())
    RequireJson(shim::WritePreemptResult(args->nodes));
  if (const auto args = shim::ReadBindArgs(body); args.ok())
    Require(!args->node.empty(), "a bind has a node");
}

void AdmissionCall(std::string_view input) {
  const absl::StatusOr<shim::Review> review = shim::ReadReview(input);
  if (review.ok())
    RequireJson(
        shim::WriteReview(*review, {.json_patch = review->pod_json, .warnings = review->extended_resources}));
}

void VolcanoCall(std::string_view input) {
  const simdjson::padded_string body(input);
  shim::ReadVolcanoCall(body, [](const absl::StatusOr<shim::VolcanoCall>& call) {
    if (!call.ok()) return RequireJson(shim::WriteError(std::string(call.status().message())));
    Require(!call->task.uid.empty(), "a task has a UID");
    RequireJson(shim::WriteScores(call->nodes, std::vector<float>(call->nodes.size(), 1)));
  });
}

}  // namespace cardroom::fuzz
