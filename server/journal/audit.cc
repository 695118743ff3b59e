#include "server/journal/audit.h"

#include <nlohmann/json.hpp>

#include "adapters/documents/printable.h"

namespace cardroom::server {
namespace {

using Json = nlohmann::ordered_json;

Json Identify(const Pod& pod, int32_t priority) {
  return {{"namespace", pod.ns}, {"name", pod.name}, {"uid", pod.uid}, {"priority", priority}};
}

}  // namespace

std::string AuditLine(const Event& event) {
  Json line = {{"audit", "eviction"},
               {"version", 1},
               {"time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", event.time, absl::UTCTimeZone())},
               {"by", event.by_scheduler ? "scheduler" : "cardroom"},
               {"node", event.node},
               {"choice", Name(event.grounds.choice)},
               {"approved", event.grounds.approved}};
  if (event.victim) {
    const Pod& pod = *event.victim->pod;
    const std::string controller = pod.owner.empty() ? "" : pod.controller.kind + "/" + pod.controller.name;
    line["victim"] = Identify(pod, event.victim->priority);
    line["victim"].update({{"cards", event.victim->cards},
                           {"group", event.victim->group},
                           {"budget", event.victim->budget},
                           {"gpuHoursAtRisk", event.victim->gpu_hours_at_risk()},
                           {"gpuShare", static_cast<double>(event.victim->share) / 1000},
                           {"controller", documents::Printable(controller)}});
    if (event.is_reclaim())
      line.update({{"reclaimedFor", event.grounds.team}, {"reclaimedFrom", event.victim->reclaimed_from}});
    for (const DeviceClaimRef& ref : pod.device_claims) {
      if (!ref.claim.empty()) line["victim"]["claims"].push_back(ref.claim);
    }
  }
  if (event.pod) {
    line["preemptor"] = Identify(*event.pod, event.priority);
    line["preemptor"]["gang"] = event.gang;
    if (event.pod->name.empty()) line["preemptor"]["priority"] = nullptr;
  }
  return line.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace cardroom::server
