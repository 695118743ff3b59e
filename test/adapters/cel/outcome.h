// A device with a value of every type, and what an expression makes of it.
#pragma once

#include <string>
#include <string_view>

#include "adapters/cel/compile.h"

namespace cardroom::cel {

inline PublishedDevice SampleDevice() {
  return {.driver = "d",
          .name = "gpu-0",
          .attributes = {{"d", "index", int64_t{3}},
                         {"d", "model", std::string("NVIDIA A100")},
                         {"d", "up", true},
                         {"d", "version", DeviceVersion{"8.0.0"}},
                         {"other", "key", std::string("index")},
                         {"other", "model", std::string("Größe")}},
          .capacity = {{.domain = "d", .name = "memory", .text = "80Gi"}}};
}

// "true", "false", "error: MESSAGE" or "refused: MESSAGE".
inline std::string OutcomeOf(std::string_view expression, const PublishedDevice& device = SampleDevice()) {
  const absl::StatusOr<DeviceSelectorPtr> selector = Compile(expression);
  if (!selector.ok()) return "refused: " + std::string(selector.status().message());
  const absl::StatusOr<bool> matches = (*selector)->Matches(device);
  if (!matches.ok()) return "error: " + std::string(matches.status().message());
  return *matches ? "true" : "false";
}

inline std::string Repeated(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

}  // namespace cardroom::cel
