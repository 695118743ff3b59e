// Speaks the client.authentication.k8s.io protocol with a credential plugin.
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <nlohmann/json.hpp>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "adapters/documents/printable.h"
#include "adapters/kubeapi/credentials.h"
#include "adapters/kubeapi/json.h"
#include "core/base/status.h"

namespace cardroom::kubeapi {
namespace {

constexpr size_t kMaxOutputBytes = 1 << 20;
constexpr absl::Duration kRefreshEarly = absl::Seconds(10);
constexpr std::chrono::milliseconds kPollInterval(20);

absl::Status Failure(const ExecPlugin& plugin, const std::string& what) {
  return absl::UnauthenticatedError(
      absl::StrCat("the credential plugin ", documents::Printable(plugin.command), " ", what));
}

std::string ExecInfo(const Config& config) {
  nlohmann::json spec = {{"interactive", false}};
  if (config.exec->provide_cluster_info) {
    nlohmann::json& cluster = spec["cluster"];
    cluster["server"] = config.server;
    if (!config.ca_pem.empty()) cluster["certificate-authority-data"] = absl::Base64Escape(config.ca_pem);
    if (!config.tls_server_name.empty()) cluster["tls-server-name"] = config.tls_server_name;
    if (!config.proxy_url.empty()) cluster["proxy-url"] = config.proxy_url;
    if (config.insecure_skip_tls_verify) cluster["insecure-skip-tls-verify"] = true;
    if (!config.exec->cluster_config_json.empty()) {
      cluster["config"] = nlohmann::json::parse(config.exec->cluster_config_json, nullptr, false);
    }
  }
  const nlohmann::json info = {
      {"apiVersion", config.exec->api_version}, {"kind", "ExecCredential"}, {"spec", spec}};
  return info.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<std::string> Environment(const Config& config) {
  std::map<std::string, std::string> values;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    values.insert(std::pair<std::string, std::string>(absl::StrSplit(*entry, absl::MaxSplits('=', 1))));
  }
  for (const auto& [name, value] : config.exec->env) values[name] = value;
  values["KUBERNETES_EXEC_INFO"] = ExecInfo(config);

  std::vector<std::string> entries;
  for (const auto& [name, value] : values) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

absl::StatusOr<pid_t> Spawn(const Config& config, int output) {
  const ExecPlugin& plugin = *config.exec;
  std::vector<std::string> arguments = plugin.args;
  arguments.insert(arguments.begin(), plugin.command);
  std::vector<std::string> environment = Environment(config);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  // A server blocks signals to take them on one thread; its children must not inherit that.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  pid_t pid = 0;
  const int error = posix_spawnp(&pid, plugin.command.c_str(), &files, &attributes,
                                 Pointers(arguments).data(), Pointers(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error == 0) return pid;
  return Failure(plugin, absl::StrCat("cannot be started: ", std::generic_category().message(error),
                                      plugin.install_hint.empty() ? "" : ". ", plugin.install_hint));
}

// Reads what is there, waiting a moment for it. False if nothing came. At the end of the output,
// `source` is switched off, and later calls only wait.
bool ReadSome(pollfd& source, int milliseconds, std::string& output) {
  if (poll(&source, 1, milliseconds) <= 0) return false;
  char buffer[4096];
  const ssize_t size = read(source.fd, buffer, sizeof buffer);
  if (size == 0) source.fd = -1;
  if (size > 0) output.append(buffer, size);
  return size > 0;
}

// Waits for the exit rather than the end of the output, which a browser that the plugin opened may
// keep open.
absl::StatusOr<std::string> Collect(const ExecPlugin& plugin, pid_t pid, int pipe, Clock::time_point deadline,
                                    const std::stop_token& stop) {
  absl::Cleanup abandon = [pid] {
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
  };
  std::string output;
  pollfd source{.fd = pipe, .events = POLLIN};
  int exit_status = 0;
  while (waitpid(pid, &exit_status, WNOHANG) == 0) {
    if (stop.stop_requested()) return Stopped();
    if (Clock::now() >= deadline) return Failure(plugin, "did not finish in time");
    if (output.size() > kMaxOutputBytes) return Failure(plugin, "printed more than 1 MiB");
    ReadSome(source, PollMilliseconds(deadline, kPollInterval), output);
  }
  std::move(abandon).Cancel();
  if (WIFSIGNALED(exit_status))
    return Failure(plugin, absl::StrCat("died of signal ", WTERMSIG(exit_status)));
  if (WEXITSTATUS(exit_status) != 0)
    return Failure(plugin, absl::StrCat("exited with ", WEXITSTATUS(exit_status)));
  while (output.size() <= kMaxOutputBytes && ReadSome(source, 0, output)) {
  }
  return output;
}

// Errors never quote the output, which may hold a secret.
absl::StatusOr<Credentials> ParseCredential(const ExecPlugin& plugin, const std::string& output) {
  simdjson::dom::parser parser;
  const MaybeElement reply = parser.parse(output);
  if (Text(reply["kind"]) != "ExecCredential")
    return Failure(plugin, "did not print an ExecCredential in JSON");
  if (Text(reply["apiVersion"]) != plugin.api_version) {
    return Failure(plugin, absl::StrCat("did not answer in the configured apiVersion ", plugin.api_version));
  }
  const MaybeElement status = reply["status"];
  Credentials credentials{.token = Text(status["token"]),
                          .certificate_pem = Text(status["clientCertificateData"]),
                          .key_pem = Text(status["clientKeyData"])};
  if (credentials.certificate_pem.empty() != credentials.key_pem.empty()) {
    return Failure(plugin, "gave only one of status.clientCertificateData and status.clientKeyData");
  }
  if (credentials.token.empty() && credentials.certificate_pem.empty()) {
    return Failure(plugin, "gave neither status.token nor status.clientCertificateData");
  }
  if (const std::string expiry = Text(status["expirationTimestamp"]); !expiry.empty()) {
    absl::Time expires_at;
    if (!absl::ParseTime(absl::RFC3339_full, expiry, &expires_at, nullptr)) {
      return Failure(plugin, "gave a status.expirationTimestamp that is no RFC 3339 time");
    }
    const absl::Duration life = expires_at - absl::Now();
    credentials.refresh_at = expires_at - std::clamp(life / 2, absl::ZeroDuration(), kRefreshEarly);
  }
  return credentials;
}

}  // namespace

absl::StatusOr<Credentials> RunExecPlugin(const Config& config, Clock::time_point deadline,
                                          const std::stop_token& stop) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) {
    return Failure(*config.exec, "cannot be given a pipe: " + std::generic_category().message(errno));
  }
  const absl::Cleanup close_pipe = [&] { close(ends[0]); };
  const absl::StatusOr<pid_t> pid = Spawn(config, ends[1]);
  close(ends[1]);
  if (!pid.ok()) return pid.status();
  CARDROOM_ASSIGN(output, Collect(*config.exec, *pid, ends[0], deadline, stop));
  return ParseCredential(*config.exec, output);
}

}  // namespace cardroom::kubeapi
