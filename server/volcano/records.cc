#include "server/volcano/records.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/documents/document.h"
#include "core/base/status.h"
#include "server/journal/log.h"

namespace cardroom::server {

absl::Status Records::Write(const Placement& placement) {
  const PodPtr& pod = placement.pod;
  {
    const ChangeLock state(engine_.guarded());
    state->shared_turns.Finish(state->cluster());
    CARDROOM_RETURN_IF_ERROR(state->Pin(placement));
    if (engine_.watched() != nullptr && !engine_.CorrectionOf(placement).annotations.empty())
      state->shared_turns.NoteRecord(placement);
  }
  left_.erase(pod->uid);
  const kube::Record record = engine_.RecordOf(placement, *engine_.view());
  if (engine_.watched() == nullptr || record.annotations.empty()) return absl::OkStatus();
  const absl::Status status = engine_.watched()->Annotate(*pod, record);
  if (status.ok()) return status;
  const std::string message =
      absl::StrCat("cannot write the allocation on ", pod->Key(), ": ", status.message());
  engine_.guarded().Report(
      {.kind = Event::Kind::kFailed, .pod = pod, .message = message, .node = placement.node});
  Remove(pod);
  return {status.code(), message};
}

void Records::Remove(const PodPtr& pod) {
  const absl::Status status = engine_.watched() == nullptr || engine_.dry_run()
                                  ? absl::OkStatus()
                                  : engine_.watched()->Unannotate(*pod, AnyRecord(*pod));
  if (status.ok()) ChangeLock(engine_.guarded())->cluster().AbortBind(pod->uid);
  if (status.ok() || absl::IsFailedPrecondition(status)) {
    left_.erase(pod->uid);
  } else if (left_.emplace(pod->uid, pod).second) {
    Log(Severity::kWarning,
        absl::StrCat("cannot take the allocation off ", pod->Key(), " yet: ", status.message()));
  }
}

void Records::Retry() {
  // Where one fails, the rest would only wait for the same API server.
  while (!left_.empty()) {
    const PodPtr pod = left_.begin()->second;
    Remove(pod);
    if (left_.contains(pod->uid)) return;
  }
}

absl::StatusOr<bool> Records::Carries(const Pod& pod, std::string_view json) const {
  CARDROOM_ASSIGN(document, documents::Document::Parse(json));
  if (!document.root().is_object()) return absl::InvalidArgumentError("expected a Pod object");
  const auto annotations = document.root()["metadata"]["annotations"];
  return std::ranges::any_of(AnyRecord(pod).annotations,
                             [&](const auto& entry) { return annotations[entry.first].is_string(); });
}

kube::Record Records::AnyRecord(const Pod& pod) const {
  kube::Record all;
  for (const GpuRequest& request : pod.pending->gpu) {
    const kube::Dialect* dialect = engine_.converter().dialect(request.dialect);
    if (dialect == nullptr || dialect->node_lock() != nullptr) continue;
    all.annotations.merge(dialect->WriteRecord({pod, "", {}, {}, absl::UnixEpoch()}).annotations);
  }
  return all;
}

}  // namespace cardroom::server
