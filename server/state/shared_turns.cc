#include "server/state/shared_turns.h"

#include <algorithm>
#include <set>

namespace cardroom::server {

void SharedTurns::NoteRecord(const Placement& placement) {
  Turn& turn = turns_[placement.node];
  std::erase_if(turn, [&](const Member& member) { return member.placement.pod->uid == placement.pod->uid; });
  turn.push_back({placement});
}

void SharedTurns::NotePod(const Pod& pod) {
  const auto turn = turns_.find(pod.node);
  if (turn == turns_.end()) return;
  for (Member& member : turn->second) {
    if (member.placement.pod->uid != pod.uid) continue;
    if (member.arrival == 0) member.arrival = ++arrivals_;
    member.hand_off = pod.hand_off;
  }
}

bool SharedTurns::IsOver(const Turn& turn, const Cluster& cluster) {
  return std::ranges::none_of(turn, [&](const Member& member) {
    const std::string& uid = member.placement.pod->uid;
    if (const ReservationPtr held = cluster.ledger().FindByPod(uid)) {
      const Hold& hold = *held->Find(uid);
      return hold.state == HoldState::kBinding && hold.placement.node == member.placement.node;
    }
    const PodPtr pod = cluster.store().FindPodByUid(uid);
    return pod && pod->node == member.placement.node && pod->hand_off.awaited;
  });
}

void SharedTurns::Finish(Cluster& cluster) {
  for (auto entry = turns_.begin(); entry != turns_.end();) {
    const Turn& turn = entry->second;
    if (!IsOver(turn, cluster)) {
      ++entry;
      continue;
    }
    std::set<size_t> card_counts;
    for (const Member& member : turn) card_counts.insert(member.placement.cards.size());
    for (const size_t card_count : card_counts) Match(turn, card_count, cluster);
    entry = turns_.erase(entry);
  }
}

void SharedTurns::Match(const Turn& turn, size_t card_count, Cluster& cluster) {
  std::vector<const Member*> records;  // Those that the plugin has read, or may have.
  std::vector<const Member*> readers;  // The pods that it has served.
  for (const Member& member : turn) {
    if (member.placement.cards.size() != card_count) continue;
    if (!member.hand_off.record_unread) records.push_back(&member);
    if (member.arrival > 0 && member.hand_off.rejection.empty()) readers.push_back(&member);
  }
  // The record of a pod whose Binding failed was read only if no other accounts for a reader.
  for (size_t i = records.size(); i-- > 0 && records.size() > readers.size();) {
    if (records[i]->arrival == 0) records.erase(records.begin() + static_cast<ptrdiff_t>(i));
  }
  if (records.size() != readers.size()) return;
  std::ranges::sort(readers, {}, &Member::arrival);
  for (size_t i = 0; i < readers.size(); ++i) {
    Placement real = readers[i]->placement;
    const PodPtr stored = cluster.store().FindPodByUid(real.pod->uid);
    if (records[i] == readers[i] || !stored || stored->kind == PodKind::kRemnant) continue;
    const int32_t position = real.cards.front().position;
    real.cards = records[i]->placement.cards;
    for (CardUse& use : real.cards) use.position = position;
    Pod pod = *stored;
    pod.gpu.cards = real.cards;
    cluster.Apply(std::move(pod));
    corrections[stored->uid] = std::move(real);
  }
}

}  // namespace cardroom::server
