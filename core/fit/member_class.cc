#include "core/fit/member_class.h"

#include <algorithm>
#include <bit>

#include "core/view/card_usage.h"

namespace cardroom {
namespace {

bool Lists(const std::vector<std::string>& list, const std::string& item) {
  return std::ranges::find(list, item) != list.end();
}

bool SameGang(const Pod& a, const Pod& b) {
  return a.gang() != nullptr && b.gang() != nullptr && a.gang()->key == b.gang()->key;
}

CardMask CardsOfGang(const NodeState& node, const Pod& pod) {
  CardMask cards = 0;
  for (const Resident& resident : node.residents) {
    if (SameGang(pod, *resident.pod)) cards |= resident.cards;
  }
  for (const HeldRoom& held : node.holds) {
    if (!SameGang(pod, *held.pod)) continue;
    for (int card = 0; card < node.card_count(); ++card)
      cards |= held.cards[card].slots > 0 ? CardBit(card) : 0;
  }
  return cards;
}

// Even with nobody else on the node.
bool ExceedsAllocatable(const Pod& pod, const NodeState& node) {
  return std::ranges::any_of(pod.requests.devices, [&](const NamedAmount& wanted) {
    const int at = node.FindExtended(wanted.name);
    return at >= 0 && wanted.amount > node.node->allocatable.extended[at].amount;
  });
}

void BarUnless(const std::vector<bool>& passes, Cause cause, std::vector<Cause>& barred) {
  for (size_t id = 0; id < barred.size(); ++id) {
    if (!passes[id]) barred[id] = cause;
  }
}

// Later checks come first, so that the earliest cause is the one that stays.
std::vector<Cause> BarNodes(const Member& member, const View& view) {
  const NodeIndex& index = *view.index;
  const PendingSpec& pending = *member.pod->pending;
  std::vector<Cause> barred(index.rank.size(), Cause::kFits);
  const auto require_one_of = [&](absl::Span<const Selector> terms) {
    std::vector<bool> passes(barred.size());
    for (const Selector& term : terms) ForEachMatch(index, term, [&](NodeId id) { passes[id] = true; });
    BarUnless(passes, Cause::kNodeSelector, barred);
  };
  if (pending.node_selector != Selector{}) require_one_of({&pending.node_selector, 1});
  if (!pending.node_affinity.empty()) require_one_of(pending.node_affinity);
  for (const auto& [taint, nodes] : index.taints) {
    if (taint.effect == TaintEffect::kPreferNoSchedule || Tolerates(pending, taint)) continue;
    for (const NodeId id : nodes) barred[id] = Cause::kTaint;
  }
  if (!ToleratesCordon(pending)) {
    for (const NodeId id : index.cordoned) barred[id] = Cause::kCordoned;
  }
  if (member.only_nodes != nullptr) {
    std::vector<bool> passes(barred.size());
    for (const std::string& name : *member.only_nodes) {
      if (const std::optional<NodeId> id = view.FindNode(name)) passes[*id] = true;
    }
    BarUnless(passes, Cause::kNotCandidate, barred);
  }
  for (const std::string& name : member.ruled_out) {
    if (const std::optional<NodeId> id = view.FindNode(name)) barred[*id] = Cause::kNotCandidate;
  }
  return barred;
}

MemberClass Compile(const Request& request, int position) {
  const Member& member = request.members[position];
  const Pod& pod = *member.pod;
  MemberClass member_class;
  member_class.pod = &pod;
  member_class.members = {position};
  member_class.needs = member.needs;
  member_class.scalars = ScalarsOf(pod, 0);
  member_class.apart = std::ranges::any_of(pod.anti_affinity, &PodTerm::by_host);
  if (pod.pending == nullptr) {
    member_class.barred.assign(request.view->index->rank.size(), Cause::kNotCandidate);
    return member_class;
  }
  member_class.wants_gpu = pod.pending->WantsGpu();
  member_class.barred = BarNodes(member, *request.view);
  for (const GpuRequest& gpu : pod.pending->gpu) {
    const auto dialect = gpu.dialect->index;
    member_class.gpu[dialect] = &gpu;
    member_class.filters_cards =
        member_class.filters_cards || gpu.filter != CardFilter{} || gpu.one_member_per_card;
    for (const CardKind& kind : *request.view->card_kinds) {
      member_class.kinds_allowed[dialect].push_back(AcceptsKind(gpu.filter, kind));
    }
  }
  return member_class;
}

// Every distinct anti-affinity term by host name that could tell two members apart by their labels.
std::vector<const PodTerm*> HostTerms(const Request& request) {
  std::vector<const PodTerm*> terms;
  const auto collect = [&](const Pod& pod) {
    for (const PodTerm& term : pod.anti_affinity) {
      if (term.by_host && std::ranges::none_of(terms, [&](const PodTerm* seen) { return *seen == term; })) {
        terms.push_back(&term);
      }
    }
  };
  for (const Member& member : request.members) collect(*member.pod);
  if (request.view->nodes_with_apart == 0) return terms;
  for (const NodeId id : request.view->index->order) {
    const NodeState& node = *request.view->nodes[id];
    if (!node.any_apart) continue;
    for (const Resident& resident : node.residents) collect(*resident.pod);
    for (const HeldRoom& held : node.holds) collect(*held.pod);
  }
  return terms;
}

bool Alike(const Member& first, const Member& second, const std::vector<const PodTerm*>& terms) {
  const Pod& a = *first.pod;
  const Pod& b = *second.pod;
  const PendingSpec& x = *a.pending;
  const PendingSpec& y = *b.pending;
  const bool same_nodes = first.only_nodes == second.only_nodes ||
                          (first.only_nodes && second.only_nodes && *first.only_nodes == *second.only_nodes);
  return a.requests == b.requests && x.gpu == y.gpu && first.needs == second.needs && same_nodes &&
         first.ruled_out == second.ruled_out && first.quota_use == second.quota_use && a.ns == b.ns &&
         a.host_ports == b.host_ports && a.anti_affinity == b.anti_affinity &&
         x.node_selector == y.node_selector && x.node_affinity == y.node_affinity &&
         x.tolerations == y.tolerations && std::ranges::all_of(terms, [&](const PodTerm* term) {
           return term->Matches(a) == term->Matches(b);
         });
}

}  // namespace

void ForEachMatch(const NodeIndex& index, const Selector& selector, absl::FunctionRef<void(NodeId)> visit) {
  if (selector.matches_nothing) return;
  std::vector<int32_t> failures(index.rank.size());
  int32_t failed_if_absent = 0;
  for (const Requirement& requirement : selector.requirements) {
    const bool absent_passes = requirement.Accepts(std::nullopt);
    if (!absent_passes) ++failed_if_absent;
    const auto values = index.by_label.find(requirement.key);
    if (values == index.by_label.end()) continue;
    for (const auto& [value, nodes] : values->second) {
      if (requirement.Accepts(value) == absent_passes) continue;
      for (const NodeId id : nodes) failures[id] += absent_passes ? 1 : -1;
    }
  }
  for (const NodeId id : index.order) {
    if (failures[id] + failed_if_absent == 0) visit(id);
  }
}

CardMask MemberClass::FilterCards(const NodeState& node) const {
  const GpuRequest& request = *On(node);
  const CardFilter& filter = request.filter;
  const std::vector<bool>& kinds = kinds_allowed[node.dialect->index];
  const bool by_id = !filter.ids.empty() || !filter.not_ids.empty();
  CardMask allowed = 0;
  ForEachBit(node.usable, [&](int card) {
    if (!kinds[node.card_kinds[card]]) return;
    if (by_id) {
      const std::string& card_id = node.gpus->cards[card].id;
      if (Lists(filter.not_ids, card_id) || (!filter.ids.empty() && !Lists(filter.ids, card_id))) return;
    }
    allowed |= CardBit(card);
  });
  return request.one_member_per_card ? allowed & ~CardsOfGang(node, *pod) : allowed;
}

Cause MemberClass::Admit(NodeId at, const NodeState& node) const {
  if (barred[at] == Cause::kNotCandidate) return Cause::kNotCandidate;
  if (node.unusable) return Cause::kNodeUnusable;
  if (barred[at] != Cause::kFits || !wants_gpu) return barred[at];
  if (node.gpus_unusable) return Cause::kGpusUnusable;
  if (node.dialect == &kNoGpus) return Cause::kNoGpu;
  const GpuRequest* request = On(node);
  if (request == nullptr) return node.dialect == &kPlainGpus ? Cause::kWholeGpusOnly : Cause::kOtherDialect;
  if (!request->node_selector.requirements.empty() && !request->node_selector.Matches(node.node->labels)) {
    return Cause::kNodeSelector;
  }
  if (node.dialect == &kPlainGpus) {
    // A plain plugin picks the card, so it cannot promise a particular one.
    if (!request->filter.ids.empty()) return Cause::kCardFilter;
    return request->whole_gpus > node.allocatable[kWholeGpus] ? Cause::kTooFewCards : Cause::kFits;
  }
  if (node.counts_devices && ExceedsAllocatable(*pod, node)) return Cause::kAllocatable;
  int most_cards = 0;
  for (const ContainerRequest& container : request->containers)
    most_cards = std::max(most_cards, container.cards);
  if (std::popcount(AllowedCards(node)) >= most_cards) return Cause::kFits;
  if (node.card_count() < most_cards) return Cause::kTooFewCards;
  if (std::popcount(node.usable) >= most_cards) return Cause::kCardFilter;
  const auto supported = std::ranges::count(node.gpus->cards, false, &Card::unsupported);
  return supported < most_cards ? Cause::kCardsUnsupported : Cause::kCardsUnhealthy;
}

std::vector<MemberClass> CompileClasses(const Request& request, std::optional<int> only_member) {
  if (only_member || request.members.size() == 1) return {Compile(request, only_member.value_or(0))};
  const std::vector<const PodTerm*> terms = HostTerms(request);
  std::vector<MemberClass> classes;
  for (int i = 0; i < std::ssize(request.members); ++i) {
    const auto like = std::ranges::find_if(classes, [&](const MemberClass& member_class) {
      return Alike(request.members[member_class.members.front()], request.members[i], terms);
    });
    if (like != classes.end()) {
      like->members.push_back(i);
      continue;
    }
    classes.push_back(Compile(request, i));
    classes.back().id = static_cast<int>(classes.size()) - 1;
  }
  for (MemberClass& member_class : classes) {
    int largest_need = 0;
    for (const int32_t need : member_class.needs) largest_need = std::max(largest_need, request.needs[need]);
    member_class.most = std::min(largest_need, static_cast<int>(member_class.members.size()));
  }
  return classes;
}

bool Repel(const Pod& a, const Pod& b) {
  const auto repels = [](const Pod& owner, const Pod& other) {
    return std::ranges::any_of(owner.anti_affinity,
                               [&](const PodTerm& t) { return t.by_host && t.Matches(other); });
  };
  return repels(a, b) || repels(b, a);
}

bool PortsClash(const Pod& a, const Pod& b) {
  return std::ranges::any_of(a.host_ports, [&](const HostPort& port) {
    return std::ranges::any_of(b.host_ports, [&](const HostPort& other) { return port.Clashes(other); });
  });
}

}  // namespace cardroom
