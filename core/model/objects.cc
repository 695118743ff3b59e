#include "core/model/objects.h"

#include <algorithm>

#include "core/model/policy.h"

namespace cardroom {

bool Node::Matches(const Selector& selector) const {
  return !selector.matches_nothing && std::ranges::all_of(selector.requirements, [&](const Requirement& r) {
    return r.Accepts(r.key == kNodeNameField ? name : labels.Get(r.key));
  });
}

bool Node::Matches(const NodeTerms& terms) const {
  return terms.empty() || std::ranges::any_of(terms, [&](const Selector& term) { return Matches(term); });
}

bool Toleration::Tolerates(const Taint& taint) const {
  if ((effect && *effect != taint.effect) || (!key.empty() && key != taint.key)) return false;
  if (op == Op::kExists) return true;
  if (op == Op::kEqual) return value == taint.value;
  const Requirement compare{.op = op == Op::kGt ? Requirement::Op::kGt : Requirement::Op::kLt,
                            .values = {value}};
  return compare.Accepts(taint.value);
}

bool Tolerates(const PendingSpec& pending, const Taint& taint) {
  return std::ranges::any_of(pending.tolerations, [&](const Toleration& t) { return t.Tolerates(taint); });
}

bool ToleratesCordon(const PendingSpec& pending) {
  return Tolerates(pending, {.key = std::string(kCordonTaint), .effect = TaintEffect::kNoSchedule});
}

bool HostPort::Clashes(const HostPort& other) const {
  return port == other.port && protocol == other.protocol &&
         (ip.empty() || other.ip.empty() || ip == other.ip);
}

std::string_view Pod::CardFamily() const {
  if (pending != nullptr)
    return pending->gpu.empty() ? std::string_view() : pending->gpu.front().filter.family;
  return gpu.cards.empty() ? std::string_view() : gpu.cards.front().family;
}

const GpuRequest* RequestIn(const Pod& pod, DialectId dialect) {
  if (pod.pending == nullptr) return nullptr;
  const auto found = std::ranges::find(pod.pending->gpu, dialect, &GpuRequest::dialect);
  return found == pod.pending->gpu.end() ? nullptr : &*found;
}

const Membership* Pod::job() const {
  const auto found = std::ranges::find(groups, true, &Membership::victim_group);
  return found == groups.end() ? nullptr : &*found;
}

const Membership* Pod::gang() const {
  const auto found = std::ranges::find(groups, false, &Membership::victim_group);
  return found == groups.end() ? nullptr : &*found;
}

void PreemptionRules::Tighten(const PreemptionRules& other) {
  mode = std::max(mode, other.mode);
  min_wait = std::max(min_wait, other.min_wait);
  if (other.max_victims) max_victims = std::min(max_victims.value_or(*other.max_victims), *other.max_victims);
  min_victim_runtime = std::max(min_victim_runtime, other.min_victim_runtime);
  same_namespace_only = same_namespace_only || other.same_namespace_only;
  protected_pods.insert(protected_pods.end(), other.protected_pods.begin(), other.protected_pods.end());
  // A mark that any policy honours counts.
  if (mark_namespaces && other.mark_namespaces) {
    mark_namespaces->insert(mark_namespaces->end(), other.mark_namespaces->begin(),
                            other.mark_namespaces->end());
  } else {
    mark_namespaces.reset();
  }
  max_exit_time = std::min(max_exit_time, other.max_exit_time);
}

}  // namespace cardroom
