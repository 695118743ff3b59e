// Whether some members, on given nodes and with given victims, keep the rules of a RuleBook.
//
// One pod is judged as kube-scheduler's filters judge it. Several keep the rules if each does with all the
// others in place, and if there is an order in which a scheduler can start them one by one.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/rules/rule_book.h"

namespace cardroom {

// One member on one node.
struct Seat {
  int32_t member_class = 0;
  NodeId node = 0;

  auto operator<=>(const Seat&) const = default;
};

// What becomes of a leaving resident or a hold by the time that the members start.
enum class Fate : uint8_t {
  kGone,
  kUnsure,  // It is in the way where it would be, but satisfies no affinity.
  kStays,
};

struct Breach {
  Cause cause = Cause::kFits;
  std::vector<size_t> seats;    // Positions of the members that break it.
  bool by_those_alone = false;  // Where the other members go makes no difference.
  // With the members where they are, it takes at least `missing` more of these as victims. There may be
  // too few.
  std::vector<PodRef> remedies;
  int32_t missing = 1;
  bool proven = true;  // False if the search for an order was given up.
};

class RuleCheck {
 public:
  using Fates = std::function<Fate(const Neighbour&)>;

  // It begins with no member and no victim. `book` must outlive it.
  RuleCheck(const RuleBook& book, Fates fates);

  // Takes only as long as these differ, toward their ends, from the last.
  void Set(absl::Span<const Seat> seats, absl::Span<const PodRef> victims);
  void SetFate(const Neighbour& neighbour, Fate fate);
  Fate FateOf(const Neighbour& neighbour) const;
  // Volumes that are attached although no resident uses them count as detached.
  void OverlookIdleVolumes() { idle_volumes_count_ = false; }

  std::optional<Breach> FindBreach();
  // The same for the attach limits of one node alone.
  std::optional<Breach> FindOverLimit(const NodeState& node) const;
  // Why the member could not start next, if so.
  Cause CauseFor(Seat seat);
  // The members in an order in which they can start. There must be no breach.
  std::vector<Seat> Order();
  // The leaving residents and the holds that are gone, and may break a rule if they were not.
  std::vector<Neighbour> Absentees() const;

  // Of the pods and members that the rule counts. For kNear, only those that stay.
  int32_t CountIn(int32_t rule, int32_t domain) const { return counts_[rule].in[domain]; }
  // Whether the member may start as the first of its kind: every pod that its affinity matches, victims
  // included, is in all of its domains.
  bool MayBeFirst(Seat seat) const;

 private:
  struct Counts {
    std::vector<int32_t> in;            // By domain.
    std::vector<int32_t> domains_with;  // For kSpread, by count.
    int32_t least = 0;
    std::vector<int32_t> seen;  // For kNear, by domain: with victims, and with those that are unsure.
    int32_t seen_anywhere = 0;
  };
  class Sequencer;

  const Rule& rule(int32_t id) const { return book_.rules()[id]; }
  void Count(int32_t id, NodeId node, int change);
  void See(int32_t id, NodeId node, int change);
  void CountSeat(Seat seat, int change);
  void CountVictim(PodRef victim, int change);
  void CountNeighbour(const RuleBook::Mark& mark, Fate fate, int change);
  // How many too many are in the member's domain, if it is among them or, with `next`, is about to be.
  int32_t Excess(int32_t id, Seat seat, bool next) const;
  bool Anchored(Seat seat) const;
  Cause CauseAmongPods(Seat seat, bool may_be_first) const;
  void AddRemedies(int32_t id, NodeId node, Breach& breach) const;
  Breach Crowded(int32_t id, size_t seat) const;
  std::optional<Breach> FindWithoutVolume() const;
  std::optional<Breach> FindWithoutOrder();
  std::optional<Neighbour> UserOf(const NodeState& node, const AttachedVolume& attached) const;

  const RuleBook& book_;
  Fates fates_;
  std::map<Neighbour, Fate> changed_fates_;
  std::vector<Counts> counts_;  // By rule.
  std::vector<Seat> seats_;
  std::vector<PodRef> victims_;
  absl::flat_hash_set<PodRef> is_victim_;
  bool idle_volumes_count_ = true;
};

}  // namespace cardroom
