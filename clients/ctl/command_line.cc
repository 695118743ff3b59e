#include "clients/ctl/command_line.h"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>

#include "absl/strings/str_split.h"
#include "adapters/documents/printable.h"
#include "adapters/documents/snapshot.h"
#include "clients/ctl/completion.h"

namespace cardroom::ctl {
namespace {

constexpr const char* kDefaultServer = "127.0.0.1:7600";

constexpr const char* kExitCodes = R"(
Exit codes:
  0  done, whatever the outcomes are
  1  no such pod, node or plan, the request was refused, or doctor found a problem
  2  a wrong flag, or a file that cannot be used
  3  the server or the cluster cannot be reached, is not ready, or denies access

Colour appears only on a terminal; NO_COLOR turns it off. `cardroomctl COMMAND --help` says more.)";

constexpr const char* kPlanHelp = R"(Outcomes:
  PLACE          it fits now
  WAIT           it fits once terminating pods are gone
  PREEMPT        it fits once the victims are gone too
  UNSCHEDULABLE  nothing that is allowed makes it fit
  INVALID        its request is malformed

Pods go by priority, then age, then name. Each sees the room held for those before it.

Examples:
  kubectl get nodes,pods,pdb,ns,pvc,pv,sc -A -o json | cardroomctl plan --snapshot -
  cardroomctl plan --kubeconfig ~/.kube/config -n research
  cardroomctl plan --snapshot cluster.yaml -o json | jq -r '.decisions[].victims[]')";

constexpr const char* kCardsHelp =
    R"(At most 20 nodes are drawn without --all. A larger cluster gets its summary until you filter.

Examples:
  cardroomctl cards --snapshot cluster.yaml
  cardroomctl cards --snapshot cluster.yaml --only over-committed
  cardroomctl cards --server 127.0.0.1:7600 --model a100 -l zone=b --only idle,held)";

constexpr const char* kExplainHelp =
    R"(The pod is judged as if it were first in line, so `plan` may give it other room.

Examples:
  cardroomctl explain research/deadline-0 --snapshot cluster.yaml
  cardroomctl explain -n research deadline-0 --kubeconfig ~/.kube/config)";

constexpr const char* kWatchHelp = R"(With -o json, each event is one line.

Examples:
  cardroomctl watch -n research
  cardroomctl watch --recent 1000 --no-follow -o json | jq 'select(.kind == "EVICTED")')";

constexpr const char* kPlansHelp =
    R"(A plan waits here if a PreemptionPolicy has the mode OnApproval, or if the server runs dry.
An approval covers exactly the victims shown, and is refused if they have changed.
The listed plans do not get in each other's way, so any of them can be approved.

Examples:
  cardroomctl plans
  cardroomctl approve PLAN
  cardroomctl approve --all
  cardroomctl reject PLAN --reason "the sweep ends at noon")";

constexpr const char* kDoctorHelp =
    R"(It checks rights, competing allocators and webhooks, pods that cannot be served, over-committed
cards, and what the pending pods would evict. It changes nothing, and exits with 1 for a problem.

Examples:
  cardroomctl doctor --kubeconfig ~/.kube/config
  cardroomctl doctor --kubeconfig ~/.kube/config --service-account cardroom/cardroom-server)";

constexpr const char* kCompletionHelp = R"(Examples:
  source <(cardroomctl completion bash)
  cardroomctl completion fish > ~/.config/fish/completions/cardroomctl.fish)";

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

doctor::NamespacedName ParseAccount(const std::string& text) {
  const std::vector<std::string> parts = absl::StrSplit(text, '/');
  if (parts.size() != 2 || parts[0].empty() || parts[1].empty()) {
    throw CLI::ValidationError("--service-account", "expected NAMESPACE/NAME, found " + text);
  }
  return {parts[0], parts[1]};
}

absl::Time ParseNow(const std::string& text) {
  absl::Time time;
  if (!absl::ParseTime(absl::RFC3339_full, text, &time, nullptr) || time < absl::UnixEpoch() ||
      time >= absl::FromCivil(absl::CivilYear(10000), absl::UTCTimeZone())) {
    throw CLI::ValidationError("--now", "expected a time such as 2026-03-02T09:00:00Z, found " + text);
  }
  return time;
}

std::map<std::string, std::string> ParseLabels(const std::vector<std::string>& pairs) {
  std::map<std::string, std::string> labels;
  for (const std::string& pair : pairs) {
    std::vector<std::string> parts = absl::StrSplit(pair, '=');
    if (parts.size() == 3 && parts[1].empty()) parts.erase(parts.begin() + 1);  // KEY==VALUE.
    if (parts.size() != 2 || parts[0].empty() || pair.find('!') != std::string::npos)
      throw CLI::ValidationError("--selector", "expected KEY=VALUE, found " + pair);
    labels[parts[0]] = parts[1];
  }
  return labels;
}

// Declares the commands, each of which fills in one Invocation.
class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", "cardroomctl " CARDROOM_VERSION, "Print the version");
    app_.set_help_flag("-h,--help", "Print this help");
    app_.get_formatter()->column_width(28);
    app_.require_subcommand(0, 1);
    DeclarePlan();
    DeclareCards();
    DeclareExplain();
    DeclareWatch();
    DeclareApprovals();
    DeclareSimulateFlags(Add("simulate", "Compare placement or preemption policies on a workload", ""),
                         result_.simulate);
    DeclareDoctor();
    DeclareCompletion();
    app_.footer("Start with:\n  " + std::string(documents::kSnapshotCommand) +
                " > cluster.yaml\n  cardroomctl plan --snapshot cluster.yaml\n" + kExitCodes);
  }

  std::variant<Invocation, ExitCode> Parse(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return ExitCode::kOk;
    } catch (const CLI::ParseError& error) {
      const std::vector<CLI::App*> chosen = app_.get_subcommands();
      std::cerr << "error: " << documents::Printable(error.what()) << "\nSee `cardroomctl "
                << (chosen.empty() ? "" : chosen[0]->get_name() + " ") << "--help`.\n";
      return ExitCode::kBadInput;
    }
    if (!shell_.empty()) {
      std::cout << CompletionScript(shell_, app_);
      return ExitCode::kOk;
    }
    if (!app_.get_subcommands().empty()) return result_;
    std::cerr << app_.help();
    return ExitCode::kBadInput;
  }

 private:
  CLI::App& Add(const char* name, const char* summary, const char* footer) {
    CLI::App& app = *app_.add_subcommand(name, summary)->group("Commands")->footer(footer);
    app.parse_complete_callback([this, name] { result_.command = name; });
    const auto choose = [this](const std::string& format) { result_.json = format == "json"; };
    app.add_option_function<std::string>("-o,--output", choose, "table (the default) or json")
        ->type_name("FORMAT")
        ->check(OneOf({"table", "json"}));
    return app;
  }

  // For the commands that also work without a server.
  void AddSources(CLI::App& app) {
    SourceFlags& source = result_.source;
    const auto add = [&](const char* name, const char* type, std::string& value, const char* help) {
      return app.add_option(name, value, help)->type_name(type)->group("Source");
    };
    add("--snapshot", "FILE", source.embedded.snapshot,
        "What kubectl printed, as YAML or JSON; - is standard input");
    add("--kubeconfig", "FILE", source.embedded.kubeconfig, "Read a cluster once, changing nothing");
    add("--server", "ADDR", source.server, "Ask a running cardroom-server");
    add("--context", "NAME", source.embedded.context, "The kubeconfig's context (default: its current one)");
    add("--config", "FILE", source.embedded.config, "Decide as a server with this config would");
    const auto set_now = [&source](const std::string& text) { source.embedded.now = ParseNow(text); };
    app.add_option_function<std::string>("--now", set_now,
                                         "Decide as of this time, such as 2026-03-02T09:00:00Z")
        ->type_name("TIME")
        ->group("Source");
    app.add_flag("--all-warnings", source.all_warnings, "Do not stop after the first 20")->group("Source");
    AddTls(app);
    app.final_callback([&source] { CheckSource(source); });
  }

  void AddTls(CLI::App& app) {
    SourceFlags& source = result_.source;
    const auto add = [&](const char* name, const char* type, std::string& value, const char* help) {
      app.add_option(name, value, help)->type_name(type)->group("Access");
    };
    add("--server-ca", "FILE", source.tls.ca, "Call the server over TLS, and trust this CA");
    add("--client-cert", "FILE", source.tls.certificate, "Show the server this certificate");
    add("--client-key", "FILE", source.tls.key, "Its private key");
    add("--server-name", "NAME", source.tls.server_name, "The name in the server's certificate");
  }

  static void CheckSource(SourceFlags& source) {
    const server::EmbeddedOptions& embedded = source.embedded;
    if (embedded.snapshot.empty() && embedded.kubeconfig.empty()) {
      FillServerFlags(source);
    } else if (!(source.tls.ca + source.tls.certificate + source.tls.key + source.tls.server_name).empty()) {
      throw CLI::ValidationError("--server-ca, --client-cert, --client-key and --server-name need --server");
    }
    if (!embedded.snapshot.empty() + !source.server.empty() + !embedded.kubeconfig.empty() != 1) {
      throw CLI::ValidationError("give exactly one of --snapshot FILE, --kubeconfig FILE and --server ADDR");
    }
    if (!source.server.empty() && (embedded.now || !embedded.config.empty())) {
      throw CLI::ValidationError("--config and --now do not go with --server, which has its own");
    }
    if (!embedded.context.empty() && embedded.kubeconfig.empty()) {
      throw CLI::ValidationError("--context needs --kubeconfig");
    }
  }

  void AddServer(CLI::App& app) {
    SourceFlags& source = result_.source;
    app.add_option("--server", source.server,
                   std::string("cardroom-server's address (default: ") + kDefaultServer + ")")
        ->type_name("ADDR");
    AddTls(app);
    app.final_callback([&source] {
      FillServerFlags(source);
      if (source.server.empty()) source.server = kDefaultServer;
    });
  }

  void AddNamespace(CLI::App& app, const char* help) {
    app.add_option("-n,--namespace", result_.pod_namespace, help)->type_name("NAME");
  }

  void DeclarePlan() {
    CLI::App& app = Add("plan", "Show where each pending GPU pod would go, and who would leave", kPlanHelp);
    AddNamespace(app, "Show only this namespace's pods; all are still planned");
    app.add_flag("--all", result_.all, "Shorten no list");
    AddSources(app);
  }

  void DeclareCards() {
    CLI::App& app = Add("cards", "Draw each node's cards, with who holds what", kCardsHelp);
    CardFlags& cards = result_.cards;
    app.add_option("NODE", cards.nodes, "Only these nodes")->type_name("");
    const auto set_labels = [&cards](const std::vector<std::string>& pairs) {
      cards.labels = ParseLabels(pairs);
    };
    app.add_option_function<std::vector<std::string>>("-l,--selector", set_labels,
                                                      "Only nodes with these labels, as in pool=a100,zone=b")
        ->type_name("LABELS")
        ->allow_extra_args(false)
        ->delimiter(',');
    app.add_option("--model", cards.model, "Only nodes with a card whose model contains this")
        ->type_name("TEXT");
    AddNamespace(app, "Only nodes where this namespace has a GPU");
    app.add_option("--only", cards.states,
                   "Only nodes with a card in one of these states:\n"
                   "idle, used, terminating, held, over-committed, unusable")
        ->type_name("STATES")
        ->allow_extra_args(false)
        ->delimiter(',')
        ->check(OneOf({"idle", "used", "terminating", "held", "over-committed", "unusable"}));
    app.add_flag("--summary", cards.summary, "Only the totals");
    app.add_flag("--all", result_.all, "Draw every node that passes the filters");
    AddSources(app);
  }

  void DeclareExplain() {
    CLI::App& app =
        Add("explain", "Say why a pod is pending, and why its plan is the cheapest", kExplainHelp);
    app.add_option("POD", result_.target, "NAMESPACE/NAME, or NAME")->type_name("")->required();
    AddNamespace(app, "The namespace of NAME (default: default)");
    app.add_flag("--all", result_.all, "Shorten no list");
    AddSources(app);
  }

  void DeclareWatch() {
    CLI::App& app = Add("watch", "Follow what a server decides and does", kWatchHelp);
    AddNamespace(app, "Only events about this namespace's pods, victims included");
    app.add_option("--recent", result_.recent, "Start with up to this many past events (default: 20)")
        ->type_name("N")
        ->check(CLI::Range(0, 1000).description(""));
    app.add_flag("--no-follow", result_.no_follow, "Stop after those");
    AddServer(app);
  }

  void DeclareApprovals() {
    AddServer(Add("plans", "List the plans that await approval", kPlansHelp));
    CLI::App& approve = Add("approve", "Carry a plan out: its victims are evicted", kPlansHelp);
    CLI::App& reject = Add("reject", "Refuse a plan: its pods stay pending", kPlansHelp);
    reject.add_option("--reason", result_.reason, "Shown to the pod's owner")->type_name("TEXT");
    const auto add_plan = [&](CLI::App& app) {
      return app.add_option("PLAN", result_.target, "Its id, from `cardroomctl plans`")->type_name("");
    };
    add_plan(reject)->required();
    CLI::Option* plan = add_plan(approve);
    approve.add_flag("--all", result_.all, "Every plan that awaits approval now")->excludes(plan);
    approve.parse_complete_callback([this] {
      result_.command = "approve";
      if (!result_.all && result_.target.empty()) throw CLI::RequiredError("PLAN or --all");
    });
    AddServer(approve);
    AddServer(reject);
  }

  void DeclareDoctor() {
    CLI::App& app = Add("doctor", "Check whether a cluster is fit for Cardroom", kDoctorHelp);
    doctor::Options& options = result_.doctor;
    app.add_option("--kubeconfig", options.kubeconfig, "The cluster")->type_name("FILE")->required();
    app.add_option("--context", options.context, "The kubeconfig's context")->type_name("NAME");
    app.add_option("--config", options.config, "The server's config")->type_name("FILE");
    const auto set_account = [&options](const std::string& text) {
      options.service_account = ParseAccount(text);
    };
    app.add_option_function<std::string>("--service-account", set_account,
                                         "Check the rights of NAMESPACE/NAME, not yours")
        ->type_name("NAME");
    app.add_option("--lease", options.lease, "The server's Lease (default: cardroom)")->type_name("NAME");
    app.add_flag("--all", result_.all, "Shorten no list");
  }

  void DeclareCompletion() {
    CLI::App& app = *app_.add_subcommand("completion", "Print a shell's completion script");
    app.group("Commands")->footer(kCompletionHelp);
    app.add_option("SHELL", shell_, "bash, zsh or fish")
        ->type_name("")
        ->required()
        ->check(OneOf({"bash", "zsh", "fish"}));
  }

  std::string shell_;
  CLI::App app_{"Shows which GPU cards pods get, and exactly who must leave to make room.", "cardroomctl"};
  Invocation result_;
};

}  // namespace

std::variant<Invocation, ExitCode> ParseCommandLine(int argc, const char* const* argv) {
  return Parser().Parse(argc, argv);
}

}  // namespace cardroom::ctl
