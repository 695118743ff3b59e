// A node's cards, as HAMi's device plugin lists them.
#include <algorithm>
#include <limits>
#include <map>

#include "absl/strings/ascii.h"
#include "adapters/dialects/hami/dialect.h"
#include "adapters/dialects/hami/mig.h"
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

bool IsMig(const Card& card) { return card.mode == "mig"; }

// Returns what is wrong with the registration, if anything. `more` reads the rest of the latest card's JSON.
std::optional<std::string> ReadCards(const Field& registration, std::vector<Card>& cards,
                                     absl::FunctionRef<void(const Field&)> more) {
  const std::string_view text = kube::Trim(registration.Text());
  if (text.starts_with('[')) {
    return registration.ReadJson([&](const Field& list) {
      for (const Field& card : list.Items()) {
        cards.push_back(ReadJsonCard(card));
        more(card);
      }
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

Inventory Unreadable(const Field& registration, const std::string& problem) {
  registration.Warn(problem);
  return {.dialect = &kTraits,
          .unusable = "its annotation " + std::string(registration.key()) + " is unreadable"};
}

// The registration outlives the plugin; only the allocatable shows that it is running.
std::string WhyNotReady(const std::vector<Card>& cards, const kube::NodeView& node,
                        const std::string& count_resource, const std::string& plugin) {
  if (cards.empty()) return plugin + " is not ready: it lists no cards";
  if (kube::AmountOf(node.allocatable, count_resource) > 0) return "";
  return plugin + " is not ready: the node has no allocatable " + documents::Printable(count_resource);
}

std::string WhyUnusable(const std::vector<Card>& cards, const kube::NodeView& node, const Options& options) {
  if (cards.empty() || !std::ranges::all_of(cards, &Card::unsupported))
    return WhyNotReady(cards, node, options.count_resource, "HAMi's device plugin");
  if (std::ranges::all_of(cards, IsMig))
    return "its cards are in MIG mode and list no profiles; Cardroom allocates MIG instances from HAMi v2.10 "
           "on";
  return "its cards are another vendor's, but are registered as NVIDIA's";
}

Inventory ReadRegistration(const kube::NodeView& node, const Options& options) {
  const Field registration = node.annotations[kRegister];
  Inventory inventory{.dialect = &kTraits, .one_at_a_time = true};
  Immutable<Geometry> latest;
  const auto read_profiles = [&](const Field& entry) {
    Card& card = inventory.cards.back();
    if (!IsMig(card) || !entry["migProfiles"].present()) return;
    latest = card.geometry = ReadGeometry(entry["migProfiles"], latest);
    card.sharing = Sharing::kInstances;
  };
  if (const auto problem = ReadCards(registration, inventory.cards, read_profiles))
    return Unreadable(registration, *problem);
  std::vector<std::string> cordoned = kube::CommaList(node.annotations[kCordon].Text());
  std::ranges::sort(cordoned);
  for (Card& card : inventory.cards) {
    card.cordoned = std::ranges::binary_search(cordoned, card.id);
    card.unsupported = (IsMig(card) && !card.geometry) ||
                       absl::AsciiStrToLower(card.model).find("nvidia") == std::string::npos;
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

// A vendor's own plugin may advertise the same resource, but one for each card where HAMi's has one for each
// slot.
bool PluginIsLive(const Inventory& registered, const kube::NodeView& node, const std::string& count_resource,
                  bool matches_labels) {
  if (kube::AmountOf(node.allocatable, count_resource) == 0) return false;
  const int64_t devices = node.Capacity(count_resource);
  const int64_t slots = kube::SumOverCards(registered, &Card::slots);
  const int64_t cards = std::ssize(registered.cards);
  return devices == slots || ((devices > cards || slots <= cards) && !matches_labels);
}

// Whether another vendor's plugin lists its devices in this node annotation.
bool IsVendorsRegistration(std::string_view annotation) {
  return annotation.starts_with("hami.io/node-register-") ||
         (annotation.starts_with("hami.io/node-") && annotation.ends_with("-register") &&
          annotation != kRegister);
}

// HAMi's scheduler leaves its handshake on nodes without GPUs too, so slots must come with it.
bool ShowsPlugin(const kube::NodeView& node, const Options& options) {
  if (kube::AmountOf(node.allocatable, options.count_resource) == 0 || MatchesDiscoveryLabels(node, options))
    return false;
  // Every vendor's plugin has the same lock.
  const bool own_lock = node.annotations[kLockAnnotation].present() &&
                        std::ranges::none_of(node.annotations.Members(), IsVendorsRegistration, &Field::key);
  return own_lock ||
         std::ranges::any_of(std::array{kHandshake, kScores, kCordon},
                             [&](std::string_view key) { return node.annotations[key].present(); }) ||
         node.allocatable.contains(options.memory_resource) ||
         node.allocatable.contains(options.cores_resource);
}

void ApplyVendor(const Vendor& vendor, const kube::NodeView& node, std::vector<Card>& cards) {
  const Field stated = vendor.chip ? node.annotations["hami-vnpu-core"] : node.annotations.Absent();
  const bool soft_split = stated.present() ? stated.Text() == "true" : vendor.chip && vendor.chip->soft_split;
  for (Card& card : cards) {
    card.family = vendor.word;
    card.sharing = vendor.sharing;
    if (vendor.chip) card.mode = soft_split ? kSoftSplit : "templates";
    // A chip registers its AI cores, which no request counts.
    if (vendor.chip || vendor.sharing == Sharing::kSlots) card.cores = 100;
    // Memory only measures the slots of such a card, and it need not state any.
    if (vendor.sharing == Sharing::kSlots)
      card.memory = std::max(card.memory, std::clamp(card.slots, 1, kMaxCardUnits) * kMiB);
  }
}

// `groups` is beside the cards.
std::vector<CardLink> LinksWithin(const std::vector<std::string>& groups) {
  std::vector<CardLink> links;
  for (int32_t a = 0; a < std::ssize(groups) && groups.size() <= kMaxCardsPerNode; ++a) {
    for (int32_t b = a + 1; b < std::ssize(groups); ++b) {
      if (!groups[a].empty() && groups[a] == groups[b]) links.push_back({a, b, 1});
    }
  }
  return links;
}

Inventory ReadRegistration(const kube::NodeView& node, const Vendor& vendor, const std::string& plugin) {
  const Field registration = node.annotations[vendor.registration];
  Inventory inventory{.dialect = &kTraits, .one_at_a_time = true};
  std::vector<std::string> groups;
  const auto read_group = [&](const Field& entry) {
    if (!vendor.group_key.empty()) groups.push_back(entry["custominfo"][vendor.group_key].String());
  };
  if (const auto problem = ReadCards(registration, inventory.cards, read_group))
    return Unreadable(registration, *problem);
  if (vendor.chip && vendor.chip->in_pairs && inventory.cards.size() > kMaxCardsInPairs)
    return Unreadable(registration, "more than " + std::to_string(kMaxCardsInPairs) + " chips");
  ApplyVendor(vendor, node, inventory.cards);
  inventory.links = LinksWithin(groups);
  inventory.unusable = WhyNotReady(inventory.cards, node, vendor.count_resource, plugin);
  inventory.totals = {{vendor.count_resource, kube::SumOverCards(inventory, &Card::slots)}};
  // What a plugin means by the other two, if it advertises them, only the kubelet's sums can show.
  for (const std::string& name : {vendor.memory_resource, vendor.cores_resource}) {
    if (node.allocatable.contains(name)) inventory.totals.push_back({name, kube::kTooMuch});
  }
  return inventory;
}

}  // namespace

kube::NodeReading ReadNode(const kube::NodeView& node, const Options& options) {
  if (node.annotations[kRegister].present()) {
    Inventory registered = ReadRegistration(node, options);
    const bool live =
        PluginIsLive(registered, node, options.count_resource, MatchesDiscoveryLabels(node, options));
    return {live ? Evidence::kLive : Evidence::kLeftOver, std::move(registered)};
  }
  return {
      ShowsPlugin(node, options) ? Evidence::kSign : Evidence::kNone,
      {.dialect = &kTraits,
       .unusable = "HAMi's device plugin is not ready: it has not registered its cards (if the node runs a "
                   "plain device plugin, label it cardroom.io/dialect=plain)"}};
}

kube::NodeReading ReadNode(const kube::NodeView& node, const Vendor& vendor) {
  const bool registered = node.annotations[vendor.registration].present();
  if (!registered && kube::AmountOf(node.allocatable, vendor.count_resource) == 0) return {};
  const std::string plugin = "HAMi's device plugin for " + vendor.word;
  if (!registered) {
    const bool shares = kube::AmountOf(node.allocatable, vendor.memory_resource) > 0 ||
                        kube::AmountOf(node.allocatable, vendor.cores_resource) > 0;
    return {
        shares ? Evidence::kSign : Evidence::kTrace,
        {.dialect = &kTraits,
         .unusable = plugin + " has not registered its cards (if the node runs a plain device plugin, add " +
                     documents::Printable(vendor.count_resource) + " to kubernetes.countedResources)"}};
  }
  Inventory inventory = ReadRegistration(node, vendor, plugin);
  const bool live = PluginIsLive(inventory, node, vendor.count_resource, false);
  return {live ? Evidence::kLive : Evidence::kLeftOver, std::move(inventory)};
}

}  // namespace cardroom::hami
