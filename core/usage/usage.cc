#include "core/usage/usage.h"

#include <algorithm>
#include <bit>

#include "core/view/card_usage.h"

namespace cardroom {
namespace {

GpuUser WholeGpuUser(int64_t count) {
  return {.amount = {1, 1000 * count, 0, 100 * count}, .cards = count, .memory_part = 1000};
}

GpuUser UserOfCards(const CardUsage& usage, int64_t cards, int64_t card_memory) {
  return {.amount = {1, usage.share, usage.total.memory, usage.total.cores},
          .cards = cards,
          .memory_part = 1000 * (usage.total.memory / cards) / std::max<int64_t>(card_memory, 1)};
}

std::optional<GpuUser> UserOn(const NodeState& node, absl::Span<const CardUse> uses, int64_t whole_gpus) {
  std::optional<GpuUser> user;
  int card = 0;
  if (node.dialect == &kPlainGpus && whole_gpus > 0) {
    user = WholeGpuUser(whole_gpus);
  } else if (const CardUsage usage = UsageOf(uses, whole_gpus, *node.gpus); usage.mask != 0) {
    card = std::countr_zero(usage.mask);
    const int64_t cards = usage.doubted ? std::max<int64_t>(whole_gpus, 1) : std::popcount(usage.mask);
    user = UserOfCards(usage, cards, node.capacity[card].memory);
  } else {
    return std::nullopt;
  }
  user->node = &node;
  user->model = ModelOf(node, card);
  return user;
}

GpuUser UserOfHold(const NodeState& node, const HeldRoom& held) {
  std::vector<CardUse> uses;
  for (int card = 0; card < node.card_count(); ++card) {
    const Load& load = held.cards[card];
    if (load != Load{})
      uses.push_back({.card_id = node.gpus->cards[card].id, .memory = load.memory, .cores = load.cores});
  }
  return UserOn(node, uses, held.scalars[kWholeGpus]).value_or(GpuUser{});
}

// For each dialect, how many cards have each size.
using CardSizes = std::array<std::map<int64_t, int64_t>, kMaxDialects>;

// One whose request is not valid counts as a pod that asks for nothing.
GpuUser WaitingUser(const Pod& pod, const CardSizes& sizes) {
  GpuUser user{.amount = {.pods = 1}};
  int64_t most_common = -1;
  for (const GpuRequest& request : pod.pending->gpu) {
    const auto& of_dialect = sizes[request.dialect->index];
    const auto common =
        std::ranges::max_element(of_dialect, {}, [](const auto& size) { return size.second; });
    const auto [memory, count] = common == of_dialect.end() ? std::pair<const int64_t, int64_t>() : *common;
    if (count <= most_common) continue;
    most_common = count;
    if (request.dialect == &kPlainGpus) {
      user = WholeGpuUser(request.whole_gpus);
      continue;
    }
    // Each container gets cards of its own, but for init containers, which run before the others.
    Peak amounts;
    Peak shares;
    for (const ContainerRequest& c : request.containers) {
      const int64_t each = std::min(MemoryOn(memory, kMiB, c.memory, c.memory_percent), kMaxCardMemory);
      const int64_t part = memory > 0 ? DivideUp(1000 * each, memory) : int64_t{10} * c.memory_percent;
      amounts.Add(c.kind, c.position, {each * c.cards, c.cores * c.cards, c.cards});
      shares.Add(c.kind, c.position, {.memory = std::max(part, int64_t{10} * c.cores) * c.cards});
    }
    const Load total = amounts.Total();
    user = UserOfCards(
        {.share = static_cast<int32_t>(std::min<int64_t>(shares.Total().memory, 1'000'000)), .total = total},
        std::max(total.slots, 1), memory);
  }
  return user;
}

}  // namespace

std::string_view ModelOf(const NodeState& node, int card) {
  if (node.dialect == &kPlainGpus) return node.node->labels.Get(kProductLabel).value_or("");
  return node.gpus->cards[card].model;
}

std::vector<GpuUser> ListGpuUsers(const View& view, const std::vector<WaitingPod>& waiting) {
  std::vector<GpuUser> users;
  const auto add = [&](GpuUser user, const auto& who, GpuAmount UsageRow::*state) {
    user.pod = who.pod.get();
    user.priority = who.priority;
    user.state = state;
    if (user.amount.pods > 0) users.push_back(user);
  };
  CardSizes sizes;
  for (const NodeId id : view.index->order) {
    const NodeState& node = *view.nodes[id];
    if (node.dialect == &kPlainGpus) sizes[kPlainGpus.index][0] += node.allocatable[kWholeGpus];
    for (const Load& card : node.capacity) ++sizes[node.dialect->index][card.memory];
    for (const Resident& resident : node.residents) {
      const GpuUse& use = resident.pod->gpu;
      if (const auto user = UserOn(node, use.cards, use.whole_gpus)) add(*user, resident, &UsageRow::running);
    }
    for (const HeldRoom& held : node.holds) add(UserOfHold(node, held), held, &UsageRow::held);
  }
  for (const WaitingPod& pod : waiting) add(WaitingUser(*pod.pod, sizes), pod, &UsageRow::pending);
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
  add_to(namespaces[user.pod->ns]);
  add_to(priorities[user.priority]);
  if (user.node != nullptr) add_to(models[user.model]);
}

}  // namespace cardroom
