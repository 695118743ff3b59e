// prometheus-cpp's own Exposer can serve nothing besides metrics, and has a thread for each connection.
#include "server/metrics/exposer.h"

#include <prometheus/text_serializer.h>

#include "adapters/access/addresses.h"
#include "adapters/documents/printable.h"
#include "server/metrics/gauges.h"
#include "server/metrics/team_metrics.h"

namespace cardroom::server {
namespace {

// A scrape holds one family of metrics at a time, which for a large cluster is tens of MiB.
constexpr size_t kMaxScrapes = 8;
constexpr size_t kMaxConnections = 1000;

http::Reply Metrics(Engine& engine, Meter& meter, TeamCounters& teams, std::string_view query) {
  const bool current = query.empty() || query == "hami=current";
  const bool legacy = query.empty() || query == "hami=legacy";
  if (!current && !legacy && query != "hami=none") {
    return http::PlainReply(400, "the query must be hami=current, hami=legacy or hami=none");
  }
  const auto stream = [&engine, &meter, &teams, current, legacy](const http::Send& send_text) {
    const auto send = [&](prometheus::MetricFamily family) {
      std::vector<prometheus::MetricFamily> one;
      one.push_back(std::move(family));
      send_text(prometheus::TextSerializer().Serialize(one));
    };
    for (prometheus::MetricFamily& family : meter.Collect(*engine.view())) send(std::move(family));
    teams.Scrape(*engine.view(), engine.guarded().journal().reclaims(), send);
    ServerGauges(engine, send);
    if (!engine.CheckReady().ok()) return;
    const ViewPtr view = engine.view();
    if (current) HamiGauges(*view, HamiNames::kCurrent, send);
    if (legacy) HamiGauges(*view, HamiNames::kLegacy, send);
  };
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8", .stream = stream};
}

http::Reply Readiness(const Engine& engine) {
  const std::string cold = engine.health().cold;
  return cold.empty() ? http::PlainReply(200, "ok") : http::PlainReply(503, documents::Printable(cold, 1000));
}

}  // namespace

absl::StatusOr<std::unique_ptr<http::Server>> ServeMetrics(Engine& engine, Meter& meter,
                                                           const std::string& address) {
  if (const auto parts = access::SplitAddress(address); !parts || parts->host.empty()) {
    return absl::InvalidArgumentError("--metrics-listen: expected HOST:PORT, found " +
                                      documents::Quoted(address));
  }
  http::Routes routes;
  const auto metrics = [&engine, &meter,
                        teams = std::make_shared<TeamCounters>()](const http::Request& request) {
    return Metrics(engine, meter, *teams, request.query);
  };
  routes.Get("/metrics", metrics, kMaxScrapes);
  routes.Get("/healthz", [](const http::Request&) { return http::PlainReply(200, "ok"); });
  routes.Get("/readyz", [&](const http::Request&) { return Readiness(engine); });
  auto server = http::Server::Start(
      {.listen = address, .loopback_only = false, .max_body_bytes = 0, .max_connections = kMaxConnections},
      std::move(routes));
  if (!server.ok())
    return absl::UnavailableError("cannot serve metrics: " + std::string(server.status().message()));
  return server;
}

}  // namespace cardroom::server
