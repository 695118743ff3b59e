#include "core/cluster/rule_lookup.h"

#include <algorithm>

#include "core/cluster/claim_lookup.h"

namespace cardroom {
namespace {

constexpr std::string_view kNameLabel = "kubernetes.io/metadata.name";

bool NeedsLabels(const PodTerm& term) {
  return term.namespace_selector &&
         std::ranges::any_of(term.namespace_selector->requirements,
                             [](const Requirement& r) { return r.key != kNameLabel; });
}

// Some releases of kube-scheduler, 1.34.3 among them, take such a term of a pending pod to be for every
// namespace.
bool OnlyExcludes(const PodTerm& term) {
  return term.weight == 0 && term.namespace_selector && term.namespace_selector->Matches(Labels());
}

class TermLookup {
 public:
  explicit TermLookup(const Store& store) : store_(store) {}

  void Run(Member& member, RuleFindings& findings) {
    const Pod& pod = *member.pod;
    MemberRules& rules = member.rules;
    const auto unchecked = [&](const std::string& ns) {
      if (const auto known = store_.rules.Find<Namespace>(ns))
        findings.DoubtIfUnreadable("Namespace", *known);
      findings.DoubtIfHidden(store_.rules, "namespaces");
      findings.Doubt("a namespaceSelector needs the labels of Namespace " + ns + ", which is not known");
      member.unmodelled.emplace_back("a namespaceSelector");
    };
    for (const PodTerm& term : pod.pending->affinity) rules.affinity.push_back(Listed(term, pod));
    if (std::ranges::any_of(pod.pending->affinity, NeedsLabels) && !unknown_.empty()) {
      rules.affinity.clear();
      unchecked(unknown_);
    }
    for (const PodTerm& term : pod.terms) {
      rules.terms.push_back(Listed(term, pod));
      if (term.weight == 0 && NeedsLabels(term) && !unknown_.empty()) unchecked(unknown_);
    }
    if (std::ranges::any_of(pod.pending->affinity, OnlyExcludes) ||
        std::ranges::any_of(pod.terms, OnlyExcludes))
      member.unmodelled.emplace_back("a namespaceSelector that only excludes");
    rules.namespace_labels = LabelsOf(pod.ns);
    for (const PodTerm* term : store_.TermsAbout(pod)) {
      if (NeedsLabels(*term) && !Knows(pod.ns) && std::ranges::count(term->pods.namespaces, pod.ns) == 0) {
        if (term->weight == 0) unchecked(pod.ns);
      } else if (term->Matches(pod, rules.namespace_labels)) {
        rules.foreign_terms.push_back(*term);
      }
    }
  }

 private:
  bool Knows(const std::string& ns) const {
    const auto known = store_.rules.Find<Namespace>(ns);
    return known != nullptr && known->problem.empty();
  }

  // The API server gives every namespace its name as a label.
  Labels LabelsOf(const std::string& ns) const {
    const auto known = store_.rules.Find<Namespace>(ns);
    std::vector<Labels::Pair> pairs = known != nullptr ? known->labels.Pairs() : std::vector<Labels::Pair>();
    pairs.emplace_back(kNameLabel, ns);
    return Labels(std::move(pairs));
  }

  // The term with its namespace selector turned into a list.
  const PodTerm& Listed(const PodTerm& term, const Pod& pod) {
    if (!term.namespace_selector) return term;
    const auto [entry, added] = listed_.try_emplace(term, term);
    PodTerm& listed = entry->second;
    if (!added) return listed;
    std::vector<std::string> all = store_.NamespacesWithPods();
    all.push_back(pod.ns);
    std::ranges::sort(all);
    for (const std::string& ns : all) {
      if (NeedsLabels(term) && !Knows(ns)) {
        if (unknown_.empty()) unknown_ = ns;
      } else if (term.namespace_selector->Matches(LabelsOf(ns))) {
        listed.pods.namespaces.push_back(ns);
      }
    }
    listed.namespace_selector.reset();
    if (listed.pods.namespaces.empty()) listed.pods.selector.matches_nothing = true;
    return listed;
  }

  const Store& store_;
  std::map<PodTerm, PodTerm> listed_;
  std::string unknown_;  // A namespace whose labels some term needs, and that is not known.
};

}  // namespace

void RuleFindings::Doubt(std::string why) {
  if (!doubt) doubt = Reason{"RULE_IN_DOUBT", "{}", {std::move(why)}};
}

bool RuleFindings::DoubtIfHidden(const RuleStore& rules, std::string_view kind) {
  if (rules.Hides(kind)) Doubt("Cardroom may not read " + std::string(kind));
  return rules.Hides(kind);
}

RuleLookup LookUpRules(absl::Span<Member> members, const Store& store, const Ledger& ledger) {
  RuleLookup lookup;
  TermLookup terms(store);
  ClaimLookup claims(members, store, ledger);
  for (size_t i = 0; i < members.size(); ++i) {
    if (members[i].pod->pending == nullptr) continue;
    RuleFindings findings;
    terms.Run(members[i], findings);
    claims.Run(members[i], findings);
    if (findings.refusal) lookup.refusals.emplace_back(i, *std::move(findings.refusal));
    if (!lookup.doubt) lookup.doubt = std::move(findings.doubt);
  }
  return lookup;
}

}  // namespace cardroom
