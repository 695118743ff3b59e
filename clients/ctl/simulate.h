// `cardroomctl simulate`, which needs no server. The simulations are in clients/simulate.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace CLI {
class App;
}  // namespace CLI

namespace cardroom::ctl {

struct SimulateFlags {
  std::string mode = "packing";
  std::string nodes;  // Both or neither.
  std::string pods;
  std::vector<std::string> policies;
  int64_t first_seed = 42;
  int runs = 10;
  std::string plot;
  bool spread_cpu_pods = false;
  int burst = 0;
  int hours = 24;
  int load_percent = 100;
  int gang_percent = 10;
  int max_nodes = 100;
  std::string lifetimes = "lognormal";
  int checkpoint_minutes = 0;
  bool one_priority = false;
  // As in the server's config.
  int starved_after_minutes = 30;
  int max_kept_hours = 12;
  int max_kept_percent = 25;
};

// Adds the flags and the help to the command. Once it is parsed, `flags` is valid and names some policies.
void DeclareSimulateFlags(CLI::App& command, SimulateFlags& flags);

// Prints to standard output. kInvalidArgument for a file that cannot be used.
absl::Status RunSimulate(const SimulateFlags& flags, bool json,
                         const std::function<void(const std::string&)>& warn);

}  // namespace cardroom::ctl
