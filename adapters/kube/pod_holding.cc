// What a bound pod holds of GPUs, across the dialects and plain device plugins.
#include <algorithm>
#include <limits>
#include <set>

#include "adapters/documents/printable.h"
#include "adapters/kube/readers.h"

namespace cardroom::kube {
namespace {

// NVIDIA's plugin, to a container that asks for several replicas. HAMi's in MIG mode, if someone has deleted
// another pod, or written to this one, just then.
constexpr std::array<std::string_view, 3> kRefusalsByASoundPlugin = {
    "maximum request size for shared resources is 1", "reconcile MIG allocations before allocation",
    "record MIG runtime placement"};

CardUse WholeUnknownCard(std::string_view family) {
  return {.memory_percent = 100, .cores = 100, .family = std::string(family)};
}

// For a pod whose cards of this family are unknown: what each container asks for, or else a whole card. A pod
// that names no whole GPUs counts as having as many as it asks for cards.
void GuessCards(const PodView& view, const Context& context, const GpuNames& asked, std::string_view family,
                GpuUse& use) {
  std::vector<RequestReading> readings;
  ForEachBit(asked.ReadersOf(family, context),
             [&](int i) { readings.push_back(context.dialects[i]->ReadRequest(view)); });
  const auto valid =
      std::ranges::find_if(readings, [](const RequestReading& r) { return r.invalid.empty() && r.request; });
  if (valid != readings.end()) {
    int64_t count = 0;
    for (const ContainerRequest& container : valid->request->containers) {
      use.cards.push_back(OnUnknownCard(container, valid->request->filter.family));
      count += container.cards;
    }
    if (use.whole_gpus == 0) use.whole_gpus = std::min<int64_t>(count, kMaxCardUnits + 1);
  } else if (readings.empty() ||
             std::ranges::any_of(readings, [](const auto& r) { return !r.invalid.empty(); })) {
    use.cards.push_back(WholeUnknownCard(family));
  }
}

// For each family that the pod asks for and has no entry of.
void GuessMissingCards(const PodView& view, const Context& context, const GpuNames& asked, GpuUse& use) {
  if (view.requests_unknown && use.cards.empty()) return use.cards.push_back(WholeUnknownCard(""));
  for (const std::string_view family : asked.families) {
    if (std::ranges::count(use.cards, family, &CardUse::family) == 0)
      GuessCards(view, context, asked, family, use);
  }
  if (use.cards.empty() && use.whole_gpus > 0) use.cards.push_back(WholeUnknownCard(""));
}

bool WithinLimits(const std::vector<CardUse>& cards) {
  return cards.size() <= size_t{kMaxCardsPerNode} * kMaxGpuContainers &&
         std::ranges::all_of(cards, [](const CardUse& use) {
           return use.memory >= 0 && use.memory <= kMaxCardMemory && use.cores >= 0 &&
                  use.cores <= kMaxCardUnits;
         });
}

// A pod's owner can edit its record but not its spec, so no container is charged less than it asks for. A
// percentage replaces the recorded amount, since only the card says which is more.
void ChargeAtLeast(const ContainerRequest& asked, const std::string& family, std::vector<CardUse>& cards) {
  std::set<std::pair<std::string, int32_t>> named;
  int instances = 0;
  bool anywhere = false;
  for (CardUse& use : cards) {
    if (use.position != asked.position) continue;
    // One that is too small is not what the container was given.
    if (use.instance && use.instance->memory < asked.memory) use.instance = {};
    instances += int{bool{use.instance}};
    use.cores = std::max(use.cores, asked.cores);
    if (asked.memory == 0) {
      use.memory_percent = std::max(use.memory == 0 ? use.memory_percent : 0, asked.memory_percent);
      use.memory = 0;
    } else if (use.memory > 0 || use.memory_percent < 100) {
      use.memory = std::max(use.memory, asked.memory);
    }
    named.emplace(use.card_id, use.card_index);
    anywhere = anywhere || !use.names_card();
  }
  if (std::max<int64_t>(std::ssize(named), instances) < asked.cards && !anywhere)
    cards.push_back(OnUnknownCard(asked, family));
}

// The dialects whose record counts: those that own one of the pod's resources. If none does, the resources
// may have names that the config lacks, and any record counts, unless the pod asks no device plugin for
// anything.
uint64_t RecordKeepers(const PodView& view, const Context& context, const GpuNames& asked) {
  const auto of_plugin = [](const auto& request) {
    return request.first.find('/') != std::string_view::npos;
  };
  const bool plainly_none =
      !view.containers.empty() && !view.requests_unknown && std::ranges::none_of(view.requests, of_plugin);
  if (plainly_none) return 0;
  return !asked.names.empty() || context.dialects.empty()
             ? asked.owners
             : ~uint64_t{0} >> (kMaxDialectObjects - context.dialects.size());
}

// A kubelet's first report on a pod has a start time, whether it has admitted the pod or not. Its other
// reasons to reject one, such as OutOfcpu, say nothing about the device plugin.
void ReadAdmission(const PodView& view, const Context& context, HandOff& hand_off) {
  constexpr std::string_view kOutOf = "OutOf";
  constexpr size_t kMaxRejection = 240;
  const std::string_view phase = view.status["phase"].Text();
  hand_off.awaited = phase == "Pending" && !view.status["startTime"].present() &&
                     FindCondition(view.status, "PodScheduled").present();
  hand_off.stopping = IsStopping(view);
  if (phase != "Failed") return;
  const std::string_view reason = view.status["reason"].Text();
  if (reason == "UnexpectedAdmissionError" ||
      (reason.starts_with(kOutOf) && context.IsGpuResource(reason.substr(kOutOf.size())))) {
    const std::string message = view.status["message"].String();
    hand_off.rejection =
        documents::Printable(std::string(reason) + (message.empty() ? "" : ": " + message), kMaxRejection);
    const auto says = [&](std::string_view words) { return message.find(words) != std::string::npos; };
    if (std::ranges::any_of(kRefusalsByASoundPlugin, says)) hand_off.spoiled = true;
  }
}

// What the pod's annotations say that it holds.
void ReadRecordedUse(const PodView& view, const Context& context, const GpuNames& asked, Pod& pod) {
  GpuUse& use = pod.gpu = {.whole_gpus = WholeGpus(view, context)};
  const Dialect* broken = nullptr;
  ForEachBit(RecordKeepers(view, context, asked), [&](int i) {
    const Dialect& dialect = *context.dialects[i];
    if (std::ranges::count(use.cards, dialect.family(), &CardUse::family) > 0) return;
    std::optional<RecordReading> record = dialect.ReadRecord(view);
    if (!record) return;
    use.recorded_by = dialect.id();
    pod.hand_off.record_unread =
        dialect.RecordUnread(view) || (pod.hand_off.record_unread && !use.cards.empty());
    pod.hand_off.jams_plugin = pod.hand_off.jams_plugin || record->jams_plugin;
    if (record->cards && !WithinLimits(*record->cards)) {
      view.annotations.Warn("its allocation record holds impossible amounts");
      record->cards.reset();
    }
    if (!record->cards) broken = &dialect;
    if (!record->cards || record->cards->empty()) return;
    std::vector<CardUse>& cards = *record->cards;
    for (CardUse& card : cards) card.family = dialect.family();
    if (const std::optional<GpuRequest> request = dialect.ReadRequest(view).request) {
      for (const ContainerRequest& container : request->containers)
        ChargeAtLeast(container, dialect.family(), cards);
    }
    if (use.cards.empty()) return use.cards.swap(cards);
    std::ranges::move(cards, std::back_inserter(use.cards));
  });
  GuessMissingCards(view, context, asked, use);
  // With a broken record and no request, nothing says how little it holds.
  if (broken != nullptr && use.cards.empty()) use.cards = {WholeUnknownCard(broken->family())};
  if (!WithinLimits(use.cards)) use.cards = {WholeUnknownCard(use.cards.front().family)};
}

CardUse ReadStoredCard(const Field& entry) {
  const auto number = [&](std::string_view key, int64_t least, int64_t most) {
    return entry[key].Integer(least, most).value_or(least);
  };
  const auto small = [&](std::string_view key, int32_t least, int32_t most) {
    return static_cast<int32_t>(number(key, least, most));
  };
  constexpr int32_t kAny = std::numeric_limits<int32_t>::max();
  CardUse use{.card_id = entry["id"].String(),
              .card_index = small("index", -1, kAny),
              .position = small("container", 0, kAny),
              .kind = static_cast<ContainerKind>(small("kind", 0, 2)),
              .memory = number("memory", 0, kMaxCardMemory),
              .memory_percent = small("percent", 0, 100),
              .cores = small("cores", 0, kMaxCardUnits),
              .family = entry["family"].String()};
  if (const Field profile = entry["profile"]; profile.present()) {
    Instance instance{profile.String(), number("instanceMemory", 0, kMaxCardMemory),
                      small("instanceCores", 0, 100)};
    for (const Field& counter : entry["counters"].Items()) {
      instance.counters.push_back(
          {static_cast<int32_t>(counter["index"].Integer(0, kMaxCountersPerCard - 1).value_or(0)),
           counter["amount"].Integer(1, kMaxCardMemory).value_or(1)});
    }
    std::ranges::sort(instance.counters, {}, &CounterUse::counter);
    if (!instance.counters.empty()) use.instance = Immutable(std::move(instance));
  }
  return use;
}

// What kAllocationCondition says, if it is about this pod on this node. The server keeps it in a bound pod's
// status, and server/live/records/pod_records.cc writes it.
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
    for (const Field& entry : record["cards"].Items()) use.cards.push_back(ReadStoredCard(entry));
  });
  if (!readable) return std::nullopt;
  return stored;
}

// An allocation that was stored without its instances has those of the record. It took two instances of one
// card for a card that is unknown, and dropped those of init containers, which outlive them.
void AddRecordedInstances(const std::vector<CardUse>& recorded, GpuUse& stored) {
  std::vector<CardUse>& cards = stored.cards;
  if (std::ranges::any_of(cards, [](const CardUse& use) { return bool{use.instance}; })) return;
  for (const CardUse& entry : recorded) {
    if (!entry.instance) continue;
    const auto of_container = [&](const CardUse& use) { return use.position == entry.position; };
    const auto on_card = [&](const CardUse& use) {
      return of_container(use) && use.card_id == entry.card_id;
    };
    const auto same =
        std::ranges::find_if(cards, [&](const CardUse& use) { return on_card(use) && !use.instance; });
    if (same == cards.end()) {
      if (stored.init_ended) cards.push_back(entry);
      continue;
    }
    same->instance = entry.instance;
    if (entry.kind == ContainerKind::kApp) same->kind = entry.kind;
    if (std::ranges::count_if(cards, on_card) > 1)
      std::erase_if(cards, [&](const CardUse& use) { return of_container(use) && !use.names_card(); });
  }
}

void PreferStored(GpuUse stored, const PodView& view, const Context& context, const GpuNames& asked,
                  Pod& pod) {
  AddRecordedInstances(pod.gpu.cards, stored);
  stored.whole_gpus = pod.gpu.whole_gpus;
  GuessMissingCards(view, context, asked, stored);
  const Dialect* dialect =
      context.Find(stored.recorded_by, stored.cards.empty() ? "" : stored.cards.front().family);
  pod.hand_off.record_unread = dialect != nullptr && dialect->RecordUnread(view);
  pod.hand_off.spoiled = dialect != nullptr && !stored.init_ended && !SameCards(stored.cards, pod.gpu.cards);
  pod.gpu = std::move(stored);
}

}  // namespace

CardUse OnUnknownCard(const ContainerRequest& container, const std::string& family) {
  return {.position = container.position,
          .kind = container.kind,
          .memory = container.memory,
          .memory_percent = container.memory_percent,
          .cores = container.cores,
          .family = family};
}

bool IsStopping(const PodView& view) {
  return view.root["metadata"]["deletionGracePeriodSeconds"].Integer(0, kTooMuch) > 0;
}

void ReadGpuUse(const PodView& view, const Context& context, Pod& pod) {
  const GpuNames asked(view, context);
  ReadRecordedUse(view, context, asked, pod);
  if (std::optional<GpuUse> stored = ReadStoredAllocation(view, context, pod))
    PreferStored(*std::move(stored), view, context, asked, pod);
  GpuUse& use = pod.gpu;
  use.counted = std::ranges::any_of(asked.names, [&](const GpuNames::Name& name) {
    return name.role.counted && name.name != context.options.whole_gpu_resource;
  });
  if (use.any()) ReadAdmission(view, context, pod.hand_off);
  if (use.recorded_by->one_gpu_container && use.cards.size() > 1 &&
      use.cards.front().position != use.cards.back().position)
    pod.hand_off.spoiled = true;
  const auto ended = [&](const CardUse& card) {
    const auto position = static_cast<size_t>(card.position);
    return card.kind == ContainerKind::kInit && position < view.containers.size() &&
           view.containers[position].ended;
  };
  if (std::erase_if(use.cards, ended) > 0) use.init_ended = true;
}

}  // namespace cardroom::kube
