#include "core/usage/usage.h"

#include <algorithm>
#include <bit>

#include "core/usage/claim_users.h"
#include "core/view/card_usage.h"

namespace cardroom {
namespace {

// Adds some counted devices to what a pod has.
void AddDevices(const CountedDevices& devices, int64_t count, GpuUser& user) {
  if (count <= 0) return;
  const int64_t share = devices.ShareOf(count);
  if (user.amount.pods == 0)
    user = {.amount = {.pods = 1}, .memory_part = devices.ShareOf(1), .model = devices.model};
  user.amount.share += share;
  user.amount.cores += share / 10;
  user.cards += count;
}

GpuUser UserOfCards(const CardUsage& usage, int64_t cards, int64_t card_memory) {
  return {.amount = {1, usage.share, usage.total.memory, usage.total.cores},
          .cards = cards,
          .memory_part = 1000 * (usage.total.memory / cards) / std::max<int64_t>(card_memory, 1)};
}

// `counted_whole` is what it has of CountedDevices::as_whole_gpus.
GpuUser UserOn(const NodeState& node, const Pod& pod, const CardUsage& usage, int64_t counted_whole) {
  GpuUser user;
  if (usage.mask != 0) {
    const Card& card = node.gpus->cards[std::countr_zero(usage.mask)];
    const int64_t cards =
        usage.doubted ? std::max<int64_t>(pod.gpu.whole_gpus, 1) : std::popcount(usage.mask);
    user = UserOfCards(usage, cards, card.memory);
    user.model = card.model;
    // Its memory only measures its slots.
    if (card.sharing == Sharing::kSlots) user.amount.memory = 0;
  }
  for (const CountedDevices& devices : node.gpus->counted)
    AddDevices(devices, DevicesOf(pod, counted_whole, devices), user);
  user.node = &node;
  return user;
}

GpuUser UserOfHold(const NodeState& node, const HeldRoom& held) {
  std::vector<CardUse> uses;
  for (int card = 0; card < node.card_count(); ++card) {
    const Load& load = held.cards[card];
    const Card& own = node.gpus->cards[card];
    if (load != Load{})
      uses.push_back({.card_id = own.id, .memory = load.memory, .cores = CoresPercent(own, load.cores)});
  }
  return UserOn(node, *held.pod, UsageOf(uses, 0, *node.gpus), held.scalars[kWholeGpus]);
}

// What the cluster has, by which a waiting pod is measured.
class Stock {
 public:
  void Add(const NodeState& node) {
    for (const Card& card : node.gpus->cards) {
      const int64_t per_slot = card.sharing == Sharing::kSlots ? LoadOn(card, 0, 0).memory : 0;
      ++cards_[{node.dialect->index, card.family}][{card.memory, per_slot}];
    }
    for (const CountedDevices& devices : node.gpus->counted) {
      auto& [example, count] =
          counted_[devices.as_whole_gpus ? std::string_view() : devices.resource][devices.ShareOf(1)];
      example = &devices;
      count += devices.count;
    }
  }

  // A card's memory, and that of a slot where a request takes just that.
  using Size = std::pair<int64_t, int64_t>;
  // The commonest size of the cards that the request is for, and how many have it.
  std::pair<Size, int64_t> CardsFor(const GpuRequest& request) const {
    const auto found = cards_.find({request.dialect->index, request.filter.family});
    if (found == cards_.end()) return {};
    return *std::ranges::max_element(found->second, {}, [](const auto& size) { return size.second; });
  }

  // Likewise. The name is empty for whole GPUs.
  std::pair<const CountedDevices*, int64_t> Named(std::string_view resource) const {
    static const auto* const kCards = new CountedDevices;
    const auto found = counted_.find(resource);
    if (found == counted_.end()) return {kCards, 0};
    return std::ranges::max_element(found->second, {}, [](const auto& size) { return size.second.second; })
        ->second;
  }

 private:
  std::map<std::pair<uint8_t, std::string_view>, std::map<Size, int64_t>> cards_;
  std::map<std::string_view, std::map<int64_t, std::pair<const CountedDevices*, int64_t>>> counted_;
};

GpuUser UserOfRequest(const GpuRequest& request, Stock::Size size) {
  if (request.containers.empty()) return {};
  const auto [memory, per_slot] = size;
  // Each container gets cards of its own, but for init containers, which run before the others.
  Peak amounts;
  Peak shares;
  for (const ContainerRequest& c : request.containers) {
    const int64_t each = per_slot > 0
                             ? per_slot
                             : std::min(MemoryOn(memory, kMiB, c.memory, c.memory_percent), kMaxCardMemory);
    const int64_t part = memory > 0 ? DivideUp(1000 * each, memory) : int64_t{10} * c.memory_percent;
    amounts.Add(c.kind, c.position, {each * c.cards, c.cores * c.cards, c.cards});
    shares.Add(c.kind, c.position, {.memory = std::max(part, int64_t{10} * c.cores) * c.cards});
  }
  const Load total = amounts.Total();
  return UserOfCards(
      {.share = static_cast<int32_t>(std::min<int64_t>(shares.Total().memory, 1'000'000)), .total = total},
      std::max(total.slots, 1), memory);
}

// One whose request is not valid counts as a pod that asks for nothing.
GpuUser WaitingUser(const Pod& pod, const Stock& stock) {
  GpuUser user;
  int64_t most_common = -1;
  for (const GpuRequest& request : pod.pending->gpu) {
    const auto [size, cards] = stock.CardsFor(request);
    const std::string_view lead =
        request.whole_gpus > 0 || request.counted.empty() ? std::string_view() : request.counted.front();
    const int64_t count = request.dialect == &kPlainGpus ? stock.Named(lead).second : cards;
    if (count <= most_common) continue;
    most_common = count;
    user = UserOfRequest(request, size);
    AddDevices(*stock.Named("").first, request.whole_gpus, user);
    for (const std::string& name : request.counted)
      AddDevices(*stock.Named(name).first, pod.requests.DeviceAmount(name), user);
  }
  user.amount.pods = 1;
  user.model = {};
  return user;
}

}  // namespace

std::vector<GpuUser> ListGpuUsers(const View& view, const std::vector<WaitingPod>& waiting) {
  std::vector<GpuUser> users;
  const auto add = [&](GpuUser user, const auto& who, GpuAmount UsageRow::*state) {
    user.pod = who.pod.get();
    user.ns = who.pod->ns;
    user.priority = who.priority;
    user.state = state;
    if (user.amount.pods > 0) users.push_back(user);
  };
  Stock stock;
  for (const NodeId id : view.index->order) {
    const NodeState& node = *view.nodes[id];
    if (!waiting.empty()) stock.Add(node);
    const ClaimUsers claims(node);
    for (const Resident& resident : node.residents) {
      const Pod& pod = *resident.pod;
      const CardUsage usage = UsageOf(pod.gpu.cards, pod.gpu.whole_gpus, *node.gpus);
      add(claims.With(pod, UserOn(node, pod, usage, resident.scalars[kWholeGpus])), resident,
          &UsageRow::running);
    }
    for (const HeldRoom& held : node.holds)
      add(claims.With(*held.pod, UserOfHold(node, held)), held, &UsageRow::held);
    std::ranges::copy(claims.without_pods(), std::back_inserter(users));
  }
  ClaimGauge gauge(view, waiting);
  for (const WaitingPod& pod : waiting)
    add(gauge.With(pod, WaitingUser(*pod.pod, stock)), pod, &UsageRow::pending);
  return users;
}

void Usage::Add(const GpuUser& user) {
  const auto add_to = [&](UsageRow& row) {
    GpuAmount& sum = row.*user.state;
    sum.pods += user.amount.pods;
    sum.share += user.amount.share;
    sum.memory += user.amount.memory;
    sum.cores += user.amount.cores;
  };
  add_to(total);
  add_to(namespaces[user.ns]);
  if (user.pod != nullptr) add_to(priorities[user.priority]);
  if (user.node != nullptr) add_to(models[user.model]);
}

}  // namespace cardroom
