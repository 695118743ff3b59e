#include "adapters/dialects/hami/mig.h"

#include <algorithm>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>

#include "adapters/kube/field.h"

namespace cardroom::hami {
namespace {

int32_t CoresRoundedDown(int64_t recorded) {
  return static_cast<int32_t>(recorded > 1 && recorded < 100 ? recorded - 1
                                                             : std::min<int64_t>(recorded, 100));
}

// Empty, with a warning, if it is unreadable.
std::vector<CounterUse> ReadPlacement(const kube::Field& placement) {
  const int64_t start = placement["start"].Integer(0, kMaxCountersPerCard - 1).value_or(0);
  const kube::Field size = placement["size"];
  if (!size.present()) size.WarnExpected("a number of slices");
  return Slices(static_cast<int32_t>(start),
                static_cast<int32_t>(size.Integer(1, kMaxCountersPerCard - start).value_or(0)));
}

std::string ReadRequired(const kube::Field& field, std::string_view expected) {
  if (field.Text().empty()) field.WarnExpected(expected);
  return field.String();
}

struct RecordedInstance {
  std::string card_id;
  Instance instance;
};

// By the indexes of the container and the device. Warns of all that the plugin refuses.
std::map<std::pair<int64_t, int64_t>, RecordedInstance> ReadEntries(const kube::Field& list) {
  constexpr int64_t kAny = std::numeric_limits<int32_t>::max();
  std::map<std::pair<int64_t, int64_t>, RecordedInstance> entries;
  for (const kube::Field& entry : list.Items()) {
    const std::pair at(entry["containerIndex"].Integer(0, kAny).value_or(0),
                       entry["deviceIndex"].Integer(0, kAny).value_or(0));
    RecordedInstance read{ReadRequired(entry["gpuUUID"], "a card's UUID"),
                          {.profile = ReadRequired(entry["profile"], "a profile"),
                           .counters = ReadPlacement(entry["placement"])}};
    if (!entries.emplace(at, std::move(read)).second) entry.Warn("another entry has the same indexes");
    const int realised = int{!entry["migUUID"].Text().empty()} +
                         int{entry["gpuInstanceID"].Integer(0, kAny).has_value()} +
                         int{entry["computeInstanceID"].Integer(0, kAny).has_value()};
    if (realised % 3 != 0) entry.Warn("has only some of migUUID, gpuInstanceID and computeInstanceID");
  }
  return entries;
}

// The plugin keeps an init container's instance until the pod ends, unless it is another container's too.
void KeepInstancesOfInitContainers(std::vector<CardUse>& cards) {
  for (CardUse& use : cards) {
    if (use.kind != ContainerKind::kInit || !use.instance) continue;
    const auto hosts = [&](const CardUse& other) {
      return other.kind != ContainerKind::kInit && other.card_id == use.card_id &&
             other.instance == use.instance;
    };
    if (std::ranges::none_of(cards, hosts)) use.kind = ContainerKind::kApp;
  }
}

}  // namespace

Immutable<Geometry> ReadGeometry(const kube::Field& profiles, const Immutable<Geometry>& like) {
  std::vector<Instance> instances;
  size_t slices = 0;
  const auto problem = profiles.reader().FirstWarningOf([&] {
    for (const kube::Field& profile : profiles.Items()) {
      const kube::Field memory = profile["memoryMB"];
      if (!memory.present()) memory.WarnExpected("an amount in MiB");
      Instance instance{ReadRequired(profile["name"], "a name"),
                        memory.Integer(1, kMaxCardMemory / kMiB).value_or(1) * kMiB,
                        CoresRoundedDown(profile["core"].Integer(0, kMaxCardUnits).value_or(0))};
      for (const kube::Field& placement : profile["placements"].Items()) {
        instance.counters = ReadPlacement(placement);
        if (instance.counters.empty()) return;
        slices = std::max<size_t>(slices, instance.counters.back().counter + 1);
        instances.push_back(instance);
      }
    }
    if (instances.empty() || instances.size() > kMaxInstancesPerCard)
      profiles.Warn("expected from 1 to " + std::to_string(kMaxInstancesPerCard) + " placements");
  });
  if (problem) return {};
  if (like && like->instances() == instances) return like;
  return Immutable(Geometry(std::vector<int64_t>(slices, 1), std::move(instances)));
}

bool ReadInstances(const kube::Field& annotation, std::vector<CardUse>& cards) {
  if (annotation.Text().empty()) return true;
  std::map<std::pair<int64_t, int64_t>, RecordedInstance> entries;
  if (!annotation.ReadJsonOrWarn([&](const kube::Field& list) { entries = ReadEntries(list); })) return false;
  // Whether the indexes count containers without cards depends on the release, so only their order is used.
  for (auto& [at, entry] : entries) {
    auto use = std::ranges::find_if(
        cards, [&](const CardUse& u) { return u.card_id == entry.card_id && !u.instance; });
    // The plugin keeps an instance that the device string lacks all the same.
    if (use == cards.end())
      use = cards.insert(use,
                         {.card_id = entry.card_id, .position = cards.empty() ? 0 : cards.back().position});
    entry.instance.memory = use->memory;
    entry.instance.cores = CoresRoundedDown(use->cores);
    use->instance = Immutable(std::move(entry.instance));
  }
  KeepInstancesOfInitContainers(cards);
  return true;
}

std::string WriteInstances(const std::vector<CardUse>& cards) {
  nlohmann::ordered_json entries;
  std::map<int32_t, int> devices;  // By container: how many came before.
  for (const CardUse& use : cards) {
    const int device = devices[use.position]++;
    if (!use.instance) continue;
    const std::vector<CounterUse>& slices = use.instance->counters;
    entries.push_back({{"containerIndex", use.position},
                       {"deviceIndex", device},
                       {"gpuUUID", use.card_id},
                       {"profile", use.instance->profile},
                       {"placement", {{"start", slices.front().counter}, {"size", slices.size()}}}});
  }
  return entries.empty() ? "" : entries.dump();
}

int32_t RecordedCores(const Instance& instance) {
  return instance.cores > 0 && instance.cores < 99 ? instance.cores + 1 : instance.cores;
}

}  // namespace cardroom::hami
