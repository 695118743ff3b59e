#include "clients/ctl/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstring>
#include <iostream>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "adapters/documents/printable.h"
#include "adapters/kube/selector_text.h"
#include "clients/ctl/completion.h"
#include "clients/ctl/help_texts.h"

namespace cardroom::ctl {
namespace {

doctor::NamespacedName ParseAccount(const std::string& text) {
  const std::vector<std::string> parts = absl::StrSplit(text, '/');
  if (parts.size() != 2 || parts[0].empty() || parts[1].empty()) {
    throw CLI::ValidationError("--service-account", "expected NAMESPACE/NAME, found " + text);
  }
  return {parts[0], parts[1]};
}

// kubectl takes flags before the command too, as in `kubectl cardroom -n research plan`.
std::vector<const char*> WithCommandFirst(std::vector<const char*> words, const CLI::App& app) {
  if (words.size() < 2 || words[1][0] != '-') return words;
  for (auto word = words.begin() + 2; word != words.end(); ++word) {
    const auto named =
        app.get_subcommands([&](const CLI::App* command) { return command->get_name() == *word; });
    if (named.empty()) continue;
    const auto takes_value = [&](const CLI::App* command) {
      const CLI::Option* flag = command->get_option_no_throw(*(word - 1));
      return flag != nullptr && flag->nonpositional() && flag->get_items_expected_min() > 0;
    };
    if (!app.get_subcommands(takes_value).empty()) continue;
    std::rotate(words.begin() + 1, word, word + 1);
    break;
  }
  return words;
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
    DeclareExplain();
    DeclareUsage();
    DeclareCards();
    DeclareDefrag();
    DeclareReport();
    DeclareSnapshot();
    DeclareWatch();
    DeclareApprovals();
    DeclareSimulateFlags(Add("simulate", "Compare placement or preemption policies on a workload", ""),
                         result_.simulate);
    DeclareDoctor();
    DeclareCompletion();
    app_.footer(std::string(kFirstSteps) + kExitCodes);
  }

  std::variant<Invocation, ExitCode> Parse(int argc, const char* const* argv) {
    try {
      app_.parse(argc, WithCommandFirst({argv, argv + argc}, app_).data());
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
    if (all_namespaces_) result_.pod_namespace.clear();
    if (!app_.get_subcommands().empty()) return result_;
    std::cerr << app_.help();
    return ExitCode::kBadInput;
  }

 private:
  CLI::App& AddCommand(const char* name, const char* summary, const char* footer) {
    CLI::App& app = *app_.add_subcommand(name, summary)->group("Commands")->footer(footer);
    app.parse_complete_callback([this, name] { result_.command = name; });
    return app;
  }

  void AddFormats(CLI::App& app, const char* help, const std::vector<std::string>& formats) {
    const auto choose = [this](const std::string& format) {
      result_.yaml = format == "yaml";
      result_.json = format == "json" || result_.yaml;
      result_.wide = format == "wide";
    };
    app.add_option_function<std::string>("-o,--output", choose, help)
        ->type_name("FORMAT")
        ->check(OneOf(formats));
  }

  // A command that prints tables.
  CLI::App& Add(const char* name, const char* summary, const char* footer) {
    CLI::App& app = AddCommand(name, summary, footer);
    AddFormats(app, "table (the default), wide, json or yaml", {"table", "wide", "json", "yaml"});
    return app;
  }

  void AddEmbedded(CLI::App& app) {
    DeclareEmbeddedSource(app, result_.source);
    app.final_callback([this] { CompleteEmbeddedSource(result_.source); });
  }

  void AddSources(CLI::App& app) {
    DeclareEmbeddedSource(app, result_.source);
    DeclareServerSource(app, result_.source, "Ask a running cardroom-server instead");
    app.final_callback([this] { CompleteAnySource(result_.source); });
  }

  void AddServer(CLI::App& app) {
    DeclareServerSource(app, result_.source,
                        std::string("cardroom-server's address (default: ") + kDefaultServer + ")");
    app.final_callback([this] { CompleteServerSource(result_.source); });
  }

  void AddNamespace(CLI::App& app, const char* help) {
    app.add_option("-n,--namespace", result_.pod_namespace, help)->type_name("NAME");
  }

  // For a command that is about every namespace unless one is named.
  void AddNamespaceFilter(CLI::App& app, const char* help) {
    AddNamespace(app, help);
    app.add_flag("-A,--all-namespaces", all_namespaces_, "Every namespace, which is the default");
  }

  static CLI::Option* AddSelector(CLI::App& app, const char* names, std::string& selector, const char* help) {
    const auto set = [&selector, names](const std::vector<std::string>& texts) {
      selector = absl::StrJoin(texts, ",");
      if (const absl::Status status = kube::ParseSelector(selector).status(); !status.ok())
        throw CLI::ValidationError(std::strstr(names, "--"), std::string(status.message()));
    };
    return app.add_option_function<std::vector<std::string>>(names, set, help)
        ->type_name("LABELS")
        ->allow_extra_args(false);
  }

  void DeclarePlan() {
    CLI::App& app =
        Add("plan", "Show what would happen to the pending pods, to a manifest, or in a drain", kPlanHelp);
    PlanFlags& plan = result_.plan;
    CLI::Option* files = app.add_option("-f,--filename", plan.files,
                                        "What if I applied this file, folder or URL? - is standard input");
    files->type_name("FILE")->allow_extra_args(false)->delimiter(',');
    app.add_flag("-R,--recursive", plan.recursive, "With -f, read the folders within a folder too")
        ->needs(files);
    app.add_option("--drain", plan.drained_nodes, "What if I drained this node? May be repeated")
        ->type_name("NODE")
        ->delimiter(',')
        ->excludes(files);
    AddNamespaceFilter(app, "Show only this namespace's pods. With -f, the objects' default namespace");
    AddSelector(app, "-l,--selector", result_.pod_selector,
                "Show only pods with these labels. With --drain, evict only those");
    app.add_flag("--all", result_.all, "Shorten no list");
    AddSources(app);
    app.final_callback([this] { CompletePlan(); });
  }

  void CompletePlan() {
    SourceFlags& source = result_.source;
    if (std::ranges::count(result_.plan.files, "-") + int{source.embedded.snapshot == "-"} > 1)
      throw CLI::ValidationError("only one of the files can be standard input");
    source.embedded.plans_moves = !result_.plan.drained_nodes.empty() || !result_.plan.files.empty();
    if (result_.plan.drained_nodes.empty()) return CompleteAnySource(source);
    if (!source.server.empty()) {
      throw CLI::ValidationError(
          "--drain reads the cluster or a snapshot, because a server does not keep what running pods asked "
          "for; "
          "leave --server out");
    }
    CompleteEmbeddedSource(source);
  }

  void DeclareUsage() {
    CLI::App& app = Add("usage", "Show who uses and waits for the cards, and what is left", kUsageHelp);
    AddNamespaceFilter(app, "Count only this namespace's pods");
    AddSelector(app, "-l,--selector", result_.pod_selector,
                "Count only pods with these labels, as in team=vision");
    AddSelector(app, "--node-selector", result_.node_selector, "Count only nodes with these labels");
    app.add_flag("--all", result_.all, "Shorten no list");
    AddSources(app);
  }

  void DeclareDefrag() {
    CLI::App& app = Add("defrag", "Propose the cheapest moves that free whole cards, or make room for a pod",
                        kDefragHelp);
    CLI::Option* cards =
        app.add_option("--cards", result_.card_count, "Free this many whole cards on one node");
    cards->type_name("N")->check(CLI::Range(1, 1000).description(""));
    app.add_option("--for", result_.target, "Make room for this pending pod: NAMESPACE/NAME, or NAME")
        ->type_name("POD")
        ->excludes(cards);
    AddNamespace(app, "The namespace of NAME (default: the context's)");
    AddSelector(app, "-l,--selector", result_.node_selector, "With --cards, on a node with these labels")
        ->needs(cards);
    app.add_option("--model", result_.model, "With --cards, cards whose model contains this")
        ->type_name("TEXT")
        ->needs(cards);
    app.add_flag("--all", result_.all, "Shorten no list");
    AddEmbedded(app);
    app.parse_complete_callback([this] {
      result_.command = "defrag";
      result_.source.embedded.plans_moves = true;
      if (result_.card_count == 0 && result_.target.empty())
        throw CLI::RequiredError("--cards N or --for POD");
    });
  }

  void DeclareReport() {
    CLI::App& app =
        AddCommand("report", "Draw the cluster and its pending pods as one HTML page", kReportHelp);
    AddNamespaceFilter(app, "Only this namespace's pending pods, and nodes where it has a GPU");
    AddSelector(app, "-l,--selector", result_.node_selector, "Only nodes with these labels");
    AddSources(app);
  }

  void DeclareSnapshot() {
    CLI::App& app = AddCommand("snapshot", "Save all that a decision needs, to replay it or to report a bug",
                               kSnapshotHelp);
    AddFormats(app, "json (the default, and the quicker to load) or yaml", {"json", "yaml"});
    app.add_flag("--anonymize", result_.anonymize, "Replace the names, and keep the decisions");
    app.add_flag("-A,--all-namespaces", all_namespaces_, "Every namespace, which a snapshot always has");
    AddEmbedded(app);
  }

  void DeclareCards() {
    CLI::App& app = Add("cards", "Draw each node's cards, with who holds what", kCardsHelp);
    CardFlags& cards = result_.cards;
    app.add_option("NODE", cards.nodes, "Only these nodes")->type_name("");
    AddSelector(app, "-l,--selector", result_.node_selector,
                "Only nodes with these labels, as in pool=a100,zone!=b");
    app.add_option("--model", result_.model, "Only nodes with a card whose model contains this")
        ->type_name("TEXT");
    AddNamespaceFilter(app, "Only nodes where this namespace has a GPU");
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
    AddNamespace(app, "The namespace of NAME (default: the context's)");
    app.add_flag("--all", result_.all, "Shorten no list");
    AddSources(app);
  }

  void DeclareWatch() {
    CLI::App& app = Add("watch", "Follow what a server decides and does", kWatchHelp);
    AddNamespaceFilter(app, "Only events about this namespace's pods, victims included");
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
    app.add_option("--kubeconfig", options.kubeconfig, "The cluster (default: as for kubectl)")
        ->type_name("FILE");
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
  bool all_namespaces_ = false;  // It overrides -n, as in kubectl.
  CLI::App app_{"Shows which GPU cards pods get, and exactly who must leave to make room.", "cardroomctl"};
  Invocation result_;
};

}  // namespace

std::variant<Invocation, ExitCode> ParseCommandLine(int argc, const char* const* argv) {
  return Parser().Parse(argc, argv);
}

}  // namespace cardroom::ctl
