#include "clients/ctl/commands.h"
#include "clients/ctl/event_text.h"
#include "clients/ctl/json.h"

namespace cardroom::ctl {

absl::Status RunWatch(const Context& context) {
  v1::WatchDecisionsRequest request;
  request.set_recent_count(context.flags.recent);
  request.set_recent_only(context.flags.no_follow);
  request.set_pod_namespace(context.flags.pod_namespace);
  const absl::Status status =
      context.client.WatchDecisions(request, [&](const v1::WatchDecisionsResponse& event) {
        context.flags.json ? PrintJsonLine(context.out, event) : context.terminal.Line(EventLine(event));
        return static_cast<bool>(context.out.flush());
      });
  // A stream without an end has one only when the server stops.
  const bool ended = status.ok() ? !context.flags.no_follow && context.out.good() : absl::IsCancelled(status);
  return ended ? absl::UnavailableError("it has stopped") : status;
}

}  // namespace cardroom::ctl
