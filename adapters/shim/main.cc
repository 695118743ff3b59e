#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "adapters/shim/backend.h"
#include "adapters/shim/extender.h"
#include "adapters/shim/http_server.h"
#include "adapters/shim/volcano.h"

namespace cardroom::shim {
namespace {

struct Flags {
  std::string server = "127.0.0.1:7600";
  HttpOptions http;
  size_t max_body_mib = http.max_body_bytes >> 20;
  double call_seconds = 4;
  double bind_seconds = 25;
  double peer_seconds = std::chrono::duration<double>(http.peer_timeout).count();
};

void Declare(CLI::App& app, Flags& flags) {
  const auto seconds = [&](const char* name, double& value, const char* help) {
    app.add_option(name, value, help)->type_name("SECONDS")->check(CLI::Range(0.01, 3600.0).description(""));
  };
  const auto count = [&](const char* name, size_t& value, int most, const char* help) {
    app.add_option(name, value, help)->type_name("N")->check(CLI::Range(1, most).description(""));
  };
  app.option_defaults()->always_capture_default();
  app.get_formatter()->column_width(36);
  app.set_version_flag("--version", "cardroom-shim " CARDROOM_VERSION);
  app.add_option("--server", flags.server, "cardroom-server's gRPC address")->type_name("ADDR");
  app.add_option("--listen", flags.http.listen, "Where to serve HTTP; port 0 picks one")->type_name("ADDR");
  seconds("--call-timeout", flags.call_seconds, "For the server's answer; keep it below httpTimeout");
  seconds("--bind-timeout", flags.bind_seconds, "The same for bind, which may wait for a node's lock");
  seconds("--peer-timeout", flags.peer_seconds, "For a caller to send its request, or to take the reply");
  count("--max-body-mib", flags.max_body_mib, 2048, "The largest request");
  count("--max-connections", flags.http.max_connections, 10000, "The most connections open at once");
  app.footer(
      "Routes: POST /extender/{filter,prioritize,preempt,bind,fit}; GET /healthz, /readyz\n"
      "        POST /volcano/{predicate,prioritize,preemptable,reclaimable,allocate,deallocate,close}\n"
      "Exit codes: 0 after SIGTERM or SIGINT, 1 if it cannot listen, 2 for a wrong flag.");
}

int Serve(Flags flags) {
  // Before any thread starts, so that all inherit the mask and only sigwait takes these.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  spdlog::set_default_logger(spdlog::stderr_color_mt("shim"));

  // The scheduler takes one pod at a time, so a call must fail quickly while the server is down.
  const client::Options calls{
      .timeout = absl::Seconds(flags.call_seconds), .max_attempts = 2, .backoff = absl::Milliseconds(50)};
  Backend backend(client::Client::Connect(flags.server, calls), flags.server);
  Routes routes;
  AddHealthRoutes(routes, backend);
  AddExtenderRoutes(routes, backend, absl::Seconds(flags.bind_seconds));
  AddVolcanoRoutes(routes, backend);

  flags.http.max_body_bytes = flags.max_body_mib << 20;
  flags.http.peer_timeout = absl::ToChronoMilliseconds(absl::Seconds(flags.peer_seconds));
  const auto server = HttpServer::Start(flags.http, std::move(routes));
  if (!server.ok()) {
    spdlog::error("{}", std::string(server.status().message()));
    return 1;
  }
  spdlog::info("listening on {}", (*server)->address());
  int received = 0;
  sigwait(&stop_signals, &received);
  spdlog::info("stopping");
  return 0;
}

}  // namespace
}  // namespace cardroom::shim

int main(int argc, char** argv) {
  CLI::App app("Translates a scheduler's extender calls to cardroom-server's gRPC API.", "cardroom-shim");
  cardroom::shim::Flags flags;
  cardroom::shim::Declare(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return cardroom::shim::Serve(flags);
}
