// A node's cards, as HAMi's device plugin lists them.
#include <algorithm>
#include <limits>
#include <map>

#include "absl/strings/ascii.h"
#include "adapters/dialects/hami/dialect.h"
#include "adapters/documents/printable.h"
#include "adapters/kube/text.h"
#include "adapters/kube/views.h"

namespace cardroom::hami {
namespace {

using kube::Field;
using Evidence = kube::NodeReading::Evidence;

constexpr std::string_view kRegister = "hami.io/node-nvidia-register";
constexpr std::string_view kScores = "hami.io/node-nvidia-score";
constexpr std::string_view kCordon = "hami.io/device-cordon";
constexpr std::string_view kHandshake = "hami.io/node-handshake";

// Since v2.8. The plugin leaves out zero values, so no `health` means unhealthy.
Card ReadJsonCard(const Field& card) {
  const auto count = [&](std::string_view key) {
    return static_cast<int32_t>(card[key].Integer(0, std::numeric_limits<int32_t>::max()).value_or(0));
  };
  return {.id = card["id"].String(),
          .index = count("index"),
          .model = card["type"].String(),
          .mode = card["mode"].String(),
          .numa = card["numa"].Int32().value_or(0),
          .memory = count("devmem") * kMiB,
          .cores = count("devcore"),
          .slots = count("count"),
          .healthy = card["health"].Bool().value_or(false)};
}

// Before v2.8: `id,count,devmem,devcore,type,numa,health`, and since v2.5 `,index,mode`.
std::optional<Card> ParseCommaCard(std::string_view text) {
  const std::vector<std::string_view> parts = kube::Split(text, ',');
  if (parts.size() != 7 && parts.size() != 9) return std::nullopt;
  const bool extended = parts.size() == 9;
  const auto slots = kube::ParseCount(parts[1]);
  const auto memory = kube::ParseCount(parts[2]);
  const auto cores = kube::ParseCount(parts[3]);
  const auto numa = parts[5] == "-1" ? -1 : kube::ParseCount(parts[5]);
  const auto healthy = kube::ParseBool(parts[6]);
  const auto index = extended ? kube::ParseCount(parts[7]) : 0;
  if (!slots || !memory || !cores || !numa || !healthy || !index) return std::nullopt;
  return Card{.id = std::string(parts[0]),
              .index = *index,
              .model = std::string(parts[4]),
              .mode = std::string(extended ? parts[8] : "hami-core"),
              .numa = *numa,
              .memory = *memory * kMiB,
              .cores = *cores,
              .slots = *slots,
              .healthy = *healthy};
}

// Returns what is wrong with the registration, if anything.
std::optional<std::string> ReadCards(const Field& registration, std::vector<Card>& cards) {
  const std::string_view text = kube::Trim(registration.Text());
  if (text.starts_with('[')) {
    return registration.ReadJson([&](const Field& list) {
      for (const Field& card : list.Items()) cards.push_back(ReadJsonCard(card));
    });
  }
  for (const std::string_view piece : kube::Split(text, ':')) {
    if (piece.empty()) continue;
    std::optional<Card> card = ParseCommaCard(kube::Trim(piece));
    if (!card) return "expected id,count,devmem,devcore,type,numa,health, found " + documents::Quoted(piece);
    cards.push_back(*std::move(card));
  }
  return std::nullopt;
}

// Scores only rank cards that fit, so unreadable ones cost the node nothing but a warning.
std::vector<CardLink> ReadLinks(const Field& scores, const std::vector<Card>& cards) {
  if (!scores.present() || cards.size() > kMaxCardsPerNode) return {};
  const auto position = [&](std::string_view id) {
    return static_cast<int32_t>(std::ranges::find(cards, id, &Card::id) - cards.begin());
  };
  std::map<std::pair<int32_t, int32_t>, int32_t> best;
  const bool readable = scores.ReadJsonOrWarn([&](const Field& list) {
    for (const Field& entry : list.Items()) {
      const int32_t from = position(entry["uuid"].Text());
      for (const Field& score : entry["score"].Members()) {
        const int32_t to = position(score.key());
        if (from == to || std::max(from, to) == std::ssize(cards)) continue;
        int32_t& link = best[std::minmax(from, to)];
        link = std::max(link, static_cast<int32_t>(score.Integer(0, kMaxCardUnits).value_or(0)));
      }
    }
  });
  if (!readable) return {};
  std::vector<CardLink> links;
  for (const auto& [pair, score] : best) links.push_back({pair.first, pair.second, score});
  return links;
}

bool IsMig(const Card& card) { return card.mode == "mig"; }

// The registration outlives the plugin; only the allocatable shows that it is running.
std::string WhyUnusable(const std::vector<Card>& cards, const kube::NodeView& node, const Options& options) {
  if (cards.empty()) return "HAMi's device plugin is not ready: it lists no cards";
  if (std::ranges::all_of(cards, IsMig)) return "its cards are in MIG mode, which Cardroom does not allocate";
  if (std::ranges::all_of(cards, &Card::unsupported))
    return "its cards are another vendor's, and Cardroom allocates only NVIDIA's";
  if (kube::AmountOf(node.allocatable, options.count_resource) > 0) return "";
  return "HAMi's device plugin is not ready: the node has no allocatable " +
         documents::Printable(options.count_resource);
}

Inventory ReadRegistration(const kube::NodeView& node, const Options& options) {
  const Field registration = node.annotations[kRegister];
  Inventory inventory{.dialect = &kTraits, .one_at_a_time = true};
  if (const auto problem = ReadCards(registration, inventory.cards)) {
    registration.Warn(*problem);
    return {.dialect = &kTraits, .unusable = "its annotation " + std::string(kRegister) + " is unreadable"};
  }
  std::vector<std::string> cordoned = kube::CommaList(node.annotations[kCordon].Text());
  std::ranges::sort(cordoned);
  for (Card& card : inventory.cards) {
    card.cordoned = std::ranges::binary_search(cordoned, card.id);
    card.unsupported = IsMig(card) || absl::AsciiStrToLower(card.model).find("nvidia") == std::string::npos;
  }
  inventory.links = ReadLinks(node.annotations[kScores], inventory.cards);
  inventory.unusable = WhyUnusable(inventory.cards, node, options);
  inventory.totals = {
      {options.count_resource, kube::SumOverCards(inventory, &Card::slots)},
      {options.memory_resource, kube::SumOverCards(inventory, &Card::memory) / kMiB / options.memory_factor},
      {options.memory_percentage_resource, 100 * std::ssize(inventory.cards)},
      {options.cores_resource, kube::SumOverCards(inventory, &Card::cores)}};
  return inventory;
}

// Whether the labels of NVIDIA's feature discovery account for every device, as they do under NVIDIA's
// plugin.
bool MatchesDiscoveryLabels(const kube::NodeView& node, const Options& options) {
  const int64_t cards = kube::ParseCount(node.labels["nvidia.com/gpu.count"].Text()).value_or(0);
  const int64_t replicas = kube::ParseCount(node.labels["nvidia.com/gpu.replicas"].Text()).value_or(1);
  return cards * replicas == node.Capacity(options.count_resource);
}

// NVIDIA's own plugin advertises the same resource, but one for each card where HAMi's has one for each slot.
bool PluginIsLive(const Inventory& registered, const kube::NodeView& node, const Options& options) {
  if (kube::AmountOf(node.allocatable, options.count_resource) == 0) return false;
  const int64_t devices = node.Capacity(options.count_resource);
  const int64_t slots = kube::SumOverCards(registered, &Card::slots);
  const int64_t cards = std::ssize(registered.cards);
  return devices == slots || ((devices > cards || slots <= cards) && !MatchesDiscoveryLabels(node, options));
}

// HAMi's scheduler leaves its handshake on nodes without GPUs too, so slots must come with it.
bool ShowsPlugin(const kube::NodeView& node, const Options& options) {
  if (kube::AmountOf(node.allocatable, options.count_resource) == 0 || MatchesDiscoveryLabels(node, options))
    return false;
  return std::ranges::any_of(std::array{kHandshake, kScores, kCordon, kLockAnnotation},
                             [&](std::string_view key) { return node.annotations[key].present(); }) ||
         node.allocatable.contains(options.memory_resource) ||
         node.allocatable.contains(options.cores_resource);
}

// Whether another vendor's plugin lists its devices in this node annotation.
bool IsForeignRegistration(std::string_view annotation) {
  return annotation.starts_with("hami.io/node-register-") ||
         (annotation.starts_with("hami.io/node-") && annotation.ends_with("-register") &&
          annotation != kRegister);
}

std::string_view ForeignDevicesOf(const kube::NodeView& node) {
  for (const auto& [name, amount] : node.allocatable) {
    if (const std::string_view devices = ForeignDevices(name); amount > 0 && !devices.empty()) return devices;
  }
  const bool registered = std::ranges::any_of(node.annotations.Members(), IsForeignRegistration, &Field::key);
  return registered ? "another vendor's devices" : "";
}

}  // namespace

kube::NodeReading ReadNode(const kube::NodeView& node, const Options& options) {
  if (node.annotations[kRegister].present()) {
    Inventory registered = ReadRegistration(node, options);
    const bool live = PluginIsLive(registered, node, options);
    return {live ? Evidence::kLive : Evidence::kLeftOver, std::move(registered)};
  }
  const bool shows_plugin = ShowsPlugin(node, options);
  if (const std::string_view devices = ForeignDevicesOf(node); !shows_plugin && !devices.empty()) {
    return {Evidence::kForeign,
            {.dialect = &kTraits,
             .unusable = "it has " + std::string(devices) +
                         "; Cardroom allocates no MIG instances and no other vendor's devices"}};
  }
  return {
      shows_plugin ? Evidence::kSign : Evidence::kNone,
      {.dialect = &kTraits,
       .unusable = "HAMi's device plugin is not ready: it has not registered its cards (if the node runs a "
                   "plain device plugin, label it cardroom.io/dialect=plain)"}};
}

}  // namespace cardroom::hami
