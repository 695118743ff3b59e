// The devices of plain plugins, and what the labels of NVIDIA's feature discovery say that one of them is.
#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "adapters/kube/readers.h"
#include "adapters/kube/text.h"
#include "core/base/text.h"
#include "core/model/mig_size.h"

namespace cardroom::kube {
namespace {

constexpr std::string_view kNvidiaDomain = "nvidia.com/";
constexpr std::string_view kNvidiaGpu = "nvidia.com/gpu";
constexpr std::string_view kMigPrefix = "nvidia.com/mig-";
constexpr std::string_view kRenamed = ".shared";
constexpr int32_t kMostReplicas = 10'000;

// The labels about one resource. They go by its name before any renaming.
class Discovery {
 public:
  Discovery(const Labels& labels, std::string_view name) : labels_(labels), name_(name) {}

  std::string_view Text(std::string_view key) const {
    return labels_.Get(absl::StrCat(Absl(name_), ".", Absl(key))).value_or("");
  }
  int32_t Count(std::string_view key) const { return ParseCount(Text(key)).value_or(0); }

 private:
  const Labels& labels_;
  std::string_view name_;
};

// The 3 of "3g.40gb", or 0.
int32_t SlicesIn(std::string_view profile) {
  return ParseCount(profile.substr(0, profile.find('g'))).value_or(0);
}

void ReadInstanceSize(const Discovery& own, std::string_view name, std::string_view product,
                      CountedDevices& devices) {
  constexpr std::string_view kInProduct = "-MIG-";
  std::string_view profile;
  if (name.starts_with(kMigPrefix)) {
    profile = name.substr(kMigPrefix.size());
  } else if (const size_t at = product.find(kInProduct); at != std::string_view::npos) {
    profile = product.substr(at + kInProduct.size());
  }
  // An instance may be split further, into compute instances.
  int32_t slices = own.Count("slices.ci");
  if (slices == 0) slices = own.Count("slices.gi");
  if (slices == 0) slices = SlicesIn(profile);
  if (slices == 0) return;
  devices.whole = SlicesOfCard(product, profile);
  devices.parts = std::min(slices, devices.whole);
}

// Without labels, a renamed replica is priced at the most that it can be: half of its card.
int32_t ReplicasOf(const Discovery& own, bool renamed, int64_t capacity) {
  const int32_t unshared = own.Count("count");
  const int32_t replicas = own.Count("replicas");
  if (replicas > 1) return std::min(replicas, kMostReplicas);
  if (!renamed) return 1;
  return unshared > 0 ? static_cast<int32_t>(std::clamp<int64_t>(capacity / unshared, 2, kMostReplicas)) : 2;
}

void ReadNvidiaLabels(const NodeView& view, const Labels& labels, CountedDevices& devices) {
  std::string_view name = devices.as_whole_gpus ? kNvidiaGpu : devices.resource;
  const bool renamed = name.ends_with(kRenamed);
  if (renamed) name.remove_suffix(kRenamed.size());
  const Discovery own(labels, name);
  const std::string_view product = labels.Get(kProductLabel).value_or(own.Text("product"));
  ReadInstanceSize(own, name, product, devices);
  const int32_t replicas = ReplicasOf(own, renamed, view.Capacity(devices.resource));
  devices.whole *= replicas;
  if (devices.as_whole_gpus)
    devices.model = product.empty() && !devices.are_cards() ? devices.resource : product;

  const std::string_view strategy = own.Text("sharing-strategy");
  const bool mps =
      strategy.empty() ? replicas > 1 && labels.Get("nvidia.com/mps.capable") == "true" : strategy == "mps";
  devices.one_per_container = mps;
  const Field stated = view.labels[kOneReplicaLabel];
  if (!stated.present()) return;
  const std::optional<bool> one = ParseBool(stated.Text());
  if (!one) stated.WarnExpected("true or false");
  // Only where nothing says that they are shared may they be whole cards, or instances of their own.
  const bool unshared = replicas == 1 && !mps && !own.Text("replicas").empty();
  devices.one_per_container = one.value_or(true) && !unshared;
}

}  // namespace

std::vector<CountedDevices> ReadCountedDevices(const NodeView& view, const Labels& labels,
                                               const Context& context) {
  std::vector<CountedDevices> counted;
  for (const auto& [name, amount] : view.allocatable) {
    const ResourceRole role = context.names.RoleOf(name);
    const bool whole_gpus = name == context.options.whole_gpu_resource;
    // Those that are all unhealthy are still listed, so that their holders keep their price.
    if (!role.counted || (amount == 0 && (whole_gpus || view.Capacity(name) == 0))) continue;
    CountedDevices& devices =
        counted.emplace_back(CountedDevices{.resource = std::string(name),
                                            .count = std::min<int64_t>(amount, kMaxCardUnits),
                                            .model = std::string(name),
                                            .as_whole_gpus = whole_gpus});
    if (whole_gpus || name.starts_with(kNvidiaDomain)) {
      devices.family = "";
      ReadNvidiaLabels(view, labels, devices);
    } else if (role.owners != 0) {
      devices.family = context.dialects[std::countr_zero(role.owners)]->family();
    }
  }
  return counted;
}

}  // namespace cardroom::kube
