#include "core/rules/rule_book.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/rules/pod_finder.h"
#include "core/rules/volume_choice.h"

namespace cardroom {
namespace {

template <typename T>
void AddDistinct(const T& item, std::vector<const T*>& items) {
  if (std::ranges::none_of(items, [&](const T* seen) { return *seen == item; })) items.push_back(&item);
}

std::vector<const PodTerm*> TermsOfHolds(const View& view) {
  std::vector<const PodTerm*> terms;
  for (const NodeId id : view.nodes_in_flux) {
    if (!view.nodes[id]->any_held_terms) continue;
    for (const HeldRoom& held : view.nodes[id]->holds) {
      for (const PodTerm& term : held.pod->terms) AddDistinct(term, terms);
    }
  }
  return terms;
}

bool TermMatches(const PodTerm& term, const Member& member) {
  return term.Matches(*member.pod, member.rules.namespace_labels);
}

bool HasRules(const Member& member) {
  const MemberRules& rules = member.rules;
  return !rules.affinity.empty() || !rules.terms.empty() || !rules.foreign_terms.empty() ||
         !rules.volume_nodes.empty() || !rules.unbound_claims.empty() || !rules.attachments.empty() ||
         !rules.exclusive_claims.empty() || (member.pod->pending && !member.pod->pending->spread.empty());
}

}  // namespace

class RuleBook::Compiler {
 public:
  Compiler(RuleBook& book, absl::Span<const RuleSubject> subjects) : book_(book), subjects_(subjects) {}

  // `terms` are those of the holds.
  void Run(std::vector<const PodTerm*> terms) {
    for (const RuleSubject& subject : subjects_) {
      for (const PodTerm& term : subject.member->rules.foreign_terms) AddDistinct(term, terms);
      if (subjects_.size() == 1 && subject.count == 1) continue;
      for (const PodTerm& term : subject.member->pod->terms) AddDistinct(term, terms);
    }
    for (const RuleSubject& subject : subjects_) AddClass(subject, terms);
    CountMembers();
    CountNeighbours();
  }

 private:
  const Domains& ByLabel(const std::string& key) {
    const Domains*& domains = by_label_[key];
    if (domains == nullptr) domains = &book_.domains_.emplace_back(DomainsByLabel(index(), key));
    return *domains;
  }

  const Domains& Kept(Domains domains) {
    const auto known = std::ranges::find(book_.domains_, domains);
    return known != book_.domains_.end() ? *known : book_.domains_.emplace_back(std::move(domains));
  }

  // A node counts only if it has the labels of all constraints that are as strict as this one.
  const Domains& SpreadDomains(const PendingSpec& pending, const SpreadConstraint& spread) {
    Domains domains = ByLabel(spread.topology_key);
    const auto leave_out = [&](NodeId id) {
      const int32_t domain = std::exchange(domains.of_node[id], kNoDomain);
      if (domain != kNoDomain) --domains.sizes[domain];
    };
    for (const SpreadConstraint& other : pending.spread) {
      if (&other == &spread || other.required != spread.required) continue;
      const Domains& others = ByLabel(other.topology_key);
      for (const NodeId id : index().order) {
        if (others.of_node[id] == kNoDomain) leave_out(id);
      }
    }
    const std::vector<bool> selected =
        spread.honours_node_affinity ? NodesSelectedBy(book_.view_, pending) : std::vector<bool>();
    for (NodeId id = 0; id < std::ssize(selected); ++id) {
      if (!selected[id]) leave_out(id);
    }
    if (spread.honours_taints) ForEachTainted(index(), pending, leave_out);
    return Kept(std::move(domains));
  }

  void Add(Rule rule, const PodQuery& query) {
    const auto known_query = std::ranges::find(queries_, query);
    const size_t position = known_query - queries_.begin();
    if (known_query == queries_.end()) {
      queries_.push_back(query);
      rules_of_query_.emplace_back();
    }
    std::vector<Rule>& rules = book_.rules_;
    const auto parts = [](const Rule& r) { return std::tie(r.kind, r.domains, r.amount, r.too_few_domains); };
    RuleIds& like = rules_of_query_[position];
    const auto* id =
        std::ranges::find_if(like, [&](int32_t other) { return parts(rules[other]) == parts(rule); });
    if (id == like.end()) {
      id = &like.emplace_back(static_cast<int32_t>(rules.size()));
      rules.push_back(std::move(rule));
    }
    Class& own = book_.classes_.back();
    (rules[*id].required() ? own.required : own.wishes).push_back(*id);
    if (rules[*id].kind == Rule::Kind::kNear) own.near.push_back(*id);
  }

  void AddTerm(const PodTerm& term, const PodQuery& query) {
    Add({term.weight == 0 ? Rule::Kind::kApart : Rule::Kind::kPreferred, Cause::kAntiAffinity,
         &ByLabel(term.topology_key), term.weight},
        query);
  }

  void AddSpread(const PendingSpec& pending, const SpreadConstraint& spread) {
    const Domains& domains = SpreadDomains(pending, spread);
    const int64_t eligible = domains.count() - std::ranges::count(domains.sizes, 0);
    Add({spread.required ? Rule::Kind::kSpread : Rule::Kind::kSoftSpread, Cause::kSpread, &domains,
         spread.max_skew, eligible < spread.min_domains},
        {.selections = {spread.pods}, .without_terminating = true});
  }

  void AddClass(const RuleSubject& subject, const std::vector<const PodTerm*>& others_terms) {
    const Member& member = *subject.member;
    const MemberRules& rules = member.rules;
    book_.classes_.push_back({.member = &member, .volumes = ReachableVolumes(book_.view_, rules)});
    PodQuery anchors;
    for (const PodTerm& term : rules.affinity) anchors.selections.push_back(term.pods);
    for (const PodTerm& term : rules.affinity)
      Add({Rule::Kind::kNear, Cause::kAffinity, &ByLabel(term.topology_key)}, anchors);
    for (const PodTerm& term : rules.terms) AddTerm(term, {.selections = {term.pods}});
    for (const PodTerm* term : others_terms) {
      if (TermMatches(*term, member)) AddTerm(*term, {.with_term = *term});
    }
    for (const std::string& claim : rules.exclusive_claims) {
      const auto nodes = static_cast<int32_t>(index().rank.size());
      Add({Rule::Kind::kApart, Cause::kVolumeInUse, &Kept({std::vector<int32_t>(nodes), {nodes}})},
          {.selections = {{.namespaces = {member.pod->ns}}}, .with_claim = claim});
    }
    if (const PendingSpec* pending = member.pod->pending.get()) {
      for (const SpreadConstraint& spread : pending->spread) AddSpread(*pending, spread);
    }
    if (!rules.attachments.empty())
      book_.attachments_ =
          std::max<int64_t>(book_.attachments_, 0) + subject.count * std::ssize(rules.attachments);
    book_.spans_nodes_ = book_.spans_nodes_ || !rules.unbound_claims.empty();
  }

  void CountMembers() {
    for (size_t query = 0; query < queries_.size(); ++query) {
      for (size_t i = 0; i < subjects_.size(); ++i) {
        const bool counts = queries_[query].Matches(*subjects_[i].member->pod);
        for (const int32_t id : rules_of_query_[query]) {
          book_.rules_[id].counts.push_back(counts);
          if (!counts) continue;
          book_.rules_[id].counted_members += subjects_[i].count;
          book_.classes_[i].counted_by.push_back(id);
        }
      }
    }
  }

  void CountNeighbours() {
    std::vector<Rule>& rules = book_.rules_;
    for (Rule& rule : rules) rule.first.resize(rule.domains->count() + 3);
    book_.marks_of_node_.resize(index().rank.size());
    FindPods(book_.view_, queries_, [&](const Neighbour& neighbour, size_t query) {
      auto& [first, count] = book_.marks_of_node_[neighbour.node];
      for (const int32_t id : rules_of_query_[query]) {
        if (count++ == 0) first = static_cast<int32_t>(book_.marks_.size());
        book_.marks_.push_back({neighbour, id});
        ++rules[id].first[rules[id].DomainOf(neighbour.node) + 2];
      }
    });
    // A counting sort, after which each entry of `first` has moved on to where the next domain begins.
    for (Rule& rule : rules) {
      std::exclusive_scan(rule.first.begin(), rule.first.end(), rule.first.begin(), 0);
      rule.neighbours.resize(rule.first.back());
      const bool within_nodes =
          rule.kind == Rule::Kind::kApart &&
          std::ranges::all_of(rule.domains->sizes, [](int32_t size) { return size == 1; });
      book_.spans_nodes_ = book_.spans_nodes_ || (rule.required() && !within_nodes);
    }
    for (const auto& [neighbour, id] : book_.marks_)
      rules[id].neighbours[rules[id].first[rules[id].DomainOf(neighbour.node) + 2]++] = neighbour;
  }

  const NodeIndex& index() const { return *book_.view_.index; }

  RuleBook& book_;
  const absl::Span<const RuleSubject> subjects_;
  std::map<std::string, const Domains*> by_label_;
  std::vector<PodQuery> queries_;
  std::vector<RuleIds> rules_of_query_;
};

std::unique_ptr<const RuleBook> RuleBook::For(const View& view, absl::Span<const RuleSubject> subjects) {
  std::vector<const PodTerm*> terms = TermsOfHolds(view);
  const auto bound = [&](const RuleSubject& subject) {
    return HasRules(*subject.member) || std::ranges::any_of(terms, [&](const PodTerm* term) {
             return TermMatches(*term, *subject.member);
           });
  };
  if (std::ranges::none_of(subjects, bound)) return nullptr;
  std::unique_ptr<RuleBook> book(new RuleBook(view));
  Compiler(*book, subjects).Run(std::move(terms));
  return book;
}

void RuleBook::BarNodes(int32_t member_class, std::vector<Cause>& barred) const {
  const Class& own = classes_[member_class];
  const auto bar_unless = [&](Cause cause, auto passes) {
    for (const NodeId id : view_.index->order) {
      if (barred[id] == Cause::kFits && !passes(id)) barred[id] = cause;
    }
  };
  for (const int32_t id : own.required) {
    if (rules_[id].kind != Rule::Kind::kSpread) continue;
    bar_unless(Cause::kTopologyLabel, [&](NodeId node) { return rules_[id].DomainOf(node) != kNoDomain; });
  }
  for (const NodeTerms& terms : own.member->rules.volume_nodes) {
    const std::vector<bool> matching = NodesMatching(view_, terms);
    bar_unless(Cause::kVolumeNode, [&](NodeId node) { return matching[node]; });
  }
  if (own.volumes.empty()) return;
  bar_unless(Cause::kVolumeNode, [&](NodeId node) { return VolumeChoice().Add(own, *view_.nodes[node]); });
}

RuleBook::RuleIds RuleBook::RulesCounting(PodRef pod) const {
  RuleIds ids;
  for (const auto& [neighbour, id] : MarksOn(pod.node)) {
    if (neighbour.index == pod.resident && neighbour.state != Neighbour::State::kHeld &&
        rules_[id].required())
      ids.push_back(id);
  }
  return ids;
}

bool RuleBook::FreesVolumes(PodRef pod) const {
  const NodeState& node = *view_.nodes[pod.node];
  return MayExceedLimits(node) && !node.residents[pod.resident].pod->claims.empty();
}

bool RuleBook::Alike(PodRef a, PodRef b) const {
  return a == b || (RulesCounting(a) == RulesCounting(b) && !FreesVolumes(a) && !FreesVolumes(b));
}

bool RuleBook::Alike(NodeId a, NodeId b) const {
  if (MayExceedLimits(*view_.nodes[a]) || MayExceedLimits(*view_.nodes[b])) return false;
  if (std::ranges::any_of(classes_, [](const Class& own) { return !own.volumes.empty(); })) return false;
  return std::ranges::all_of(rules_, [&](const Rule& rule) {
    const auto alone = [&](NodeId node) {
      return rule.DomainOf(node) != kNoDomain && rule.domains->sizes[rule.DomainOf(node)] == 1;
    };
    return !rule.required() || rule.DomainOf(a) == rule.DomainOf(b) || (alone(a) && alone(b));
  });
}

RuleLikeness::RuleLikeness(const Request& request) : held_terms_(TermsOfHolds(*request.view)) {
  for (const Member& member : request.members) {
    for (const auto* terms : {&member.rules.affinity, &member.rules.terms}) {
      for (const PodTerm& term : *terms) AddDistinct(term.pods, selections_);
    }
    for (const SpreadConstraint& spread : member.pod->pending->spread) AddDistinct(spread.pods, selections_);
  }
}

bool RuleLikeness::Alike(const Member& first, const Member& second) const {
  const Pod& a = *first.pod;
  const Pod& b = *second.pod;
  const PendingSpec& x = *a.pending;
  const PendingSpec& y = *b.pending;
  return a.ns == b.ns && first.rules == second.rules && first.gatherings == second.gatherings &&
         a.terms == b.terms && x.spread == y.spread && x.node_selector == y.node_selector &&
         x.node_affinity == y.node_affinity && x.tolerations == y.tolerations &&
         std::ranges::all_of(selections_,
                             [&](const PodSelection* s) { return s->Matches(a) == s->Matches(b); }) &&
         std::ranges::all_of(held_terms_, [&](const PodTerm* term) {
           return TermMatches(*term, first) == TermMatches(*term, second);
         });
}

}  // namespace cardroom
