#include "clients/ctl/run.h"

#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <map>

#include "absl/strings/str_cat.h"
#include "clients/ctl/commands.h"
#include "clients/ctl/decision_text.h"
#include "clients/ctl/findings.h"
#include "clients/ctl/manifest_files.h"
#include "clients/ctl/yaml_output.h"
#include "server/embedded.h"
#include "server/snapshot/take_snapshot.h"

namespace cardroom::ctl {
namespace {

constexpr int64_t kMaxWarnings = 20;

ExitCode Fail(ExitCode code, const std::string& message) {
  ReportError(message);
  return code;
}

bool IsUnreachable(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) || absl::IsUnauthenticated(status) ||
         absl::IsPermissionDenied(status);
}

ExitCode FailCall(const absl::Status& status, const SourceFlags& source) {
  std::string message(status.message());
  if (message.empty()) message = absl::StatusCodeToString(status.code());
  if (IsUnreachable(status)) {
    return Fail(ExitCode::kUnreachable,
                source.server.empty() ? message : "cardroom-server at " + source.server + ": " + message);
  }
  return Fail(absl::IsInvalidArgument(status) ? ExitCode::kBadInput : ExitCode::kRefused, message);
}

// Calls `load` with the source's options, and shows its progress and its warnings.
template <typename Loader>
auto Load(const SourceFlags& source, Loader load, std::vector<std::string>& shown) {
  ProgressLine progress;
  int64_t warnings = 0;
  server::EmbeddedOptions options = source.embedded;
  options.on_progress = [&](const server::LoadProgress& read) {
    progress.Show("Reading: " + Counted(read.object_count, "object"), read.bytes_read, read.bytes_total);
  };
  options.on_warning = [&](const std::string& warning) {
    if (++warnings > kMaxWarnings && !source.all_warnings) return;
    progress.Clear();
    Warn(shown.emplace_back(warning));
  };
  auto loaded = load(options);
  progress.Clear();
  if (warnings > kMaxWarnings && !source.all_warnings) {
    Warn(shown.emplace_back(
        absl::StrCat("and ", warnings - kMaxWarnings, " more; --all-warnings shows them")));
  }
  return loaded;
}

absl::Status Dispatch(const Context& context) {
  const std::map<std::string_view, absl::Status (*)(const Context&)> commands = {
      {"plan", context.flags.plan.drained_nodes.empty() ? RunPlan : RunDrain},
      {"defrag", RunDefrag},
      {"usage", RunUsage},
      {"cards", RunCards},
      {"report", RunReport},
      {"explain", RunExplain},
      {"watch", RunWatch},
      {"plans", RunPlans},
      {"approve", RunApprove},
      {"reject", RunReject}};
  const auto command = commands.find(context.flags.command);
  return command == commands.end() ? absl::InternalError("unknown command") : command->second(context);
}

ExitCode Ask(const client::Client& client, server::Embedded* embedded, const Invocation& flags,
             const std::vector<v1::Manifest>& manifests, const std::vector<std::string>& warnings = {}) {
  const absl::StatusOr<v1::GetStatusResponse> server = client.GetStatus();
  if (!server.ok()) return FailCall(server.status(), flags.source);
  Terminal terminal = Terminal::Detect(std::cout, STDOUT_FILENO);
  const absl::Status status =
      Dispatch({flags, client, ToTime(server->time()), terminal, std::cout, embedded, manifests, warnings});
  terminal.Flush();
  return status.ok() ? ExitCode::kOk : FailCall(status, flags.source);
}

ExitCode AskServer(const Invocation& flags, const std::vector<v1::Manifest>& manifests) {
  const SourceFlags& source = flags.source;
  const auto client = client::Client::Connect(source.server, {.timeout = absl::Seconds(30)}, source.tls);
  return client.ok() ? Ask(*client, nullptr, flags, manifests) : FailCall(client.status(), source);
}

ExitCode FailLoad(const absl::Status& status, bool from_cluster) {
  const bool file = !from_cluster || absl::IsInvalidArgument(status) || absl::IsNotFound(status);
  return Fail(file ? ExitCode::kBadInput : ExitCode::kUnreachable, std::string(status.message()));
}

ExitCode Doctor(const Invocation& flags) {
  const auto findings = doctor::Examine(flags.doctor);
  if (!findings.ok()) return FailLoad(findings.status(), /*from_cluster=*/true);
  if (flags.json) {
    PrintFindingsJson(std::cout, *findings);
  } else {
    Terminal terminal = Terminal::Detect(std::cout, STDOUT_FILENO);
    PrintFindings(terminal, *findings, ListLimit(flags));
  }
  return HasProblem(*findings) ? ExitCode::kRefused : ExitCode::kOk;
}

ExitCode Snapshot(const Invocation& flags) {
  const auto take = [&](const server::EmbeddedOptions& source) {
    const auto on_progress = [&](int64_t objects, int64_t bytes_read, int64_t bytes_total) {
      source.on_progress({objects, bytes_read, bytes_total});
    };
    return snapshot::Take({.file = source.snapshot,
                           .kubeconfig = source.kubeconfig,
                           .context = source.context,
                           .config = source.config,
                           .now = source.now,
                           .anonymize = flags.anonymize,
                           .on_progress = on_progress,
                           .on_warning = source.on_warning});
  };
  std::vector<std::string> warnings;
  const auto items = Load(flags.source, take, warnings);
  if (!items.ok()) return FailLoad(items.status(), flags.source.embedded.snapshot.empty());
  snapshot::Write(*items, flags.yaml, std::cout);
  return ExitCode::kOk;
}

ExitCode Execute(const Invocation& flags) {
  const SourceFlags& source = flags.source;
  if (flags.command == "simulate") {
    const absl::Status status = RunSimulate(flags.simulate, flags.json, Warn);
    return status.ok() ? ExitCode::kOk : FailCall(status, source);
  }
  if (flags.command == "doctor") return Doctor(flags);
  if (flags.command == "snapshot") return Snapshot(flags);
  const auto manifests = ReadManifests(flags.plan.files, flags.plan.recursive);
  if (!manifests.ok()) return Fail(ExitCode::kBadInput, std::string(manifests.status().message()));
  if (!source.server.empty()) return AskServer(flags, *manifests);
  std::vector<std::string> warnings;
  const auto embedded = Load(source, server::Embedded::Start, warnings);
  if (!embedded.ok()) return FailLoad(embedded.status(), source.embedded.snapshot.empty());
  const client::Options patient{.timeout = absl::InfiniteDuration(),
                                .stream_timeout = absl::InfiniteDuration()};
  return Ask(client::Client((*embedded)->channel(), patient), embedded->get(), flags, *manifests, warnings);
}

// As when `head` has seen enough.
bool ReaderHasLeft() {
  pollfd output{STDOUT_FILENO, POLLOUT, 0};
  return poll(&output, 1, 0) == 1 && (output.revents & (POLLERR | POLLHUP)) != 0;
}

}  // namespace

ExitCode Run(int argc, const char* const* argv) {
  std::signal(SIGPIPE, SIG_IGN);
  const auto parsed = ParseCommandLine(argc, argv);
  const auto* flags = std::get_if<Invocation>(&parsed);
  std::optional<YamlOutput> yaml;
  // A snapshot is too large to be converted as one document.
  if (flags != nullptr && flags->yaml && flags->command != "snapshot") yaml.emplace(std::cout);
  const ExitCode code = flags == nullptr ? std::get<ExitCode>(parsed) : Execute(*flags);
  if (!std::cout.flush() && !ReaderHasLeft()) return Fail(ExitCode::kRefused, "cannot write the output");
  return code;
}

}  // namespace cardroom::ctl
