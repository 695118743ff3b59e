// The rules of volumes that depend on which other pods there are.
#include <algorithm>
#include <numeric>
#include <set>

#include "core/rules/rule_check.h"
#include "core/rules/volume_choice.h"

namespace cardroom {

std::optional<Neighbour> RuleCheck::UserOf(const NodeState& node, const AttachedVolume& attached) const {
  if (attached.user == AttachedVolume::kNobody) return std::nullopt;
  if (attached.held) return Neighbour{node.id, attached.user, Neighbour::State::kHeld};
  const bool leaving = node.residents[attached.user].leaving;
  return Neighbour{node.id, attached.user, leaving ? Neighbour::State::kLeaving : Neighbour::State::kRunning};
}

// A volume counts once however many pods use it, and pods that add none always pass.
std::optional<Breach> RuleCheck::FindOverLimit(const NodeState& node) const {
  if (!book_.MayExceedLimits(node)) return std::nullopt;
  for (size_t i = 0; i < seats_.size() && node.volumes_doubted; ++i) {
    if (seats_[i].node == node.id &&
        !book_.classes()[seats_[i].member_class].member->rules.attachments.empty())
      return Breach{Cause::kAttachLimit, {i}, true};
  }
  for (const auto& [driver, limit] : node.attach_limits->by_driver) {
    Breach breach{.cause = Cause::kAttachLimit, .by_those_alone = true};
    absl::flat_hash_set<std::string_view> handles;
    int64_t idle = 0;
    for (const AttachedVolume& attached : node.attached) {
      if (attached.volume.driver != driver) continue;
      const std::optional<Neighbour> user = UserOf(node, attached);
      const bool running = user && user->state == Neighbour::State::kRunning;
      idle += int{!user && idle_volumes_count_};
      if (!user || FateOf(*user) == Fate::kGone || (running && is_victim_.contains(user->ref()))) continue;
      handles.insert(attached.volume.handle);
      if (running && (breach.remedies.empty() || breach.remedies.back() != user->ref()))
        breach.remedies.push_back(user->ref());
    }
    const int64_t before = std::ssize(handles) + idle;
    int64_t added = 0;
    for (size_t i = 0; i < seats_.size(); ++i) {
      if (seats_[i].node != node.id) continue;
      breach.seats.push_back(i);
      for (const Attachment& own : book_.classes()[seats_[i].member_class].member->rules.attachments)
        added += int{own.driver == driver && (own.handle.empty() || handles.insert(own.handle).second)};
    }
    if (added > 0 && before + added > limit) return breach;
  }
  return std::nullopt;
}

std::optional<Breach> RuleCheck::FindWithoutVolume() const {
  std::vector<size_t> needy;
  for (size_t i = 0; i < seats_.size(); ++i) {
    if (!book_.classes()[seats_[i].member_class].volumes.empty()) needy.push_back(i);
  }
  // The answer must not depend on the order in which a search has listed the members.
  std::ranges::sort(needy, {}, [&](size_t i) {
    return std::pair(seats_[i].member_class, book_.view().index->rank[seats_[i].node]);
  });
  VolumeChoice choice;
  for (const size_t i : needy) {
    if (!choice.Add(book_.classes()[seats_[i].member_class], *book_.view().nodes[seats_[i].node]))
      return Breach{Cause::kVolumeNode, {i}};
  }
  return std::nullopt;
}

}  // namespace cardroom
