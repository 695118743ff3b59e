// The rules that tie a request's members to other pods and to volumes, compiled against a view.
//
// Affinity, anti-affinity, topology spread and ReadWriteOncePod are all of one form: some pods are counted in
// each domain, and a member may go only where the count is right. One pass over the cluster finds those pods.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/rules/domains.h"

namespace cardroom {

// A resident or a hold.
struct Neighbour {
  enum class State : uint8_t { kRunning, kLeaving, kHeld };

  NodeId node = 0;
  int32_t index = 0;  // Position among its node's residents, or its holds.
  State state = State::kRunning;

  const PodPtr& pod(const View& view) const {
    const NodeState& on = *view.nodes[node];
    return state == State::kHeld ? on.holds[index].pod : on.residents[index].pod;
  }
  PodRef ref() const { return {node, index}; }
  auto operator<=>(const Neighbour&) const = default;
};

struct Rule {
  enum class Kind : uint8_t {
    kApart,       // None in the member's domain.
    kNear,        // Some in its domain, unless it is the first of its kind.
    kSpread,      // At most `amount` more there than in the emptiest domain.
    kPreferred,   // Each one there adds `amount` to a node's merit.
    kSoftSpread,  // The fewer there, the better.
  };

  Kind kind = Kind::kApart;
  Cause cause = Cause::kFits;
  const Domains* domains = nullptr;
  int32_t amount = 0;
  bool too_few_domains = false;  // For kSpread: the emptiest domain counts as empty.
  std::vector<bool> counts;      // By class: whether it counts such a member.
  int32_t counted_members = 0;
  // The pods that it counts: first those outside its domains, then by domain, and in each by node name.
  std::vector<Neighbour> neighbours;
  std::vector<int32_t> first;  // By domain + 1: where they begin in `neighbours`.

  int32_t DomainOf(NodeId node) const { return domains->of_node[node]; }
  absl::Span<const Neighbour> In(int32_t domain) const {
    return absl::MakeConstSpan(neighbours.data() + first[domain + 1], neighbours.data() + first[domain + 2]);
  }
  bool required() const { return kind <= Kind::kSpread; }
};

// Tells which of a request's members no rule can tell apart.
class RuleLikeness {
 public:
  explicit RuleLikeness(const Request& request);
  bool Alike(const Member& first, const Member& second) const;

 private:
  std::vector<const PodSelection*> selections_;
  std::vector<const PodTerm*> held_terms_;
};

// Members that are alike, by one of them.
struct RuleSubject {
  const Member* member = nullptr;
  int32_t count = 1;
};

// Immutable. A class is a position among the subjects. The view and the members must outlive it.
class RuleBook {
 public:
  using RuleIds = absl::InlinedVector<int32_t, 4>;
  struct Class {
    const Member* member = nullptr;
    RuleIds required;  // In the order of their causes.
    RuleIds near;      // Those of `required` that are kNear. They all count the same pods.
    RuleIds wishes;
    RuleIds counted_by;
    // For each unbound claim, by NodeId: the volumes that it may take there, the smallest first.
    std::vector<std::vector<std::vector<const Volume*>>> volumes;
  };
  // A rule counts that neighbour.
  struct Mark {
    Neighbour neighbour;
    int32_t rule = 0;
  };

  // Null if no rule binds any of them, which is found out quickly.
  static std::unique_ptr<const RuleBook> For(const View& view, absl::Span<const RuleSubject> subjects);

  const View& view() const { return view_; }
  const std::vector<Rule>& rules() const { return rules_; }
  const std::vector<Class>& classes() const { return classes_; }
  absl::Span<const Mark> MarksOn(NodeId node) const {
    return absl::MakeConstSpan(marks_).subspan(marks_of_node_[node].first, marks_of_node_[node].second);
  }

  // Bars the nodes that the member's volumes cannot reach, or that lack a label that it spreads by.
  void BarNodes(int32_t member_class, std::vector<Cause>& barred) const;
  // Whether a plan can break a rule although the members on each node, taken alone, keep them all.
  bool spans_nodes() const { return spans_nodes_; }
  // Whether the members could exceed an attach limit of the node.
  bool MayExceedLimits(const NodeState& node) const { return attachments_ > node.volume_room; }
  // Whether the resident's leaving can change how a rule that is a must stands.
  bool Matters(PodRef pod) const { return !RulesCounting(pod).empty() || FreesVolumes(pod); }
  // Whether no such rule tells the two residents apart, or the two nodes beside their residents.
  bool Alike(PodRef a, PodRef b) const;
  bool Alike(NodeId a, NodeId b) const;

 private:
  class Compiler;

  explicit RuleBook(const View& view) : view_(view) {}
  RuleIds RulesCounting(PodRef pod) const;
  bool FreesVolumes(PodRef pod) const;

  const View& view_;
  std::deque<Domains> domains_;
  std::vector<Rule> rules_;
  std::vector<Class> classes_;
  std::vector<Mark> marks_;
  std::vector<std::pair<int32_t, int32_t>> marks_of_node_;     // By NodeId: the first, and how many.
  int64_t attachments_ = std::numeric_limits<int64_t>::min();  // Of all members, if any has one.
  bool spans_nodes_ = false;
};

}  // namespace cardroom
