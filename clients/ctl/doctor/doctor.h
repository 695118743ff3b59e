// Checks whether a cluster is fit for Cardroom. It lists objects and asks the API server about rights, and
// stores nothing there.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace cardroom::doctor {

struct NamespacedName {
  std::string ns;
  std::string name;
};

struct Options {
  std::string kubeconfig;
  std::string context;
  std::string config;                             // The server's config file; empty for the defaults.
  std::optional<NamespacedName> service_account;  // Whose rights to check. Unset: the caller's.
  std::string lease = "cardroom";                 // In the account's namespace, or else the context's.
};

enum class Severity : uint8_t {
  kOk,
  kWarning,  // Cardroom works, and someone should know.
  kProblem,  // It cannot work, cards can be given out twice, or pods would run otherwise than before.
};

// Its texts come from the cluster, so they are not safe to print as they are.
struct Finding {
  std::string check;  // rights, allocators, webhooks, hami, dra, pods, teams, cards or backlog.
  Severity severity = Severity::kOk;
  std::string summary;
  std::vector<std::string> items;  // The objects or rights that it is about.
  std::string advice;              // What to do. Empty only with kOk.
};

// Each check gives at least one finding, also if the caller may not read what it needs. Only `dra` and
// `teams` give none, in a cluster that does not use them. InvalidArgument or NotFound for a file that cannot
// be used; any other error means that the API server did not answer.
absl::StatusOr<std::vector<Finding>> Examine(const Options& options);

}  // namespace cardroom::doctor
