// prometheus-cpp's own Exposer runs the same HTTP server, but can serve nothing besides metrics.
#include "server/metrics/exposer.h"

#include <civetweb.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "adapters/access/addresses.h"
#include "adapters/documents/printable.h"
#include "server/metrics/gauges.h"

namespace cardroom::server {
namespace {

// The library would take a list of addresses, and letters after a port.
bool IsHostAndPort(const std::string& address) {
  return access::SplitAddress(address) && address.rfind(':') > 0 &&
         address.find_first_of(", +") == std::string::npos &&
         std::ranges::all_of(address.substr(address.rfind(':') + 1), absl::ascii_isdigit);
}

void Write(mg_connection* connection, const std::string& text) {
  mg_write(connection, text.data(), text.size());
}

void SendHeader(mg_connection* connection, int code, const std::string& lines) {
  Write(connection,
        absl::StrCat("HTTP/1.1 ", code, " ", mg_get_response_code_text(connection, code),
                     "\r\nConnection: close\r\nX-Content-Type-Options: nosniff\r\n", lines, "\r\n"));
}

int SendText(mg_connection* connection, int code, const std::string& line) {
  const std::string body = documents::Printable(line, 1000) + "\n";
  SendHeader(
      connection, code,
      absl::StrCat("Content-Type: text/plain; charset=utf-8\r\nContent-Length: ", body.size(), "\r\n"));
  Write(connection, body);
  return code;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Exposer>> Exposer::Start(Engine& engine, const Meter& meter,
                                                        const std::string& address) {
  if (!IsHostAndPort(address)) {
    return absl::InvalidArgumentError("--metrics-listen: expected HOST:PORT, found " +
                                      documents::Quoted(address));
  }
  [[maybe_unused]] static const unsigned features = mg_init_library(0);
  std::unique_ptr<Exposer> exposer(new Exposer(engine, meter));
  // So that "[::]" takes IPv4 too, as it does for gRPC.
  const std::string ports =
      address.starts_with("[::]:") ? "+" + address.substr(address.rfind(':') + 1) : address;
  // With several threads, a slow scrape delays no probe.
  std::array options = {"listening_ports",
                        ports.c_str(),
                        "num_threads",
                        "8",
                        "request_timeout_ms",
                        "10000",
                        static_cast<const char*>(nullptr)};
  mg_callbacks callbacks{};
  callbacks.begin_request = [](mg_connection* connection) {
    return static_cast<const Exposer*>(mg_get_request_info(connection)->user_data)->Answer(connection);
  };
  callbacks.log_message = [](const mg_connection* /*connection*/, const char* /*message*/) { return 1; };
  exposer->context_ = mg_start(&callbacks, exposer.get(), options.data());
  mg_server_port port{};
  if (exposer->context_ == nullptr || mg_get_server_ports(exposer->context_, 1, &port) < 1) {
    return absl::UnavailableError("cannot serve metrics on " + documents::Printable(address));
  }
  exposer->address_ = absl::StrCat(address.substr(0, address.rfind(':') + 1), port.port);
  return exposer;
}

Exposer::~Exposer() {
  if (context_ != nullptr) mg_stop(context_);
}

int Exposer::Answer(mg_connection* connection) const {
  const mg_request_info& request = *mg_get_request_info(connection);
  const std::string_view path = request.local_uri != nullptr ? request.local_uri : "";
  if (std::string_view(request.request_method) != "GET") return SendText(connection, 405, "use GET");
  if (path == "/metrics")
    return SendMetrics(connection, request.query_string != nullptr ? request.query_string : "");
  if (path == "/healthz") return SendText(connection, 200, "ok");
  if (path != "/readyz") return SendText(connection, 404, "there are /metrics, /healthz and /readyz");
  const std::string cold = engine_.health().cold;
  return cold.empty() ? SendText(connection, 200, "ok") : SendText(connection, 503, cold);
}

int Exposer::SendMetrics(mg_connection* connection, std::string_view query) const {
  const bool current = query.empty() || query == "hami=current";
  const bool legacy = query.empty() || query == "hami=legacy";
  if (!current && !legacy && query != "hami=none") {
    return SendText(connection, 400, "the query must be hami=current, hami=legacy or hami=none");
  }
  SendHeader(connection, 200,
             "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\nTransfer-Encoding: chunked\r\n");
  const auto send = [&](prometheus::MetricFamily family) {
    std::vector<prometheus::MetricFamily> one;
    one.push_back(std::move(family));
    const std::string text = prometheus::TextSerializer().Serialize(one);
    mg_send_chunk(connection, text.data(), static_cast<unsigned>(text.size()));
  };
  for (prometheus::MetricFamily& family : meter_.Collect()) send(std::move(family));
  ServerGauges(engine_, send);
  if (engine_.CheckReady().ok()) {
    const ViewPtr view = engine_.view();
    if (current) HamiGauges(*view, HamiNames::kCurrent, send);
    if (legacy) HamiGauges(*view, HamiNames::kLegacy, send);
  }
  mg_send_chunk(connection, "", 0);
  return 200;
}

}  // namespace cardroom::server
