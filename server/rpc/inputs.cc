#include "server/rpc/inputs.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "adapters/kube/selector_text.h"
#include "core/base/status.h"
#include "server/rpc/messages.h"

namespace cardroom::server {
namespace {

using Json = nlohmann::json;

constexpr int kMaxWarnings = 1000;

absl::StatusOr<kube::Value> Unwrap(const std::string& field, absl::StatusOr<kube::Conversion> conversion,
                                   Strings* warnings) {
  if (!conversion.ok()) return Invalid(field, std::string(conversion.status().message()));
  AddWarnings(conversion->warnings, warnings);
  return std::move(conversion->value);
}

Json ToJson(const google::protobuf::Map<std::string, std::string>& map) {
  Json object = Json::object();
  for (const auto& [key, value] : map) object[key] = value;
  return object;
}

absl::StatusOr<Json> LimitsOf(const std::string& field, const v1::PodSketch& sketch,
                              const hami::Options& hami) {
  if (sketch.gpu_count() < 0 || sketch.gpu_memory_mib() < 0) return Invalid(field, "has a negative amount");
  for (const int32_t percent : {sketch.gpu_memory_percent(), sketch.gpu_cores_percent()}) {
    if (percent < 0 || percent > 100) return Invalid(field, "has a percentage outside 0 to 100");
  }
  Json limits = Json::object();
  const auto put = [&](const std::string& resource, int64_t amount) {
    if (amount != 0) limits[resource] = std::to_string(amount);
  };
  const int64_t mib = sketch.gpu_memory_mib();
  put(hami.memory_resource, mib / hami.memory_factor + (mib % hami.memory_factor != 0 ? 1 : 0));
  put(hami.memory_percentage_resource, sketch.gpu_memory_percent());
  put(hami.cores_resource, sketch.gpu_cores_percent());
  put(hami.count_resource, std::max(sketch.gpu_count(), limits.empty() ? 0 : 1));
  if (!sketch.cpu().empty()) limits["cpu"] = sketch.cpu();
  if (!sketch.memory().empty()) limits["memory"] = sketch.memory();
  return limits;
}

// A sketch goes through the converter too, so that it means what the same pod would.
absl::StatusOr<std::string> SketchAsJson(const std::string& field, const v1::PodSketch& sketch,
                                         const Config& config) {
  CARDROOM_ASSIGN(name, ReadPodName(field + ".name", sketch.name().empty() ? "sketch" : sketch.name()));
  CARDROOM_ASSIGN(limits, LimitsOf(field, sketch, config.dialects.hami));
  Json pod;
  pod["metadata"] = {{"namespace", name.ns},
                     {"name", name.name},
                     {"labels", ToJson(sketch.labels())},
                     {"annotations", ToJson(sketch.annotations())}};
  pod["spec"]["priority"] = sketch.priority();
  pod["spec"]["nodeSelector"] = ToJson(sketch.node_selector());
  pod["spec"]["containers"][0]["name"] = "main";
  pod["spec"]["containers"][0]["resources"]["limits"] = limits;
  return pod.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

absl::Status Invalid(const std::string& field, const std::string& problem) {
  return absl::InvalidArgumentError(field + ": " + problem);
}

absl::Status CheckSize(const std::string& field, const std::string& json) {
  return json.size() <= kMaxObjectBytes ? absl::OkStatus()
                                        : Invalid(field, "is larger than the limit of 4 MiB");
}

absl::Status CheckCount(const std::string& field, int64_t count) {
  if (count <= kMaxListed) return absl::OkStatus();
  return Invalid(field, absl::StrCat("has ", count, " entries; the limit is ", kMaxListed));
}

void AddWarnings(const std::vector<std::string>& warnings, Strings* out) {
  for (const std::string& warning : warnings) {
    if (out->size() < kMaxWarnings) out->Add(Utf8(warning));
  }
}

absl::StatusOr<Selector> ReadSelector(const std::string& field, const std::string& text) {
  absl::StatusOr<Selector> selector = kube::ParseSelector(text);
  return selector.ok() ? selector : Invalid(field, std::string(selector.status().message()));
}

absl::StatusOr<PodSource> ReadPodName(const std::string& field, const std::string& text) {
  const size_t slash = text.find('/');
  PodSource source{.ns = slash == std::string::npos ? "default" : text.substr(0, slash),
                   .name = slash == std::string::npos ? text : text.substr(slash + 1)};
  if (source.ns.empty() || source.name.empty() || source.name.find('/') != std::string::npos ||
      text.size() > 1024) {
    return Invalid(field, R"(expected "namespace/name" or "name", found )" + documents::Quoted(text));
  }
  return source;
}

absl::StatusOr<PodSource> ReadPod(const std::string& field, const v1::PodInput& input, const Engine& engine,
                                  Strings* warnings) {
  const auto convert = [&](const std::string& part, const std::string& json) -> absl::StatusOr<PodSource> {
    CARDROOM_RETURN_IF_ERROR(CheckSize(field + part, json));
    CARDROOM_ASSIGN(value, Unwrap(field + part, engine.converter().ConvertPod(json), warnings));
    return PodSource{.sent = std::make_shared<const Pod>(std::get<Pod>(std::move(value)))};
  };
  switch (input.source_case()) {
    case v1::PodInput::kName: {
      CARDROOM_ASSIGN(source, ReadPodName(field + ".name", input.name()));
      source.uid = input.uid();
      return source;
    }
    case v1::PodInput::kJson:
      return convert(".json", input.json());
    case v1::PodInput::kSketch: {
      CARDROOM_ASSIGN(json, SketchAsJson(field + ".sketch", input.sketch(), engine.config()));
      return convert(".sketch", json);
    }
    case v1::PodInput::SOURCE_NOT_SET:
      break;
  }
  return Invalid(field, "one of name, json and sketch is required");
}

absl::StatusOr<PodPtr> ResolvePod(const v1::PodInput& input, Engine& engine, Strings* warnings) {
  CARDROOM_ASSIGN(source, ReadPod("pod", input, engine, warnings));
  CARDROOM_RETURN_IF_ERROR(engine.CheckReady());
  return engine.Resolve(source);
}

absl::StatusOr<Node> ReadNode(const std::string& field, const std::string& json, const Engine& engine,
                              Strings* warnings) {
  CARDROOM_RETURN_IF_ERROR(CheckSize(field, json));
  CARDROOM_ASSIGN(value, Unwrap(field, engine.converter().ConvertNode(json), warnings));
  return std::get<Node>(std::move(value));
}

absl::StatusOr<kube::Value> ReadIdentity(const std::string& field, const v1::ObjectRef& ref,
                                         const Engine& engine) {
  CARDROOM_ASSIGN(source, ReadPodName(field + ".name", ref.name()));
  if (ref.kind().empty()) return Invalid(field + ".kind", "is required");
  const Json object = {{"apiVersion", ref.api_version()},
                       {"kind", ref.kind()},
                       {"metadata", {{"namespace", source.ns}, {"name", source.name}, {"uid", ref.uid()}}}};
  auto conversions =
      engine.converter().ConvertText(object.dump(-1, ' ', false, Json::error_handler_t::replace));
  if (conversions.ok() && conversions->size() == 1 && !conversions->front().ignored()) {
    return std::move(conversions->front().value);
  }
  return Invalid(field + ".kind", "Cardroom keeps no objects of the kind " + documents::Quoted(ref.kind()));
}

}  // namespace cardroom::server
