// Serves the metrics and the probes over plain HTTP.
//
//   GET /metrics   Prometheus text. ?hami=current, legacy or none leaves out some of HAMi's names.
//   GET /healthz   200 while the process answers.
//   GET /readyz    200 while its picture is current, on a standby too; else 503 and why.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "adapters/http/server.h"
#include "server/engine/engine.h"
#include "server/metrics/meter.h"

namespace cardroom::server {

// `address` is "host:port"; the port 0 lets the system pick. `engine` and `meter` must outlive the result.
absl::StatusOr<std::unique_ptr<http::Server>> ServeMetrics(Engine& engine, Meter& meter,
                                                           const std::string& address);

}  // namespace cardroom::server
