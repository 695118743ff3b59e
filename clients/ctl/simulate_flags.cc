#include <CLI/CLI.hpp>
#include <algorithm>

#include "clients/ctl/completion.h"
#include "clients/ctl/simulate.h"

namespace cardroom::ctl {
namespace {

constexpr const char* kHelp = R"(Modes, and their policies:
  packing     Pods arrive until they ask for 130% of all GPUs; none leaves. How much is allocated?
              tight (Cardroom's default), fgd, bestfit; on request Cardroom's binpack and spread
  preemption  Jobs with priorities, lifetimes and gangs come and go. What does eviction cost?
              cardroom, fewest-victims (Cardroom, by number first), lowest-first, give-back
  starvation  The same jobs. How long do those of 8 cards wait, and what does helping them cost?
              none, keep (room is kept for starved jobs)
  mig         Pods for MIG instances come and go on generated nodes. How much room is stranded?
              tight, hami (HAMi's placement rule), hami-binpack (the same, on the fullest card)

The CSV files have the columns of Alibaba's openb trace. Only gpu and num_gpu are required:
  nodes  gpu, cpu_milli, memory_mib, model
  pods   num_gpu, gpu_milli (1000 is a whole card), cpu_milli, memory_mib, gpu_spec (as in T4|A10)

Examples:
  cardroomctl simulate
  cardroomctl simulate --nodes nodes.csv --pods pods.csv --plot packing.svg
  cardroomctl simulate --mode preemption --load 110 -o json
  cardroomctl simulate --mode starvation --one-priority --load 85)";

void ChoosePolicies(SimulateFlags& flags) {
  using Names = std::vector<std::string>;
  const Names usual = flags.mode == "preemption"
                          ? Names{"cardroom", "fewest-victims", "lowest-first", "give-back"}
                      : flags.mode == "starvation" ? Names{"none", "keep"}
                      : flags.mode == "mig"        ? Names{"tight", "hami", "hami-binpack"}
                                                   : Names{"tight", "fgd", "bestfit"};
  Names known = usual;
  if (flags.mode == "packing") known.insert(known.end(), {"binpack", "spread"});
  if (flags.policies.empty()) flags.policies = usual;
  for (const std::string& policy : flags.policies) {
    if (std::ranges::count(known, policy) == 0) {
      throw CLI::ValidationError("--policies",
                                 "expected some of " + CLI::detail::join(known, ", ") + "; found " + policy);
    }
    if (std::ranges::count(flags.policies, policy) > 1)
      throw CLI::ValidationError("--policies", policy + " is named twice");
  }
}

}  // namespace

void DeclareSimulateFlags(CLI::App& command, SimulateFlags& flags) {
  const auto add_number = [&](const char* name, auto& value, int64_t least, int64_t most,
                              const std::string& help) {
    return command.add_option(name, value, help + " (default: " + std::to_string(value) + ")")
        ->type_name("N")
        ->check(CLI::Range(least, most).description(""));
  };
  command.footer(kHelp);
  command.add_option("--mode", flags.mode, "packing (the default), preemption, starvation or mig")
      ->type_name("MODE")
      ->check(OneOf({"packing", "preemption", "starvation", "mig"}));
  command.add_option("--nodes", flags.nodes, "The nodes, as CSV (default: a generated cluster)")
      ->type_name("FILE");
  command.add_option("--pods", flags.pods, "The pods, as CSV (default: a generated workload)")
      ->type_name("FILE");
  command.add_option("--policies", flags.policies, "Which to compare, as in tight,binpack")
      ->type_name("NAMES")
      ->allow_extra_args(false)
      ->delimiter(',');
  add_number("--runs", flags.runs, 1, 1000, "How many seeds to take the mean of");
  add_number("--seed", flags.first_seed, 0, 1'000'000'000, "The first seed");
  command.add_option("--plot", flags.plot, "Also draw the result, as SVG")->type_name("FILE");
  const std::vector<CLI::Option*> packing = {
      command.add_flag("--spread-cpu-pods", flags.spread_cpu_pods,
                       "Put pods without a GPU on the node with the least allocated CPU"),
      add_number("--burst", flags.burst, 0, 1'000'000,
                 "How many GPU pods are always still in line at their nodes")};
  const std::vector<CLI::Option*> preemption = {
      add_number("--hours", flags.hours, 1, 1000, "How long to simulate"),
      add_number("--load", flags.load_percent, 1, 300,
                 "What the jobs would keep busy, in percent of all GPUs"),
      add_number("--gangs", flags.gang_percent, 0, 100,
                 "The percent of jobs with whole cards that are gangs"),
      command
          .add_option("--lifetimes", flags.lifetimes,
                      "lognormal (the default), exponential, heavy-tailed or fixed")
          ->type_name("KIND")
          ->check(OneOf({"lognormal", "exponential", "heavy-tailed", "fixed"})),
      add_number("--checkpoint-minutes", flags.checkpoint_minutes, 0, 100'000,
                 "How often every job saves its work; 0 for never"),
      add_number("--max-nodes", flags.max_nodes, 1, 100'000, "Draw this many from a larger cluster")};
  const std::vector<CLI::Option*> starvation = {
      command.add_flag("--one-priority", flags.one_priority, "Give all jobs the same priority"),
      add_number("--starved-minutes", flags.starved_after_minutes, 1, 100'000,
                 "placement.holdForStarvedAfter"),
      add_number("--kept-hours", flags.max_kept_hours, 1, 1000, "placement.maxKeptTime"),
      add_number("--kept-percent", flags.max_kept_percent, 1, 100, "placement.maxKeptPercent")};
  for (CLI::Option* option : packing) option->group("Packing");
  for (CLI::Option* option : preemption) option->group("Preemption and starvation; mig takes the first two");
  for (CLI::Option* option : starvation) option->group("Starvation");
  command.final_callback([&command, &flags, packing, preemption, starvation] {
    const bool files = command.count("--nodes") + command.count("--pods") > 0;
    if (files && (flags.nodes.empty() || flags.pods.empty()))
      throw CLI::ValidationError("give both --nodes FILE and --pods FILE, or neither");
    const bool mig = flags.mode == "mig";
    if (mig && (files || !flags.plot.empty()))
      throw CLI::ValidationError("--mode mig takes no --nodes, --pods or --plot");
    if (flags.mode == "starvation" && !flags.plot.empty())
      throw CLI::ValidationError("--mode starvation takes no --plot");
    for (const auto& [mode, options] : {std::pair("packing", &packing), std::pair("preemption", &preemption),
                                        std::pair("starvation", &starvation)}) {
      for (const CLI::Option* option : *options) {
        const bool for_mig = mig && (option->get_name() == "--hours" || option->get_name() == "--load");
        const bool for_starvation = flags.mode == "starvation" && options == &preemption;
        if (option->count() > 0 && flags.mode != mode && !for_mig && !for_starvation)
          throw CLI::ValidationError(option->get_name() + " needs --mode " + mode);
      }
    }
    ChoosePolicies(flags);
  });
}

}  // namespace cardroom::ctl
