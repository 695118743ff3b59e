#include "clients/ctl/commands.h"
#include "clients/ctl/decision_text.h"
#include "clients/ctl/json.h"

namespace cardroom::ctl {
namespace {

constexpr int kKindWidth = 10;

Tone ToneOf(v1::EventKind kind) {
  switch (kind) {
    case v1::EVENT_KIND_BOUND:
    case v1::EVENT_KIND_READY:
    case v1::EVENT_KIND_APPROVED:
      return Tone::kGood;
    case v1::EVENT_KIND_EVICTED:
    case v1::EVENT_KIND_PROPOSED:
    case v1::EVENT_KIND_DROPPED:
      return Tone::kWarning;
    case v1::EVENT_KIND_FAILED:
      return Tone::kBad;
    default:
      return Tone::kAccent;
  }
}

// One line however long, so that grep finds whole events.
Text EventLine(const v1::WatchDecisionsResponse& event) {
  const Text kind(EnumWord(*v1::EventKind_descriptor(), event.kind()), ToneOf(event.kind()));
  Text line(absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", ToTime(event.time()), absl::UTCTimeZone()), Tone::kFaint);
  line += "  " + kind + Spaces(kKindWidth - kind.width());
  line += Text(event.gang().empty() ? event.pod().name() : "gang " + event.gang(), Tone::kStrong);
  if (!event.node().empty() && event.message().find(event.node()) == std::string::npos)
    line += " on " + event.node();
  line += "  " + event.message();
  if (!event.plan_id().empty() && event.message().find(event.plan_id()) == std::string::npos) {
    line += " (plan " + event.plan_id() + ")";
  }
  return line;
}

}  // namespace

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
