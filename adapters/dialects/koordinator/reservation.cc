// The Reservation object: room that koord-scheduler has set aside on a node.
#include <algorithm>
#include <limits>

#include "adapters/dialects/koordinator/formats.h"

namespace cardroom::koordinator {
namespace {

// Its owners' pods are charged for what they have taken, so only the rest is the Reservation's.
int64_t Untaken(const Amounts& held, const Amounts& taken, std::string_view name) {
  return std::max<int64_t>(AmountOf(held, name) - AmountOf(taken, name), 0);
}

// All of its cards stay taken, since evicting an owner would only give them back to the Reservation.
GpuUse ReadCards(const Field& annotations, const Amounts& held) {
  const Share share = ShareOf(OwnAmounts(held));
  const std::optional<kube::RecordReading> record = ReadRecord(annotations);
  GpuUse use{.recorded_by = record ? &kTraits : &kNoGpus,
             .whole_gpus = share.request ? share.request->cards : 0};
  if (record && record->cards) {
    use.cards = *record->cards;
  } else if (share.request) {
    use.cards = {kube::OnUnknownCard(*share.request)};
  } else if (record || !share.invalid.empty()) {
    use.cards = {{.memory_percent = 100, .cores = 100}};
  }
  return use;
}

}  // namespace

Pod ReadReservation(const Field& object) {
  const Field metadata = object["metadata"];
  const Field status = object["status"];
  // No real namespace has a dot in its name. The UID is left to the pod that koord-scheduler makes of it.
  Pod pod{.ns = "reservations.koordinator.sh",
          .name = metadata["name"].String(),
          .node = status["nodeName"].String(),
          .kind = PodKind::kPlaceholder,
          .priority = std::numeric_limits<int32_t>::max()};
  if (pod.node.empty()) pod.pending = std::make_shared<const PendingSpec>();
  const std::string_view phase = status["phase"].Text();
  if (pod.node.empty() || phase == "Succeeded" || phase == "Failed") {
    pod.phase = PodPhase::kFailed;
    return pod;
  }
  const Amounts held = status["allocatable"].present()
                           ? kube::ReadAmounts(status["allocatable"], kube::kTooMuch)
                           : kube::PodView(object["spec"]["template"]).requests;
  const Amounts taken = kube::ReadAmounts(status["allocated"], 0);
  pod.requests = {.cpu_millis = Untaken(held, taken, "cpu"),
                  .memory = Untaken(held, taken, "memory"),
                  .ephemeral_storage = Untaken(held, taken, "ephemeral-storage")};
  pod.gpu = ReadCards(metadata["annotations"], held);
  return pod;
}

}  // namespace cardroom::koordinator
