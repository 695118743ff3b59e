// The flags that say where the cluster comes from.
#pragma once

#include <string>

#include "clients/cpp/client.h"
#include "server/embedded.h"

namespace CLI {
class App;
}

namespace cardroom::ctl {

struct SourceFlags {
  std::string server;  // If it is empty, `embedded` counts.
  client::Tls tls;
  server::EmbeddedOptions embedded;
  bool all_warnings = false;
};

// --snapshot, --kubeconfig and what goes with them.
void DeclareEmbeddedSource(CLI::App& app, SourceFlags& source);
// --server and its TLS.
void DeclareServerSource(CLI::App& app, SourceFlags& source, const std::string& help);

// These fill in the defaults, and throw CLI::ValidationError for flags that do not go together. The first is
// for a question that any source answers, the second for one that no server does, and the third for one that
// only a server does.
void CompleteAnySource(SourceFlags& source);
void CompleteEmbeddedSource(const SourceFlags& source);
void CompleteServerSource(SourceFlags& source);

inline constexpr char kDefaultServer[] = "127.0.0.1:7600";

}  // namespace cardroom::ctl
