#include "core/fit/member_class.h"

#include <algorithm>
#include <bit>

#include "core/fit/instance_choice.h"
#include "core/fit/kept_room.h"
#include "core/rules/rule_book.h"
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

Cause WhyNoneOf(const std::string& family, const NodeState& node) {
  return node.gpus->IsClosed(family) ? Cause::kGpusUnusable : Cause::kOtherDialect;
}

Cause WhyNoRequest(const Pod& pod, const NodeState& node) {
  const std::string family(pod.CardFamily());
  const bool plain = node.dialect == &kPlainGpus && node.counts_whole_gpus;
  return plain && family.empty() ? Cause::kWholeGpusOnly : WhyNoneOf(family, node);
}

void CompileCounts(const GpuRequest& request, const View& view, MemberClass& member_class) {
  for (const std::string& resource : request.counted) {
    int name = -1;
    for (int i = 0; view.counted_names != nullptr && i < std::ssize(*view.counted_names); ++i)
      name = (*view.counted_names)[i] == resource ? i : name;
    auto* count = std::ranges::find(member_class.counts, name, &MemberClass::Count::name);
    if (count == member_class.counts.end())
      count = &member_class.counts.emplace_back(
          MemberClass::Count{name, member_class.pod->requests.DeviceAmount(resource)});
    count->beside_cards = count->beside_cards || request.dialect != &kPlainGpus;
  }
}

bool HasProfileFor(const GpuRequest& request, CardMask cards, const NodeState& node) {
  if (node.uniform) cards &= ~(cards - 1);
  return (cards & ~node.with_instances) != 0 ||
         std::ranges::all_of(request.containers, [&](const ContainerRequest& container) {
           bool offered = false;
           ForEachBit(cards,
                      [&](int card) { offered = offered || OfferOn(node, card, container) != nullptr; });
           return offered;
         });
}

void BarUnless(const std::vector<bool>& passes, Cause cause, std::vector<Cause>& barred) {
  for (size_t id = 0; id < passes.size(); ++id) {
    if (!passes[id]) barred[id] = cause;
  }
}

// Later checks come first, so that the earliest cause is the one that stays.
std::vector<Cause> BarNodes(const Member& member, const Request& request) {
  const View& view = *request.view;
  const NodeIndex& index = *view.index;
  const PendingSpec& pending = *member.pod->pending;
  std::vector<Cause> barred(index.rank.size(), Cause::kFits);
  const bool may_be_guaranteed =
      request.standing && (request.standing->may_reclaim || request.standing->reclaims());
  if (view.kept != nullptr && pending.WantsGpu() && !may_be_guaranteed) {
    for (const KeptBar& bar : KeptBars(request)) barred[bar.node] = Cause::kKept;
  }
  for (const int32_t position : member.gatherings) {
    const Gathering& gathering = request.gatherings[position];
    if (!gathering.required) continue;
    std::vector<bool> passes(barred.size());
    for (const std::vector<NodeId>& domain : DomainsFor(view, gathering, gathering.levels.back())) {
      for (const NodeId id : domain) passes[id] = true;
    }
    BarUnless(passes, Cause::kDomain, barred);
  }
  for (const WantedClaim& claim : member.devices.claims) {
    if (!claim.nodes.empty()) BarUnless(NodesMatching(view, claim.nodes), Cause::kClaimNode, barred);
  }
  BarUnless(NodesSelectedBy(view, pending), Cause::kNodeSelector, barred);
  ForEachTainted(index, pending, [&](NodeId id) { barred[id] = Cause::kTaint; });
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
  if (pod.pending == nullptr) {
    member_class.barred.assign(request.view->index->rank.size(), Cause::kNotCandidate);
    return member_class;
  }
  member_class.wants_gpu = pod.pending->WantsCards();
  if (!member.devices.empty()) member_class.claims = std::make_shared<const MemberClaims>(member);
  member_class.barred = BarNodes(member, request);
  for (const GpuRequest& gpu : pod.pending->gpu) {
    const auto dialect = gpu.dialect->index;
    member_class.gpu[dialect] = &gpu;
    member_class.filters_cards = member_class.filters_cards || !gpu.filter.ids.empty() ||
                                 !gpu.filter.not_ids.empty() || gpu.one_member_per_card;
    CompileCounts(gpu, *request.view, member_class);
    if (gpu.containers.empty()) continue;
    member_class.needs_counted = member_class.needs_counted || !gpu.counted.empty() || gpu.whole_gpus > 0;
    bool divided = false;
    for (const CardKind& kind : *request.view->card_kinds) {
      const bool accepted = AcceptsKind(gpu.filter, kind) &&
                            (!request.standing || kind.memory >= request.standing->least_card_memory);
      member_class.kinds_allowed[dialect].push_back(accepted);
      member_class.filters_cards = member_class.filters_cards || !accepted;
      divided = divided || (accepted && kind.has_instances);
    }
    if (std::optional<InstanceRequest> split =
            divided && gpu.dialect->instances ? SplitIntoInstances(gpu) : std::nullopt)
      member_class.instances = std::make_shared<const InstanceRequest>(*std::move(split));
  }
  return member_class;
}

bool Alike(const Member& first, const Member& second, const RuleLikeness& rules) {
  const Pod& a = *first.pod;
  const Pod& b = *second.pod;
  const bool same_nodes = first.only_nodes == second.only_nodes ||
                          (first.only_nodes && second.only_nodes && *first.only_nodes == *second.only_nodes);
  return a.requests == b.requests && a.pending->gpu == b.pending->gpu && first.needs == second.needs &&
         same_nodes && first.ruled_out == second.ruled_out && first.quota_use == second.quota_use &&
         a.host_ports == b.host_ports && AlikeInClaims(first.devices, second.devices) &&
         rules.Alike(first, second);
}

}  // namespace

const GpuRequest* MemberClass::OnIrregular(const NodeState& node) const {
  if (claims != nullptr && claims->On(node).for_cards) return nullptr;
  if (const GpuRequest* plain = gpu[kPlainGpus.index]; plain != nullptr && IsCountedOn(node, *plain))
    return plain;
  if (instances != nullptr && instances->request.dialect == node.dialect) {
    for (CardMask cards = node.with_instances; cards != 0; cards &= cards - 1) {
      if (kinds_allowed[node.dialect->index][node.card_kinds[std::countr_zero(cards)]])
        return &instances->request;
    }
  }
  return gpu[node.dialect->index];
}

CardMask MemberClass::FilterCards(const NodeState& node) const {
  const GpuRequest& request = *On(node);
  if (request.containers.empty()) return 0;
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
  if (confinements != 0 && within[at] != confinements) return Cause::kDomain;
  if (node.unusable) return Cause::kNodeUnusable;
  if (barred[at] != Cause::kFits) return barred[at];
  if (claims != nullptr) [[unlikely]] {
    if (const std::optional<Cause> cause = AdmitClaims(node)) return *cause;
  }
  if (!wants_gpu) return Cause::kFits;
  if (node.gpus_unusable) return Cause::kGpusUnusable;
  if (node.dialect == &kNoGpus)
    return node.has_devices && node.dra.table->cards > 0 ? Cause::kOtherDialect : Cause::kNoGpu;
  const GpuRequest* request = On(node);
  if (request == nullptr) return WhyNoRequest(*pod, node);
  if (!request->node_selector.requirements.empty() && !request->node_selector.Matches(node.node->labels)) {
    return Cause::kNodeSelector;
  }
  if (request->dialect == &kPlainGpus) {
    if (request->empty_cards && node.counts_parts) return Cause::kCardFilter;
    // A plain plugin picks the card, so it cannot promise a particular one.
    return request->filter.ids.empty() ? AdmitCounted(node, *request) : Cause::kCardFilter;
  }
  int most_cards = 0;
  for (const ContainerRequest& container : request->containers)
    most_cards = std::max(most_cards, container.cards);
  const bool enough = std::popcount(AllowedCards(node)) >= most_cards;
  if (enough && !node.irregular && !node.counts_devices && !needs_counted) [[likely]]
    return Cause::kFits;
  return AdmitToCards(node, *request, enough ? Cause::kFits : WhyTooFewCards(node, most_cards));
}

// Nothing if its cards are still to be looked at.
std::optional<Cause> MemberClass::AdmitClaims(const NodeState& node) const {
  const ClaimOptions& options = claims->On(node);
  if (!options.lack.empty()) return Cause::kNoDevices;
  if (!options.for_cards) return std::nullopt;
  const Selector& models = gpu[kPlainGpus.index]->node_selector;
  return models.requirements.empty() || models.Matches(node.node->labels) ? Cause::kFits
                                                                          : Cause::kNodeSelector;
}

// As NodeState::Counts.
bool MemberClass::IsCountedOn(const NodeState& node, const GpuRequest& request) const {
  const bool plain = request.dialect == &kPlainGpus;
  return (node.counts_whole_gpus || request.whole_gpus == 0) &&
         std::ranges::all_of(counts, [&](const Count& count) {
           return !(plain || count.beside_cards) || node.FindCounted(count.name) != nullptr;
         });
}

Cause MemberClass::AdmitCounted(const NodeState& node, const GpuRequest& request) const {
  if (!IsCountedOn(node, request)) return WhyNoneOf(std::string(pod->CardFamily()), node);
  if (request.whole_gpus > node.allocatable[kWholeGpus]) return Cause::kTooFewCards;
  for (const Count& count : counts) {
    const CountedName* devices = node.FindCounted(count.name);
    if (devices != nullptr && count.amount > devices->count) return Cause::kTooFewCards;
  }
  const auto refused = [&](const std::string& resource) {
    const CountedDevices* devices = node.FindCounted(resource);
    return devices != nullptr && devices->one_per_container;
  };
  return node.any_one_per_container && std::ranges::any_of(request.several, refused) ? Cause::kOneReplica
                                                                                     : Cause::kFits;
}

// `cause` is what the number of cards says.
Cause MemberClass::AdmitToCards(const NodeState& node, const GpuRequest& request, Cause cause) const {
  if (cause == Cause::kOtherDialect || cause == Cause::kGpusUnusable) return cause;
  if (const Cause counted = AdmitCounted(node, request); counted != Cause::kFits) return counted;
  if (node.counts_devices && ExceedsAllocatable(*pod, node)) return Cause::kAllocatable;
  const CardMask allowed = AllowedCards(node);
  if (cause != Cause::kFits || (allowed & node.with_instances) == 0) return cause;
  if (!SplitOn(node)) return Cause::kTooFewCards;
  return HasProfileFor(request, allowed, node) ? Cause::kFits : Cause::kNoProfile;
}

Cause MemberClass::WhyTooFewCards(const NodeState& node, int wanted) const {
  const std::string& family = On(node)->filter.family;
  int listed = 0;
  int supported = 0;
  int usable = 0;
  for (int card = 0; card < node.card_count(); ++card) {
    if (node.gpus->cards[card].family != family) continue;
    ++listed;
    supported += int{!node.gpus->cards[card].unsupported};
    usable += int{(node.usable & CardBit(card)) != 0};
  }
  if ((listed == 0 && node.card_count() > 0) || node.gpus->IsClosed(family)) return WhyNoneOf(family, node);
  if (listed < wanted) return Cause::kTooFewCards;
  if (usable >= wanted) return Cause::kCardFilter;
  return supported < wanted ? Cause::kCardsUnsupported : Cause::kCardsUnhealthy;
}

std::vector<MemberClass> CompileClasses(const Request& request, std::optional<int> only_member) {
  if (only_member || request.members.size() == 1) return {Compile(request, only_member.value_or(0))};
  const RuleLikeness rules(request);
  std::vector<MemberClass> classes;
  for (int i = 0; i < std::ssize(request.members); ++i) {
    const auto like = std::ranges::find_if(classes, [&](const MemberClass& member_class) {
      return Alike(request.members[member_class.members.front()], request.members[i], rules);
    });
    if (like != classes.end()) {
      like->members.push_back(i);
      continue;
    }
    classes.push_back(Compile(request, i));
    classes.back().id = static_cast<int>(classes.size()) - 1;
  }
  for (MemberClass& member_class : classes) member_class.most = MostOf(member_class, request);
  return classes;
}

int MostOf(const MemberClass& member_class, const Request& request) {
  int largest_need = 0;
  for (const int32_t need : member_class.needs) largest_need = std::max(largest_need, request.needs[need]);
  return std::min(largest_need, static_cast<int>(member_class.members.size()));
}

bool PortsClash(const Pod& a, const Pod& b) {
  return std::ranges::any_of(a.host_ports, [&](const HostPort& port) {
    return std::ranges::any_of(b.host_ports, [&](const HostPort& other) { return port.Clashes(other); });
  });
}

}  // namespace cardroom
