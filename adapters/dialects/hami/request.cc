// A pod's request, as HAMi's webhook completes it and its scheduler reads it.
#include <algorithm>
#include <map>

#include "adapters/dialects/hami/dialect.h"
#include "adapters/documents/printable.h"
#include "adapters/kube/text.h"
#include "adapters/kube/views.h"

namespace cardroom::hami {
namespace {

using kube::Field;

int32_t AtMost100(int64_t percent) { return static_cast<int32_t>(std::min<int64_t>(percent, 100)); }
bool IsFraction(std::optional<int64_t> percent) { return percent > 0 && percent < 100; }

// Keeps the first fault in `reading`.
std::optional<ContainerRequest> ReadContainer(const kube::ContainerView& container, const Options& options,
                                              std::string_view memory_rule, kube::RequestReading& reading) {
  const auto read = [&](std::string_view name, int64_t most, std::string_view rule) {
    return kube::ReadWholeAmount(container.Resource(name), most, rule, reading);
  };
  constexpr std::string_view kPercentRule = "is a whole percentage";
  const auto count = read(options.count_resource, kMaxCardUnits, "counts whole cards");
  const auto memory =
      read(options.memory_resource, kMaxCardMemory / kMiB / options.memory_factor, memory_rule);
  const auto percent = read(options.memory_percentage_resource, kube::kTooMuch, kPercentRule);
  const auto cores = read(options.cores_resource, kube::kTooMuch, kPercentRule);
  const int64_t cards = count.value_or(memory || percent || cores ? options.default_cards : 0);
  if (cards == 0) return std::nullopt;
  if (!count) kube::NoteMissingCount(container, options.count_resource, cards, reading);

  ContainerRequest request{
      .position = container.position, .kind = container.kind, .cards = static_cast<int32_t>(cards)};
  if (memory > 0) {
    request.memory = *memory * options.memory_factor * kMiB;
  } else if (percent > 0) {
    request.memory_percent = AtMost100(*percent);
  } else if (options.default_memory_mib > 0) {
    request.memory = options.default_memory_mib * kMiB;
  } else {
    request.memory_percent = 100;
  }
  const bool exclusive = percent ? percent == 100 : !memory;
  request.cores = AtMost100(cores.value_or(exclusive ? 100 : options.default_cores));
  if (!count || memory > 0 || IsFraction(percent) || IsFraction(cores)) reading.needs_cards = true;
  return request;
}

CardFilter ReadFilter(const Field& annotations) {
  CardFilter filter{.models = kube::CommaList(annotations["nvidia.com/use-gputype"].Text()),
                    .not_models = kube::CommaList(annotations["nvidia.com/nouse-gputype"].Text()),
                    .ids = kube::CommaList(annotations["nvidia.com/use-gpuuuid"].Text()),
                    .not_ids = kube::CommaList(annotations["nvidia.com/nouse-gpuuuid"].Text())};
  if (const Field modes = annotations["nvidia.com/vgpu-mode"]; modes.present()) filter.modes = modes.String();
  return filter;
}

// A list sorts by its keys in the order written. Without binpack or spread it spreads.
void ReadCardPolicy(const Field& annotation, GpuRequest& request) {
  const std::vector<std::string> policies = kube::CommaList(annotation.Text());
  CardPreference& preference = request.preference;
  for (const std::string& policy : policies) {
    if (policy == "mutex") request.empty_cards = true;
    if (policy == "topology-aware") preference.topology_aware = true;
    if (preference.policy) continue;
    if (policy == "numa") preference.high_numa_first = true;
    if (policy == "binpack") preference.policy = CardPolicy::kBinpack;
    if (policy == "spread") preference.policy = CardPolicy::kSpread;
  }
  if (!policies.empty() && !preference.policy) preference.policy = CardPolicy::kSpread;
}

// `slot=2,core=0,memory=5`: each key once, and not all 0.
bool ParseWeights(std::string_view text, CardPreference& preference) {
  std::map<std::string_view, int32_t*> unset = {{"slot", &preference.slot_weight},
                                                {"core", &preference.core_weight},
                                                {"memory", &preference.memory_weight}};
  for (const std::string_view entry : kube::Split(text, ',')) {
    const std::vector<std::string_view> parts = kube::Split(entry, '=');
    const auto key = unset.find(kube::Trim(parts.front()));
    const std::optional<int32_t> weight = kube::ParseCount(kube::Trim(parts.back()));
    if (parts.size() != 2 || key == unset.end() || !weight || *weight > kMaxCardUnits) return false;
    *key->second = *weight;
    unset.erase(key);
  }
  return unset.empty() && preference.slot_weight + preference.core_weight + preference.memory_weight > 0;
}

}  // namespace

void ReadPolicies(const Field& annotations, kube::RequestReading& reading) {
  GpuRequest& request = *reading.request;
  ReadCardPolicy(annotations["hami.io/gpu-scheduler-policy"], request);
  if (const Field policy = annotations["hami.io/node-scheduler-policy"]; policy.present()) {
    reading.node_policy = policy.Text() == "spread" ? NodePolicy::kSpread : NodePolicy::kBinpack;
  }
  const Field weights = annotations["hami.io/device-scoring-weights"];
  if (weights.present() && !ParseWeights(weights.Text(), request.preference) && reading.invalid.empty()) {
    reading.invalid = weights.Describe("expected weights such as slot=2,core=0,memory=5, not all 0, found " +
                                       documents::Quoted(weights.Text()));
  }
}

kube::RequestReading ReadRequest(const kube::PodView& pod, const Options& options) {
  kube::RequestReading reading;
  GpuRequest request{.dialect = &kTraits};
  const std::string memory_rule = kube::MemoryRule(options.memory_factor);
  for (const kube::ContainerView& container : pod.containers) {
    if (const auto asked = ReadContainer(container, options, memory_rule, reading))
      request.containers.push_back(*asked);
  }
  if (request.containers.empty()) return reading;
  request.filter = ReadFilter(pod.annotations);
  request.same_numa = kube::ParseBool(pod.annotations["nvidia.com/numa-bind"].Text()).value_or(false);
  // A plain node does not say which cards it has.
  const bool several =
      std::ranges::any_of(request.containers, [](const ContainerRequest& c) { return c.cards > 1; });
  if (request.filter != CardFilter{} || (request.same_numa && several)) reading.needs_cards = true;
  reading.request = std::move(request);
  ReadPolicies(pod.annotations, reading);
  return reading;
}

}  // namespace cardroom::hami
