#include "core/fit/kept_room.h"

#include <algorithm>
#include <cmath>

#include "core/view/card_usage.h"

namespace cardroom {
namespace {

bool IsFor(const Keep& keep, const Request& request) {
  return std::ranges::any_of(request.members, [&](const Member& member) {
    return std::ranges::binary_search(keep.members, member.pod->uid);
  });
}

bool RanksAbove(const Request& request, const Keep& keep) {
  if (request.priority != keep.priority) return request.priority > keep.priority;
  // A pod that does not say when it was created is new.
  return request.complete_since > absl::UnixEpoch() && request.complete_since < keep.waiting_since;
}

// Its running pods may not end without it, and the keep may be waiting for those.
bool CompletesAJob(const Request& request, const Keep& keep) {
  if (request.above_minimum) return false;
  if (request.have > 0) return true;
  const Membership* job = request.members.front().pod->job();
  if (job == nullptr || !job->essential) return false;
  return std::ranges::any_of(keep.nodes, [&](const KeptNode& kept) {
    const std::optional<NodeId> id = request.view->FindNode(kept.name);
    return id && std::ranges::any_of(request.view->nodes[*id]->residents, [&](const Resident& resident) {
             return !resident.leaving && resident.pod->job() != nullptr &&
                    resident.pod->job()->key == job->key;
           });
  });
}

// The most that a request's members can take of one node.
struct Appetite {
  int64_t cards = 0;
  Scalars scalars = {};
};

Appetite AppetiteOf(const Request& request) {
  Appetite appetite;
  for (const Member& member : request.members) {
    const PendingSpec* pending = member.pod->pending.get();
    if (pending == nullptr) continue;
    int64_t most = pending->claims_devices ? kMaxCardsPerNode : 0;
    for (const GpuRequest& gpu : pending->gpu) {
      int64_t cards = 0;
      for (const ContainerRequest& container : gpu.containers) cards += container.cards;
      most = std::max({most, cards, int64_t{gpu.whole_gpus}, int64_t{1}});
    }
    appetite.cards += most;
    const Scalars scalars = ScalarsOf(*member.pod, 0);
    for (int i = 0; i < kScalarCount; ++i) appetite.scalars[i] += scalars[i];
  }
  return appetite;
}

bool EnoughStays(const Appetite& appetite, const KeptNode& kept, const NodeState& node) {
  if (node.idle_cards - appetite.cards < kept.wanted_cards) return false;
  for (int i = 0; i < kScalarCount; ++i) {
    if (appetite.scalars[i] > 0 && node.now.scalars[i] - appetite.scalars[i] < kept.scalars[i]) return false;
  }
  return true;
}

}  // namespace

int32_t CardsOf(const NodeState& node) {
  int64_t share = 0;
  for (const CountedDevices& devices : node.gpus->counted) share += devices.ShareOf(devices.count);
  return static_cast<int32_t>(node.card_count() + DivideUp(share, 1000) +
                              (node.has_devices ? node.dra.table->cards : 0));
}

int64_t IdleShareOf(const Keep& keep, const View& view) {
  double cards = 0;
  for (const KeptNode& kept : keep.nodes) {
    if (const std::optional<NodeId> id = view.FindNode(kept.name))
      cards += (1.0 - view.nodes[*id]->fullness) * CardsOf(*view.nodes[*id]);
  }
  return std::llround(1000 * cards);
}

const Keep* OwnKeep(const Request& request) {
  if (request.view->kept == nullptr) return nullptr;
  for (const Keep& keep : request.view->kept->keeps) {
    if (keep.InForce(request.now) && IsFor(keep, request)) return &keep;
  }
  return nullptr;
}

std::vector<KeptBar> KeptBars(const Request& request) {
  std::vector<KeptBar> bars;
  const View& view = *request.view;
  if (view.kept == nullptr || request.kept == KeptRule::kPass) return bars;
  const Appetite appetite = AppetiteOf(request);
  if (appetite.cards == 0) return bars;
  for (const Keep& keep : view.kept->keeps) {
    if (!keep.InForce(request.now) || RanksAbove(request, keep) || IsFor(keep, request) ||
        CompletesAJob(request, keep))
      continue;
    for (const KeptNode& kept : keep.nodes) {
      const std::optional<NodeId> id = view.FindNode(kept.name);
      if (id && !EnoughStays(appetite, kept, *view.nodes[*id])) bars.push_back({&keep, *id});
    }
  }
  return bars;
}

}  // namespace cardroom
