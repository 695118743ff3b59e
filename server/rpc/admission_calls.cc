#include <algorithm>

#include "core/base/status.h"
#include "server/admission/admission.h"
#include "server/rpc/calls.h"
#include "server/rpc/inputs.h"
#include "server/rpc/messages.h"

namespace cardroom::server {
namespace {

// Less than being ready: a standby, or a server whose picture is old, knows what kinds of node there are.
bool HasListedAll(const Engine& engine) {
  return engine.watched() == nullptr ||
         std::ranges::all_of(engine.watched()->watches(),
                             [](const WatchHealth& watch) { return watch.age || watch.absent; });
}

}  // namespace

absl::Status Handle(const Call& call, const v1::AdmitPodRequest& in, v1::AdmitPodResponse* out) {
  Engine& engine = call.engine;
  CARDROOM_RETURN_IF_ERROR(CheckSize("pod_json", in.pod_json()));
  const ViewPtr view = HasListedAll(engine) ? engine.view() : nullptr;
  const absl::StatusOr<Admission> admission =
      AdmitPod(in.pod_json(), engine.config(), engine.converter(), view.get(),
               std::bind_front(&Engine::WithDeviceClasses, &engine));
  if (!admission.ok()) return Invalid("pod_json", std::string(admission.status().message()));
  out->set_refusal(Utf8(admission->refusal));
  out->set_json_patch(admission->json_patch);
  AddWarnings(admission->warnings, out->mutable_warnings());
  return absl::OkStatus();
}

}  // namespace cardroom::server
