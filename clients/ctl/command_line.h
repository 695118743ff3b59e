// cardroomctl's commands and flags.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "clients/ctl/doctor/doctor.h"
#include "clients/ctl/simulate.h"
#include "clients/ctl/source_flags.h"

namespace cardroom::ctl {

enum class ExitCode : uint8_t {
  kOk = 0,           // Whatever the outcomes are, and also if the reader of the output stops early.
  kRefused = 1,      // No such pod, node or plan; a plan has changed; doctor found a problem; no output.
  kBadInput = 2,     // A wrong flag, or a file that cannot be used.
  kUnreachable = 3,  // The server or the cluster does not answer, is not ready, or denies access.
};

struct CardFlags {
  std::vector<std::string> nodes;
  std::vector<std::string> states;  // v1::CardCondition, as in "over-committed".
  bool summary = false;
};

struct PlanFlags {
  std::vector<std::string> files;
  bool recursive = false;
  std::vector<std::string> drained_nodes;
};

struct Invocation {
  std::string command;  // Its name.
  SourceFlags source;
  bool json = false;  // Or YAML, which is made from the JSON.
  bool yaml = false;
  bool wide = false;
  bool all = false;    // Shorten no list; for `approve`, every plan.
  std::string target;  // The pod of `explain` and `defrag`; the plan of `approve` and `reject`.
  std::string pod_namespace;
  std::string pod_selector;
  std::string node_selector;
  std::string model;
  std::string reason;
  PlanFlags plan;
  CardFlags cards;
  int card_count = 0;  // For `defrag`.
  bool anonymize = false;
  SimulateFlags simulate;
  doctor::Options doctor;
  int recent = 20;
  bool no_follow = false;
};

// An ExitCode means that help, the version, a completion script or an error has been printed.
std::variant<Invocation, ExitCode> ParseCommandLine(int argc, const char* const* argv);

}  // namespace cardroom::ctl
