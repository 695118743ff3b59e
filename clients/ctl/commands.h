// The commands. Each asks a server through the client library, whether that server is far away or inside
// this process, and prints the answer.
#pragma once

#include <ostream>

#include "absl/status/status.h"
#include "clients/cpp/client.h"
#include "clients/ctl/command_line.h"
#include "clients/ctl/terminal.h"

namespace cardroom::ctl {

struct Context {
  const Invocation& flags;
  const client::Client& client;
  absl::Time now;      // By the server's clock.
  Terminal& terminal;  // For people.
  std::ostream& out;   // The same stream, for JSON.
};

absl::Status RunPlan(const Context& context);
absl::Status RunCards(const Context& context);
absl::Status RunExplain(const Context& context);
absl::Status RunWatch(const Context& context);
absl::Status RunPlans(const Context& context);
absl::Status RunApprove(const Context& context);
absl::Status RunReject(const Context& context);

}  // namespace cardroom::ctl
