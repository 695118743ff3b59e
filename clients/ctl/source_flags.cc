#include "clients/ctl/source_flags.h"

#include <CLI/CLI.hpp>
#include <cstdlib>

namespace cardroom::ctl {
namespace {

void FillFromEnvironment(const char* variable, std::string& value) {
  const char* text = std::getenv(variable);
  if (value.empty() && text != nullptr) value = text;
}

void FillServerFlags(SourceFlags& source) {
  FillFromEnvironment("CARDROOMCTL_SERVER", source.server);
  FillFromEnvironment("CARDROOMCTL_SERVER_CA", source.tls.ca);
  FillFromEnvironment("CARDROOMCTL_CLIENT_CERT", source.tls.certificate);
  FillFromEnvironment("CARDROOMCTL_CLIENT_KEY", source.tls.key);
  FillFromEnvironment("CARDROOMCTL_SERVER_NAME", source.tls.server_name);
}

absl::Time ParseNow(const std::string& text) {
  absl::Time time;
  if (!absl::ParseTime(absl::RFC3339_full, text, &time, nullptr) || time < absl::UnixEpoch() ||
      time >= absl::FromCivil(absl::CivilYear(10000), absl::UTCTimeZone())) {
    throw CLI::ValidationError("--now", "expected a time such as 2026-03-02T09:00:00Z, found " + text);
  }
  return time;
}

bool NamesEmbeddedSource(const SourceFlags& source) {
  return !(source.embedded.snapshot + source.embedded.kubeconfig + source.embedded.context).empty();
}

}  // namespace

void DeclareEmbeddedSource(CLI::App& app, SourceFlags& source) {
  const auto add = [&](const char* name, const char* type, std::string& value, const char* help) {
    app.add_option(name, value, help)->type_name(type)->group("Source");
  };
  add("--kubeconfig", "FILE", source.embedded.kubeconfig, "Read this cluster once (default: as for kubectl)");
  add("--context", "NAME", source.embedded.context, "The kubeconfig's context (default: its current one)");
  add("--snapshot", "FILE", source.embedded.snapshot, "Read a saved cluster instead; - is standard input");
  add("--config", "FILE", source.embedded.config, "Decide as a server with this config would");
  const auto set_now = [&source](const std::string& text) { source.embedded.now = ParseNow(text); };
  app.add_option_function<std::string>("--now", set_now,
                                       "Decide as of this time, such as 2026-03-02T09:00:00Z")
      ->type_name("TIME")
      ->group("Source");
  app.add_flag("--all-warnings", source.all_warnings, "Do not stop after the first 20")->group("Source");
}

void DeclareServerSource(CLI::App& app, SourceFlags& source, const std::string& help) {
  const auto add = [&](const char* name, const char* type, std::string& value, const std::string& text) {
    app.add_option(name, value, text)->type_name(type)->group("Server");
  };
  add("--server", "ADDR", source.server, help);
  add("--server-ca", "FILE", source.tls.ca, "Call the server over TLS, and trust this CA");
  add("--client-cert", "FILE", source.tls.certificate, "Show the server this certificate");
  add("--client-key", "FILE", source.tls.key, "Its private key");
  add("--server-name", "NAME", source.tls.server_name, "The name in the server's certificate");
}

void CompleteAnySource(SourceFlags& source) {
  if (!NamesEmbeddedSource(source)) FillFromEnvironment("CARDROOMCTL_SERVER", source.server);
  if (NamesEmbeddedSource(source) || source.server.empty()) return CompleteEmbeddedSource(source);
  FillServerFlags(source);
  if (source.embedded.now || !source.embedded.config.empty())
    throw CLI::ValidationError("--config and --now do not go with --server, which has its own");
}

void CompleteEmbeddedSource(const SourceFlags& source) {
  const server::EmbeddedOptions& embedded = source.embedded;
  if (!(source.tls.ca + source.tls.certificate + source.tls.key + source.tls.server_name).empty())
    throw CLI::ValidationError("--server-ca, --client-cert, --client-key and --server-name need --server");
  if (!source.server.empty() || (!embedded.snapshot.empty() && !embedded.kubeconfig.empty()))
    throw CLI::ValidationError("give at most one of --snapshot FILE, --kubeconfig FILE and --server ADDR");
  if (!embedded.snapshot.empty() && !embedded.context.empty())
    throw CLI::ValidationError("--context is for a kubeconfig, and does not go with --snapshot");
}

void CompleteServerSource(SourceFlags& source) {
  FillServerFlags(source);
  if (source.server.empty()) source.server = kDefaultServer;
}

}  // namespace cardroom::ctl
