#include <malloc.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdlib>

#include "adapters/documents/printable.h"
#include "adapters/http/server.h"
#include "adapters/shim/routes.h"
#include "adapters/shim/server_link.h"
#include "core/base/status.h"

namespace cardroom::shim {
namespace {

constexpr int kCannotListen = 1;
constexpr int kBadInput = 2;
// The API server takes no object beyond 3 MiB, and a review holds at most two.
constexpr size_t kMaxReviewMib = 8;
// Enough for the largest body, unless it is nearly all punctuation.
constexpr size_t kInflightPerBodyByte = 6;

struct Flags {
  std::string server = "127.0.0.1:7600";
  client::Tls to_server;
  access::PemSet serving;
  std::optional<std::string> password_file;
  bool allow_unauthenticated = false;
  bool webhook = false;
  http::Options options{.listen = "127.0.0.1:7601"};
  size_t max_body_mib = options.max_body_bytes >> 20;
  size_t max_inflight_mib = 0;  // Not given.
  double call_seconds = 4;
  double bind_seconds = 25;
  double peer_seconds = std::chrono::duration<double>(options.peer_timeout).count();
};

void DeclareAccess(CLI::App& app, Flags& flags) {
  const auto add = [&](const char* name, std::string& path, const char* help) {
    return app.add_option(name, path, help)->type_name("FILE")->group("Access");
  };
  auto* certificate = add("--tls-cert", flags.serving.certificate, "Serve HTTPS with this certificate");
  certificate->needs(add("--tls-key", flags.serving.key, "Its private key")->needs(certificate));
  add("--tls-client-ca", flags.serving.ca, "Admit only callers with a certificate from this CA")
      ->needs(certificate);
  app.add_option("--password-file", flags.password_file,
                 "Admit only callers whose basic authentication has the password in this file")
      ->type_name("FILE")
      ->group("Access")
      ->excludes("--webhook");
  app.add_flag("--allow-unauthenticated", flags.allow_unauthenticated,
               "Listen beyond loopback without --tls-client-ca or --password-file")
      ->group("Access");
  auto* ca = add("--server-ca", flags.to_server.ca, "Call the server over TLS, and trust this CA");
  auto* own =
      add("--client-cert", flags.to_server.certificate, "Show the server this certificate")->needs(ca);
  own->needs(add("--client-key", flags.to_server.key, "Its private key")->needs(own));
  add("--server-name", flags.to_server.server_name, "The name in the server's certificate")
      ->type_name("NAME")
      ->needs(ca);
}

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
  app.add_option("--server", flags.server,
                 "cardroom-server's address; several with commas, or dns:///NAME:PORT")
      ->type_name("ADDR");
  app.add_flag("--webhook", flags.webhook, "Serve the admission webhook instead of a scheduler's calls");
  app.add_option("--listen", flags.options.listen, "Where to serve HTTP; port 0 picks one")
      ->type_name("ADDR");
  seconds("--call-timeout", flags.call_seconds, "For the server's answer; keep it below httpTimeout");
  seconds("--bind-timeout", flags.bind_seconds, "The same for bind, which may wait for a node's lock");
  seconds("--peer-timeout", flags.peer_seconds, "For a caller to send its request, or to take the reply");
  count("--max-body-mib", flags.max_body_mib, 2048, "The largest request");
  app.add_option("--max-inflight-mib", flags.max_inflight_mib, "The memory that calls may take together")
      ->type_name("N")
      ->default_str("768")
      ->check(CLI::Range(16, 1 << 20).description(""));
  count("--max-connections", flags.options.max_connections, 1'000'000, "The most connections open at once");
  DeclareAccess(app, flags);
  app.footer(
      "Routes: POST /extender/{filter,prioritize,preempt,bind,fit}; GET /healthz, /readyz\n"
      "        POST /volcano/{predicate,prioritize,preemptable,reclaimable,allocate,deallocate,close}\n"
      "        With --webhook only POST /admission; GET /healthz, /readyz\n"
      "Exit codes: 0 after SIGTERM or SIGINT, 1 if it cannot listen, 2 for a wrong flag or file.");
}

int Fail(int code, const absl::Status& status, std::string_view advice = "") {
  spdlog::error("{}{}", documents::Printable(std::string(status.message()), 1000), advice);
  return code;
}

access::TlsFiles::Listener LogReloads(std::string_view side) {
  return [side](const absl::Status& status) {
    spdlog::log(status.ok() ? spdlog::level::info : spdlog::level::warn, "{}: {}", side,
                documents::Printable(access::DescribeReload(status), 1000));
  };
}

void LogPasswordReload(const absl::Status& status) {
  if (status.ok()) return spdlog::info("reloaded the password");
  spdlog::warn("keeping the old password: {}", documents::Printable(std::string(status.message()), 1000));
}

absl::StatusOr<http::Options> HttpOptionsOf(const Flags& flags) {
  http::Options options = flags.options;
  options.max_body_bytes = (flags.webhook ? std::min(flags.max_body_mib, kMaxReviewMib) : flags.max_body_mib)
                           << 20;
  if (!flags.webhook) {
    options.large_body_advice =
        "; set nodeCacheCapable in the scheduler's configuration, or raise --max-body-mib";
  }
  options.max_inflight_bytes =
      flags.max_inflight_mib != 0
          ? flags.max_inflight_mib << 20
          : std::max(options.max_inflight_bytes, kInflightPerBodyByte * options.max_body_bytes);
  options.warn = [](const std::string& warning) { spdlog::warn("{}", warning); };
  options.peer_timeout = absl::ToChronoMilliseconds(absl::Seconds(flags.peer_seconds));
  if (flags.serving != access::PemSet{}) {
    if (flags.serving.certificate.empty()) return absl::InvalidArgumentError("--tls-cert must not be empty");
    CARDROOM_ASSIGN(files, access::TlsFiles::Open(flags.serving, LogReloads("HTTPS")));
    options.tls = std::move(files);
  }
  if (flags.password_file) {
    if (flags.password_file->empty()) return absl::InvalidArgumentError("--password-file must not be empty");
    CARDROOM_ASSIGN(password, access::Password::Open(*flags.password_file, LogPasswordReload));
    options.password = std::move(password);
  }
  // The webhook changes nothing, and the API server seldom has a certificate to show it.
  const bool guarded = flags.webhook ? options.tls != nullptr : !flags.serving.ca.empty() || options.password;
  options.loopback_only = !guarded && !flags.allow_unauthenticated;
  return options;
}

http::Routes RoutesOf(const Flags& flags, ServerLink& link) {
  http::Routes routes;
  AddHealthRoutes(routes, link);
  if (flags.webhook) {
    AddAdmissionRoute(routes, link);
  } else {
    AddExtenderRoutes(routes, link, absl::Seconds(flags.bind_seconds));
    AddVolcanoRoutes(routes, link);
  }
  return routes;
}

int Serve(const Flags& flags) {
  // Before any thread starts, so that all inherit the mask and only sigwait takes these.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  // Each arena of malloc keeps what its calls have freed, and by default there are eight for each core.
  if (std::getenv("MALLOC_ARENA_MAX") == nullptr) mallopt(M_ARENA_MAX, 4);
  std::signal(SIGPIPE, SIG_IGN);
  spdlog::set_default_logger(spdlog::stderr_color_mt("shim"));

  const absl::StatusOr<http::Options> options = HttpOptionsOf(flags);
  if (!options.ok()) return Fail(kBadInput, options.status());
  // The scheduler takes one pod at a time, so a call must fail quickly while the server is down.
  const client::Options calls{.timeout = absl::Seconds(flags.call_seconds),
                              .max_attempts = 2,
                              .backoff = absl::Milliseconds(50),
                              .on_reload = LogReloads("gRPC")};
  const absl::StatusOr<client::Client> client = client::Client::Connect(flags.server, calls, flags.to_server);
  if (!client.ok()) return Fail(kBadInput, client.status());
  ServerLink link(*client, flags.server,
                  flags.webhook ? ServerLink::Need::kAnswering : ServerLink::Need::kReady);

  const auto server = http::Server::Start(*options, RoutesOf(flags, link));
  if (absl::IsPermissionDenied(server.status())) {
    return Fail(kBadInput, server.status(),
                flags.webhook ? "; give --tls-cert and --tls-key, or --allow-unauthenticated"
                              : ", and whoever reaches it could evict pods; give --tls-cert, --tls-key and "
                                "--tls-client-ca, or --password-file, or --allow-unauthenticated");
  }
  if (!server.ok()) return Fail(kCannotListen, server.status());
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
    return app.exit(error) == 0 ? 0 : cardroom::shim::kBadInput;
  }
  return cardroom::shim::Serve(flags);
}
