// The commands. Each asks a server through the client library, whether that server is far away or inside
// this process, and prints the answer.
#pragma once

#include <ostream>

#include "absl/status/status.h"
#include "clients/cpp/client.h"
#include "clients/ctl/card_parts.h"
#include "clients/ctl/command_line.h"
#include "clients/ctl/decision_text.h"
#include "clients/ctl/terminal.h"

namespace cardroom::ctl {

inline size_t ListLimit(const Invocation& flags) { return flags.all || flags.wide ? SIZE_MAX : kListLimit; }

struct Context {
  const Invocation& flags;
  const client::Client& client;
  absl::Time now;                              // By the server's clock.
  Terminal& terminal;                          // For people.
  std::ostream& out;                           // The same stream, for JSON.
  server::Embedded* embedded;                  // Null if the server is far away.
  const std::vector<v1::Manifest>& manifests;  // Those of -f.
  const std::vector<std::string>& warnings;    // Those that loading the source has printed.
  PartNames part_names{client};

  size_t list_limit() const { return ListLimit(flags); }
  // That of -n, or else of the kubeconfig's context.
  std::string default_namespace() const {
    if (!flags.pod_namespace.empty()) return flags.pod_namespace;
    return embedded != nullptr ? embedded->default_namespace() : "default";
  }
  // The pod that was named, as "namespace/name".
  std::string target_pod() const {
    // `kubectl get -o name` prints a pod so. Without -n, that is a namespace.
    if (constexpr std::string_view kKind = "pod/";
        flags.target.starts_with(kKind) && !flags.pod_namespace.empty())
      return flags.pod_namespace + "/" + flags.target.substr(kKind.size());
    return flags.target.find('/') == std::string::npos ? default_namespace() + "/" + flags.target
                                                       : flags.target;
  }
};

absl::Status RunPlan(const Context& context);
absl::Status RunDrain(const Context& context);
absl::Status RunDefrag(const Context& context);
absl::Status RunUsage(const Context& context);
absl::Status RunCards(const Context& context);
absl::Status RunReport(const Context& context);
absl::Status RunExplain(const Context& context);
absl::Status RunWatch(const Context& context);
absl::Status RunPlans(const Context& context);
absl::Status RunApprove(const Context& context);
absl::Status RunReject(const Context& context);

}  // namespace cardroom::ctl
