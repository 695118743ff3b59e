// The allocation that the server keeps in a bound pod's status. server/live/records/pod_records.cc writes it.
#include <limits>

#include "adapters/kube/readers.h"

namespace cardroom::kube {
namespace {

CardUse ReadEntry(const Field& entry) {
  const auto number = [&](std::string_view key, int64_t least, int64_t most) {
    return entry[key].Integer(least, most).value_or(least);
  };
  const auto small = [&](std::string_view key, int32_t least, int32_t most) {
    return static_cast<int32_t>(number(key, least, most));
  };
  constexpr int32_t kAny = std::numeric_limits<int32_t>::max();
  return {.card_id = entry["id"].String(),
          .card_index = small("index", -1, kAny),
          .position = small("container", 0, kAny),
          .kind = static_cast<ContainerKind>(small("kind", 0, 2)),
          .memory = number("memory", 0, kMaxCardMemory),
          .memory_percent = small("percent", 0, 100),
          .cores = small("cores", 0, kMaxCardUnits)};
}

}  // namespace

std::optional<GpuUse> ReadStoredAllocation(const PodView& view, const Context& context, const Pod& pod) {
  const Field message = FindCondition(view.status, kAllocationCondition)["message"];
  if (!message.present()) return std::nullopt;
  std::optional<GpuUse> stored;
  const bool readable = message.ReadJsonOrWarn([&](const Field& record) {
    if (record["version"].Int32() != 1 || record["uid"].Text() != pod.uid ||
        record["node"].Text() != pod.node)
      return;
    GpuUse& use =
        stored.emplace(GpuUse{.init_ended = record["initEnded"].Bool().value_or(false), .stored = true});
    for (const auto& dialect : context.dialects) {
      if (dialect->id()->name == record["dialect"].Text()) use.recorded_by = dialect->id();
    }
    for (const Field& entry : record["cards"].Items()) use.cards.push_back(ReadEntry(entry));
  });
  if (!readable) return std::nullopt;
  return stored;
}

}  // namespace cardroom::kube
