#include "core/rules/pod_finder.h"

#include <algorithm>

namespace cardroom {
namespace {

// What the signature of a matching pod covers: all of `all`, and one of `any` if there are some.
struct Sieve {
  Signature all;
  std::vector<Signature> any;

  void RequireOneOf(std::vector<Signature> choices) {
    constexpr size_t kMostChoices = 8;
    if (choices.size() == 1) all |= choices.front();
    if (choices.size() > 1 && choices.size() <= kMostChoices) any = std::move(choices);
  }
  bool Passes(const Signature& signature) const {
    return signature.Covers(all) && (any.empty() || std::ranges::any_of(any, [&](const Signature& one) {
                                       return signature.Covers(one);
                                     }));
  }
};

// Nothing if no pod can match.
std::optional<Sieve> SieveFor(const PodQuery& query) {
  Sieve sieve;
  if (query.with_term) sieve.all |= Signature::OfTerm(*query.with_term);
  if (!query.with_claim.empty()) sieve.all |= Signature::OfClaim(query.with_claim);
  for (const PodSelection& selection : query.selections) {
    if (selection.selector.matches_nothing) return std::nullopt;
    std::vector<Signature> choices;
    for (const std::string& ns : selection.namespaces) choices.push_back(Signature::OfNamespace(ns));
    sieve.RequireOneOf(std::exchange(choices, {}));
    for (const Requirement& requirement : selection.selector.requirements) {
      if (requirement.op != Requirement::Op::kIn) continue;
      for (const std::string& value : requirement.values)
        choices.push_back(Signature::OfLabel(requirement.key, value));
      sieve.RequireOneOf(std::exchange(choices, {}));
    }
  }
  return sieve;
}

// A resident whose signature passes a query's sieve, or a hold.
struct Suspect {
  Neighbour neighbour;
  size_t query = 0;
  const Resident* resident = nullptr;  // Null for a hold.
};

std::vector<Suspect> Sift(const View& view, absl::Span<const PodQuery> queries) {
  std::vector<std::pair<Sieve, size_t>> sieves;
  for (size_t i = 0; i < queries.size(); ++i) {
    if (std::optional<Sieve> sieve = SieveFor(queries[i])) sieves.emplace_back(*std::move(sieve), i);
  }
  std::vector<Suspect> suspects;
  const std::vector<NodeId>& order = view.index->order;
  auto in_flux = view.nodes_in_flux.begin();
  for (size_t at = 0; at < order.size() && !sieves.empty(); ++at) {
    constexpr size_t kAhead = 4;
    if (at + 2 * kAhead < order.size()) {
      const NodeState& far = *view.nodes[order[at + 2 * kAhead]];
      Prefetch(&far.residents, &far.signatures + 1);
      const auto& soon = view.nodes[order[at + kAhead]]->signatures;
      Prefetch(soon.data(), soon.data() + soon.size());
    }
    const NodeId id = order[at];
    const NodeState& node = *view.nodes[id];
    const bool flux = in_flux != view.nodes_in_flux.end() && *in_flux == id;
    if (flux) ++in_flux;
    for (const auto& [sieve, query] : sieves) {
      for (int32_t i = 0, count = static_cast<int32_t>(node.signatures.size()); i < count; ++i) {
        if (sieve.Passes(node.signatures[i])) suspects.push_back({{id, i}, query, &node.residents[i]});
      }
      for (int32_t i = 0; flux && i < std::ssize(node.holds); ++i)
        suspects.push_back({{id, i, Neighbour::State::kHeld}, query});
    }
  }
  return suspects;
}

// Each step from a resident to its labels waits on memory, so each is asked for well before the next.
void FetchAhead(const std::vector<Suspect>& suspects, size_t at) {
  const auto resident = [&](size_t ahead) {
    return at + ahead < suspects.size() ? suspects[at + ahead].resident : nullptr;
  };
  if (const Resident* far = resident(12)) Prefetch(far, far + 1);
  if (const Resident* middle = resident(8)) Prefetch(&middle->pod->ns, &middle->pod->kind + 1);
  if (const Resident* near = resident(4)) near->pod->labels.Prefetch();
}

}  // namespace

bool PodQuery::Matches(const Pod& pod) const {
  return pod.kind != PodKind::kPlaceholder && pod.kind != PodKind::kRemnant &&
         std::ranges::all_of(selections, [&](const PodSelection& s) { return s.Matches(pod); }) &&
         (!with_term || std::ranges::count(pod.terms, *with_term) > 0) &&
         (with_claim.empty() || std::ranges::count(pod.claims, ClaimUse{with_claim}) > 0);
}

void FindPods(const View& view, absl::Span<const PodQuery> queries,
              absl::FunctionRef<void(const Neighbour&, size_t)> visit) {
  const std::vector<Suspect> suspects = Sift(view, queries);
  for (size_t at = 0; at < suspects.size(); ++at) {
    FetchAhead(suspects, at);
    auto [neighbour, query, resident] = suspects[at];
    const Pod& pod = resident != nullptr ? *resident->pod : *neighbour.pod(view);
    if (!queries[query].Matches(pod)) continue;
    if (resident != nullptr && resident->leaving) {
      if (queries[query].without_terminating && pod.deadline) continue;
      neighbour.state = Neighbour::State::kLeaving;
    }
    visit(neighbour, query);
  }
}

}  // namespace cardroom
