// Serves the metrics and the probes over plain HTTP.
//
//   GET /metrics   Prometheus text. ?hami=current, legacy or none leaves out some of HAMi's names.
//   GET /healthz   200 while the process answers.
//   GET /readyz    200 while its picture is current, on a standby too; else 503 and why.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/metrics/meter.h"

struct mg_connection;
struct mg_context;

namespace cardroom::server {

class Exposer {
 public:
  // `address` is "host:port"; the port 0 lets the system pick. `engine` and `meter` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Exposer>> Start(Engine& engine, const Meter& meter,
                                                        const std::string& address);

  Exposer(const Exposer&) = delete;
  ~Exposer();

  const std::string& address() const { return address_; }  // With the port that was picked.

 private:
  Exposer(Engine& engine, const Meter& meter) : engine_(engine), meter_(meter) {}

  int Answer(mg_connection* connection) const;  // Returns the HTTP status.
  int SendMetrics(mg_connection* connection, std::string_view query) const;

  Engine& engine_;
  const Meter& meter_;
  mg_context* context_ = nullptr;
  std::string address_;
};

}  // namespace cardroom::server
