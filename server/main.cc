#include <malloc.h>
#include <semaphore.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>

#include "server/config/config.h"
#include "server/journal/log.h"
#include "server/server.h"

namespace cardroom::server {
namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

int Fail(const absl::Status& status) {
  std::cerr << "cardroom-server: " << status.message() << '\n';
  return absl::IsInvalidArgument(status) || absl::IsNotFound(status) ? kBadInput : kFailed;
}

std::atomic<bool> serving = false;
std::atomic<bool> deposed = false;
sem_t stop_requests;

// While a snapshot loads there is nothing to finish.
void OnStopSignal(int /*number*/) {
  if (!serving) _exit(0);
  sem_post(&stop_requests);
}

// An arena of malloc keeps the memory of the largest search that it has served, and by default there are
// eight for each core. With fewer than four, Filter waits for a search.
void LimitArenas() {
  if (std::getenv("MALLOC_ARENA_MAX") == nullptr) mallopt(M_ARENA_MAX, 4);
}

int Serve(const Config& config, ServerOptions options) {
  LimitArenas();
  sem_init(&stop_requests, 0, 0);
  std::signal(SIGTERM, OnStopSignal);
  std::signal(SIGINT, OnStopSignal);
  std::signal(SIGPIPE, SIG_IGN);

  StartLog(config.log_level);
  options.on_warning = [](const std::string& warning) { Log(Severity::kWarning, warning); };
  options.on_deposed = [] {
    deposed = true;
    sem_post(&stop_requests);
  };
  absl::StatusOr<std::unique_ptr<Server>> server = Server::Start(config, std::move(options));
  if (!server.ok()) return Fail(server.status());
  serving = true;
  std::cout << "listening on " << (*server)->address() << std::endl;
  if (!config.metrics_listen.empty()) std::cout << "metrics on " << (*server)->metrics_address() << std::endl;

  while (sem_wait(&stop_requests) != 0) {
  }
  Log(Severity::kInfo, "stopping");
  server->reset();
  return deposed ? kFailed : 0;
}

void DeclareAccess(CLI::App& app, AccessOptions& access) {
  const auto add = [&](const char* name, std::string& path, const char* help) {
    return app.add_option(name, path, help)->type_name("FILE")->group("Access");
  };
  auto* certificate = add("--tls-cert", access.certificate, "Serve TLS with this certificate");
  auto* key = add("--tls-key", access.key, "Its private key")->needs(certificate);
  certificate->needs(key);
  add("--tls-client-ca", access.client_ca, "Admit only callers with a certificate from this CA")
      ->needs(certificate);
  app.add_flag("--allow-unauthenticated", access.allow_unauthenticated,
               "Listen beyond loopback without --tls-client-ca")
      ->group("Access");
}

void DeclareElection(CLI::App& app, ElectionOptions& election) {
  auto* elect = app.add_flag("--leader-elect", election.enabled, "Decide only while holding a Lease")
                    ->group("Failover");
  const auto add = [&](const char* name, std::string& value, const char* help) {
    app.add_option(name, value, help)->type_name("NAME")->needs(elect)->group("Failover");
  };
  add("--leader-elect-namespace", election.lease_namespace, "The Lease's namespace (default: the pod's own)");
  add("--leader-elect-name", election.lease_name, "The Lease's name (default: cardroom)");
}

int Main(int argc, char** argv) {
  ServerOptions options{.listen = "127.0.0.1:7600"};
  std::string config_path;
  bool check_config = false;
  AccessOptions access;
  ElectionOptions election;
  std::string metrics_listen;

  CLI::App app("Picks GPU cards and the cheapest preemption victims, over gRPC.", "cardroom-server");
  app.footer("With no source the server starts empty, and is fed through cardroom.v1.Cluster.");
  app.set_version_flag("--version", "cardroom-server " CARDROOM_VERSION);
  auto* snapshot =
      app.add_option("--snapshot", options.snapshot, "Start from kubectl's output; - is standard input")
          ->type_name("FILE");
  auto* kubeconfig =
      app.add_option("--kubeconfig", options.kubeconfig, "Watch this cluster and carry plans out")
          ->type_name("FILE")
          ->excludes(snapshot);
  app.add_option("--context", options.context, "The kubeconfig's context")
      ->type_name("NAME")
      ->needs(kubeconfig);
  app.add_flag("--in-cluster", options.in_cluster, "Watch the cluster that this pod runs in")
      ->excludes(snapshot, kubeconfig);
  app.add_option("--listen", options.listen, "Where to serve gRPC; with the port 0 the system picks one")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  app.add_option("--config", config_path, "A YAML config file")->type_name("FILE");
  app.add_flag("--check-config", check_config, "Check the config file and exit");
  app.add_flag("--dry-run", options.dry_run, "Report plans, and write nothing to the cluster");
  app.add_option("--metrics-listen", metrics_listen, "Where to serve /metrics, /healthz and /readyz")
      ->type_name("HOST:PORT");
  DeclareAccess(app, access);
  DeclareElection(app, election);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  if (options.listen.empty()) return Fail(absl::InvalidArgumentError("--listen must not be empty"));

  absl::StatusOr<Config> config = LoadConfig(config_path);
  if (!config.ok()) return Fail(config.status());
  election.lease_time = config->election.lease_time;
  config->election = election;
  config->access = access;
  config->metrics_listen = metrics_listen;
  if (!check_config) return Serve(*config, std::move(options));
  std::cout << "the config is valid\n";
  return 0;
}

}  // namespace
}  // namespace cardroom::server

int main(int argc, char** argv) { return cardroom::server::Main(argc, argv); }
