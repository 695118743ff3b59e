// What a pod asks of GPUs or holds of them, across the dialects and plain device plugins.
#include <algorithm>
#include <limits>
#include <set>

#include "adapters/documents/printable.h"
#include "adapters/kube/readers.h"

namespace cardroom::kube {
namespace {

std::vector<std::string_view> GpuResourceNames(const PodView& view, const Context& context) {
  std::vector<std::string_view> names;
  for (const auto& [name, amount] : view.requests) {
    if (amount > 0 && context.IsGpuResource(name)) names.push_back(name);
  }
  return names;
}

// At most one more than any node has.
int64_t WholeGpus(const PodView& view, const Context& context) {
  const int64_t count =
      view.requests_unknown ? kTooMuch : AmountOf(view.requests, context.options.whole_gpu_resource);
  return std::min<int64_t>(count, kMaxCardUnits + 1);
}

// The readings of the dialects that own every one of `names`.
std::vector<RequestReading> ReadRequests(const PodView& view, const Context& context,
                                         const std::vector<std::string_view>& names) {
  std::vector<RequestReading> readings;
  for (const auto& dialect : context.dialects) {
    if (std::ranges::all_of(names, [&](std::string_view name) { return dialect->OwnsResource(name); })) {
      readings.push_back(dialect->ReadRequest(view));
    }
  }
  return readings;
}

std::string MixedDialects(const std::vector<std::string_view>& names) {
  std::string list;
  for (const std::string_view name : names) list.append(list.empty() ? "" : ", ").append(name);
  return "its resources belong to different device plugins (" + documents::Printable(list) +
         "); ask one plugin only";
}

std::string FractionOfWholeGpu(const PodView& view, const Context& context) {
  for (const ContainerView& container : view.containers) {
    const Field count = container.Resource(context.options.whole_gpu_resource);
    if (const auto quantity = count.Amount(); quantity && !quantity->whole) {
      return count.Describe("counts whole cards, so it cannot be " + documents::Quoted(count.Text()));
    }
  }
  return "";
}

CardUse WholeUnknownCard() { return {.memory_percent = 100, .cores = 100}; }

// For a pod whose cards are unknown: what each container asks for, or else a whole card. A pod that names no
// whole GPUs counts as having as many as it asks for cards.
void GuessCards(const PodView& view, const Context& context, GpuUse& use) {
  if (view.requests_unknown) return use.cards.push_back(WholeUnknownCard());
  const std::vector<std::string_view> names = GpuResourceNames(view, context);
  if (names.empty()) return;
  const std::vector<RequestReading> readings = ReadRequests(view, context, names);
  const auto valid =
      std::ranges::find_if(readings, [](const RequestReading& r) { return r.invalid.empty() && r.request; });
  if (valid != readings.end()) {
    int64_t count = 0;
    for (const ContainerRequest& container : valid->request->containers) {
      use.cards.push_back(OnUnknownCard(container));
      count += container.cards;
    }
    if (use.whole_gpus == 0) use.whole_gpus = std::min<int64_t>(count, kMaxCardUnits + 1);
  } else if (readings.empty() ||
             std::ranges::any_of(readings, [](const auto& r) { return !r.invalid.empty(); })) {
    use.cards.push_back(WholeUnknownCard());
  }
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
void ChargeAtLeast(const ContainerRequest& asked, std::vector<CardUse>& cards) {
  std::set<std::pair<std::string, int32_t>> named;
  bool anywhere = false;
  for (CardUse& use : cards) {
    if (use.position != asked.position) continue;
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
  if (std::ssize(named) < asked.cards && !anywhere) cards.push_back(OnUnknownCard(asked));
}

// The dialects whose record counts: those that own one of the pod's resources. If none does, the resources
// may have names that the config lacks, and any record counts, unless the pod asks no device plugin for
// anything.
std::vector<const Dialect*> RecordKeepers(const PodView& view, const Context& context) {
  const std::vector<std::string_view> names = GpuResourceNames(view, context);
  std::vector<const Dialect*> dialects;
  const auto of_plugin = [](const auto& request) {
    return request.first.find('/') != std::string_view::npos;
  };
  const bool plainly_none =
      !view.containers.empty() && !view.requests_unknown && std::ranges::none_of(view.requests, of_plugin);
  if (plainly_none) return dialects;
  for (const auto& dialect : context.dialects) {
    if (names.empty() ||
        std::ranges::any_of(names, [&](std::string_view name) { return dialect->OwnsResource(name); }))
      dialects.push_back(dialect.get());
  }
  return dialects;
}

// A kubelet's first report on a pod has a start time, whether it has admitted the pod or not. Its other
// reasons to reject one, such as OutOfcpu, say nothing about the device plugin.
void ReadAdmission(const PodView& view, const Context& context, HandOff& hand_off) {
  constexpr std::string_view kOutOf = "OutOf";
  constexpr size_t kMaxRejection = 240;
  const std::string_view phase = view.status["phase"].Text();
  hand_off.awaited = phase == "Pending" && !view.status["startTime"].present() &&
                     FindCondition(view.status, "PodScheduled").present();
  hand_off.stopping = view.root["metadata"]["deletionGracePeriodSeconds"].Integer(0, kTooMuch) > 0;
  if (phase != "Failed") return;
  const std::string_view reason = view.status["reason"].Text();
  if (reason == "UnexpectedAdmissionError" ||
      (reason.starts_with(kOutOf) && context.IsGpuResource(reason.substr(kOutOf.size())))) {
    const std::string message = view.status["message"].String();
    hand_off.rejection =
        documents::Printable(std::string(reason) + (message.empty() ? "" : ": " + message), kMaxRejection);
  }
}

// What the pod's annotations say that it holds.
void ReadRecordedUse(const PodView& view, const Context& context, Pod& pod) {
  GpuUse& use = pod.gpu = {.whole_gpus = WholeGpus(view, context)};
  bool broken = false;
  for (const Dialect* dialect : RecordKeepers(view, context)) {
    std::optional<RecordReading> record = dialect->ReadRecord(view);
    if (!record) continue;
    use.recorded_by = dialect->id();
    pod.hand_off.record_unread = dialect->RecordUnread(view);
    if (record->cards && !WithinLimits(*record->cards)) {
      view.annotations.Warn("its allocation record holds impossible amounts");
      record->cards.reset();
    }
    broken = broken || !record->cards;
    if (!record->cards || record->cards->empty()) continue;
    use.cards = *std::move(record->cards);
    if (const std::optional<GpuRequest> request = dialect->ReadRequest(view).request) {
      for (const ContainerRequest& container : request->containers) ChargeAtLeast(container, use.cards);
    }
    break;
  }
  if (use.cards.empty()) GuessCards(view, context, use);
  // With a broken record and no request, nothing says how little it holds.
  if ((broken && use.cards.empty()) || !WithinLimits(use.cards)) use.cards = {WholeUnknownCard()};
}

CardUse ReadStoredCard(const Field& entry) {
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

void PreferStored(GpuUse stored, const PodView& view, const Context& context, Pod& pod) {
  stored.whole_gpus = pod.gpu.whole_gpus;
  if (stored.cards.empty()) GuessCards(view, context, stored);
  const Dialect* dialect = context.Find(stored.recorded_by);
  pod.hand_off.record_unread = dialect != nullptr && dialect->RecordUnread(view);
  pod.hand_off.spoiled = dialect != nullptr && !stored.init_ended && !SameCards(stored.cards, pod.gpu.cards);
  pod.gpu = std::move(stored);
}

}  // namespace

CardUse OnUnknownCard(const ContainerRequest& container) {
  return {.position = container.position,
          .kind = container.kind,
          .memory = container.memory,
          .memory_percent = container.memory_percent,
          .cores = container.cores};
}

std::optional<int64_t> ReadWholeAmount(const Field& resource, int64_t most, std::string_view rule,
                                       RequestReading& reading) {
  if (!resource.present()) return std::nullopt;
  const std::optional<Quantity> quantity = resource.Amount();
  if (quantity && quantity->whole && quantity->value <= most) return quantity->value;
  if (reading.invalid.empty()) {
    reading.invalid =
        resource.Describe(std::string(rule) + ", so it cannot be " + documents::Quoted(resource.Text()));
  }
  return std::nullopt;
}

void NoteMissingCount(const ContainerView& container, std::string_view count, int64_t cards,
                      RequestReading& reading) {
  if (!reading.missing_count.empty()) return;
  reading.missing_count = container.limits[count].Describe(
      "is missing, so the kubelet would not call the device plugin and the container would get no card; set "
      "it to " +
      std::to_string(cards) + ", or let Cardroom's webhook see the pod");
}

std::string MemoryRule(int32_t factor) {
  if (factor == 1) return "is a plain number in MiB (write 4096 for 4 GiB)";
  return "is a plain number in units of " + std::to_string(factor) + " MiB";
}

bool NamesGpuResource(const PodView& view, const Context& context) {
  return !GpuResourceNames(view, context).empty();
}

void ReadGpuDemand(const PodView& view, const Context& context, PendingSpec& pending) {
  const std::vector<std::string_view> names = GpuResourceNames(view, context);
  if (names.empty()) return;
  std::vector<RequestReading> readings = ReadRequests(view, context, names);
  const int64_t whole_gpus = WholeGpus(view, context);
  if (readings.empty() && (names.size() > 1 || whole_gpus == 0)) pending.invalid = MixedDialects(names);

  // What a pod demands of its cards in one dialect, the others and plain nodes would disregard.
  const bool particular = std::ranges::any_of(readings, &RequestReading::needs_cards);
  for (RequestReading& reading : readings) {
    if (reading.request && reading.request->containers.size() > kMaxGpuContainers) {
      reading.invalid = "more than " + std::to_string(kMaxGpuContainers) + " of its containers ask for GPUs";
    }
    if (pending.invalid.empty()) pending.invalid = reading.invalid;
    if (pending.invalid.empty() && !context.for_requests) pending.invalid = reading.missing_count;
    if (pending.unsupported.empty()) pending.unsupported = reading.unsupported;
    if (!pending.node_policy) pending.node_policy = reading.node_policy;
    if (reading.request && reading.needs_cards == particular)
      pending.gpu.push_back(*std::move(reading.request));
  }
  if (whole_gpus > 0 && !particular)
    pending.gpu.push_back({.dialect = &kPlainGpus, .whole_gpus = whole_gpus});
  if (pending.invalid.empty()) pending.invalid = FractionOfWholeGpu(view, context);
  if (!pending.invalid.empty() || !pending.unsupported.empty()) pending.gpu.clear();
}

void ReadGpuUse(const PodView& view, const Context& context, Pod& pod) {
  ReadRecordedUse(view, context, pod);
  if (std::optional<GpuUse> stored = ReadStoredAllocation(view, context, pod))
    PreferStored(*std::move(stored), view, context, pod);
  GpuUse& use = pod.gpu;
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
