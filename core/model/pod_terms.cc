#include "core/model/pod_terms.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "core/model/pod.h"

namespace cardroom {

bool PodSelection::Matches(const Pod& pod) const {
  return (namespaces.empty() || std::ranges::count(namespaces, pod.ns) > 0) && selector.Matches(pod.labels);
}

bool PodTerm::Matches(const Pod& pod, const Labels& namespace_labels) const {
  if (!namespace_selector) return pods.Matches(pod);
  return (std::ranges::count(pods.namespaces, pod.ns) > 0 || namespace_selector->Matches(namespace_labels)) &&
         pods.selector.Matches(pod.labels);
}

Signature Signature::OfHash(size_t hash) {
  Signature signature;
  for (int bit = 0; bit < 3; ++bit, hash >>= 7)
    ((hash & 64) != 0 ? signature.high_ : signature.low_) |= uint64_t{1} << (hash & 63);
  return signature;
}

Signature Signature::OfNamespace(std::string_view ns) { return OfHash(absl::HashOf(ns, 'n')); }

Signature Signature::OfLabel(std::string_view key, std::string_view value) {
  return OfHash(absl::HashOf(key, value));
}

Signature Signature::OfTerm(const PodTerm& term) {
  size_t hash = absl::HashOf(term.topology_key, term.pods.namespaces);
  for (const Requirement& requirement : term.pods.selector.requirements)
    hash = absl::HashOf(hash, requirement.key, requirement.values);
  return OfHash(hash);
}

Signature Signature::OfClaim(std::string_view name) { return OfHash(absl::HashOf(name, 'c')); }

Signature Signature::Of(const Pod& pod) {
  Signature signature = OfNamespace(pod.ns);
  for (const auto& [key, value] : pod.labels.Pairs()) signature |= OfLabel(key, value);
  for (const PodTerm& term : pod.terms) signature |= OfTerm(term);
  for (const ClaimUse& claim : pod.claims) signature |= OfClaim(claim.name);
  return signature;
}

}  // namespace cardroom
