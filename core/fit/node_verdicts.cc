#include "core/fit/node_verdicts.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>

#include "absl/strings/str_cat.h"
#include "core/fit/device_picker.h"
#include "core/fit/fit.h"
#include "core/fit/node_score.h"
#include "core/fit/protection.h"
#include "core/fit/quota_need.h"
#include "core/fit/reclaim.h"
#include "core/fit/search_rules.h"
#include "core/fit/team_screen.h"

namespace cardroom {
namespace {

struct Wording {
  std::string_view name;
  std::string_view text;
};

constexpr std::array<Wording, static_cast<size_t>(Cause::kQuota) + 1> kWordings = {{
    {"FITS", "fits"},
    {"NOT_CANDIDATE", "not a candidate"},
    {"NODE_UNUSABLE", "too many pods to plan for"},
    {"CORDONED", "cordoned"},
    {"TAINT", "has a taint that the pod does not tolerate"},
    {"NODE_SELECTOR", "does not match the pod's node selector or affinity"},
    {"TOPOLOGY_LABEL", "lacks a label by which the pod is to be spread"},
    {"VOLUME_NODE", "cannot reach or provision one of the pod's volumes"},
    {"DOMAIN", "is outside the rack or other domain that the pod's gang must share"},
    {"NO_GPU", "has no GPU"},
    {"GPUS_UNUSABLE", "its GPUs cannot be used"},
    {"WHOLE_GPUS_ONLY", "has a plain device plugin, which hands out whole GPUs only"},
    {"OTHER_DIALECT", "its cards are asked for by other resource names"},
    {"TOO_FEW_CARDS", "has too few cards"},
    {"CARDS_UNSUPPORTED",
     "its cards are of a kind that Cardroom does not allocate under their device plugin"},
    {"CARDS_UNHEALTHY", "too few cards are healthy and not cordoned"},
    {"CARD_FILTER", "too few cards match the pod's model, mode or UUID filter"},
    {"ONE_REPLICA", "its device plugin gives a container only one replica of a shared card"},
    {"NO_PROFILE", "none of the MIG profiles of its cards has enough memory"},
    {"CLAIM_NODE", "cannot reach the devices that one of the pod's claims has already"},
    {"NO_DEVICES", "has too few usable devices that match the pod's claims"},
    {"POD_AFFINITY", "its domain has no pod that the pod's affinity asks for"},
    {"KEPT", "is kept for a job that has waited for long"},
    {"ANTI_AFFINITY", "its domain has a pod that anti-affinity keeps apart from this one"},
    {"VOLUME_IN_USE", "another pod uses a ReadWriteOncePod claim of the pod"},
    {"TOPOLOGY_SPREAD", "its domain has too many pods for the pod's topology spread"},
    {"ATTACH_LIMIT", "no more volumes can be attached to it"},
    {"HOST_PORT", "a host port is in use"},
    {"REQUIRED_VICTIM", "runs a pod that the scheduler needs gone"},
    {"CARD_MEMORY", "not enough free memory on its cards"},
    {"CARD_CORES", "not enough free cores on its cards"},
    {"CARD_SLOTS", "its cards have no free slot, or the pod needs one to itself"},
    {"CARD_SLICES", "its MIG cards have no free placement for a profile that is large enough"},
    {"CARD_LAYOUT", "its cards cannot hold all containers together within the NUMA and partition rules"},
    {"DEVICES", "too few of the devices that match the pod's claims are free, within their constraints"},
    {"WHOLE_GPUS", "not enough free GPUs"},
    {"CPU", "not enough free CPU"},
    {"MEMORY", "not enough free memory"},
    {"STORAGE", "not enough free ephemeral storage"},
    {"POD_COUNT", "too many pods"},
    {"EXTENDED", "not enough of an extended resource"},
    {"ALLOCATABLE",
     "too little of a GPU resource is left of its allocatable, so its kubelet would reject the pod"},
    {"QUOTA", "the pod's ResourceQuota, ElasticQuota or queue would be exceeded"},
}};

bool AboutCardRoom(Cause cause) { return cause >= Cause::kCardMemory && cause <= Cause::kCardLayout; }

// A pod that takes a whole MIG card because its record does not say which part.
const Pod* FindUnplaced(const NodeState& node) {
  const Pod* found = nullptr;
  ForEachBit(node.with_instances, [&](int card) {
    for (const CardResident& on_card : node.ResidentsOn(card)) {
      if (node.CountersOf(on_card.resident).size() < node.GeometryOf(card).counters().size()) continue;
      const Pod& pod = *node.residents[on_card.resident].pod;
      const auto lacks = [&](const CardUse& use) { return LacksPlacement(use, node.gpus->cards[card]); };
      if (std::ranges::any_of(pod.gpu.cards, lacks)) found = &pod;
    }
  });
  return found;
}

class NodeJudge {
 public:
  NodeJudge(const Request& request, int member)
      : search_(request, member),
        class_(&search_.classes().front()),
        scorer_(search_, *class_),
        ceiling_(request.may_evict() ? HighestVictimPriority(request) : kNobody),
        teams_(TeamScreen::For(request)),
        teams_decide_(teams_ && HasPlainRulesButTeams(request)),
        quota_left_(QuotaRoomAt(search_, Horizon::kNow)) {}

  Verdict Judge(NodeId id) {
    const NodeState& node = search_.node(id);
    Verdict verdict{.cause = WithQuota(FitAlone(search_, id, class_, Horizon::kNow, cards_), node)};
    if (verdict.cause == Cause::kFits) {
      verdict.score = scorer_.Score(id, node, cards_);
      for (const Grant& grant : cards_) verdict.cards |= grant.cards;
    } else if (verdict.cause >= Cause::kAntiAffinity) {
      verdict.eviction_could_help = EvictionCouldHelp(node, verdict.cause);
    }
    return verdict;
  }

  void Prefetch(const NodeState& node) const {
    const int tiers = node.TiersUpTo(ceiling_);
    if (tiers == 0) return;
    if (teams_) return TeamScreen::Prefetch(node);
    node.PrefetchTiers(tiers, tiers);
    cardroom::Prefetch(&node.unguarded_up_to[tiers - 1], node.unguarded_up_to.data() + tiers);
  }

  Verdict JudgeFit(NodeId id) {
    const NodeState& node = search_.node(id);
    const Cause cause = WithQuota(CauseOn(id, node), node);
    return {.cause = cause,
            .eviction_could_help = cause >= Cause::kAntiAffinity && EvictionCouldHelp(node, cause)};
  }

 private:
  static constexpr int64_t kNobody = std::numeric_limits<int64_t>::min();

  Cause WithQuota(Cause cause, const NodeState& node) const {
    if (cause != Cause::kFits || quota_left_.empty()) return cause;
    return Shortfall(QuotaNeedOn(search_.request(), *class_, node), quota_left_).empty() ? cause
                                                                                         : Cause::kQuota;
  }

  void AddEvictable(const NodeState& node, bool targets_only, QuotaAmounts& room) const {
    const std::vector<QuotaLimit>& limits = search_.request().quotas;
    for (int at = 0; at < std::ssize(node.residents); ++at) {
      if (teams_ && !MayCountIn(limits, node.team_members[at])) continue;
      const Resident& resident = node.residents[at];
      if (resident.priority > ceiling_) break;
      for (size_t i = 0; i < limits.size(); ++i) {
        const int64_t amount = limits[i].AmountOf(*resident.pod, resident.quota_use);
        if (amount > 0 && limits[i].counts_targets_only() == targets_only && MayEvict(resident))
          room[i] += amount;
      }
    }
  }

  // Whether the quota would do once every pod that is terminating or may be a victim has gone.
  bool QuotaCanBeFreed(const QuotaAmounts& need, const NodeState& node) {
    if (quota_in_reach_.empty()) {
      quota_in_reach_ = QuotaRoomAt(search_, Horizon::kLater);
      for (const NodeId id : search_.view().index->order)
        AddEvictable(search_.node(id), false, quota_in_reach_);
    }
    QuotaAmounts room = quota_in_reach_;
    AddEvictable(node, true, room);
    return Shortfall(need, room).empty();
  }

  // As FitAlone, but chooses no cards where it need not.
  Cause CauseOn(NodeId id, const NodeState& node) {
    const GpuRequest* request = class_->On(node);
    if (AnyCardsWillDo(node, request) && AdmitAlone(search_, id, *class_, Horizon::kNow) == Cause::kFits &&
        !search_.MayHaveObstacles(node, *class_)) {
      const Cause cause = CardCause(node, *class_, request->containers.front(), node.now.cards);
      if (cause != Cause::kCardLayout) return cause;
      if (SurelyEnough(node, *class_, node.now.scalars)) return Cause::kFits;
    }
    return FitAlone(search_, id, class_, Horizon::kNow, cards_);
  }

  bool MayEvict(const Resident& resident) const { return ceiling_ != kNobody && search_.MayEvict(resident); }

  // For one container with no rule on its cards' layout. It reads the card's residents only, and stops early.
  bool EnoughCardsCanBeFreed(const NodeState& node, const GpuRequest& request, const Room& room) const {
    const ContainerRequest& container = request.containers.front();
    if (search_.plain_rules() && !node.any_guarded_on_card) {
      const CardMask cards = CardsWithRoom(node, room.cards, request, container, node.TiersUpTo(ceiling_));
      return std::popcount(class_->AllowedCards(node) & cards) >= container.cards;
    }
    int missing = container.cards;
    for (CardMask cards = class_->AllowedCards(node); cards != 0 && missing > 0; cards &= cards - 1) {
      const int card = std::countr_zero(cards);
      const Load need = RoomFor(node, card, NeedOn(node, card, request, container));
      Load free = room.cards[card];
      for (const CardResident& on_card : node.ResidentsOn(card)) {
        if (on_card.priority > ceiling_ || need.FitsIn(free)) break;
        const TeamMember* member = teams_ ? &node.team_members[on_card.resident] : nullptr;
        if (member != nullptr && !teams_->MayGo(*member)) continue;
        const bool plain =
            !on_card.guarded && (search_.plain_rules() || (teams_decide_ && member->use.vendor != kNoVendor));
        if (!on_card.leaving && (plain || MayEvict(node.residents[on_card.resident]))) free += on_card.load;
      }
      missing -= int{need.FitsIn(free)};
    }
    return missing == 0;
  }

  bool ObstaclesCanGo(const NodeState& node) const {
    const Obstacles obstacles = search_.ObstaclesOn(node, {&class_, 1}, Horizon::kLater);
    return !obstacles.fixed && std::ranges::all_of(obstacles.residents, [&](int i) {
      return node.residents[i].leaving || MayEvict(node.residents[i]);
    });
  }

  // At least this much is free once every pod that may be a victim is gone.
  Scalars SurelyFreed(const NodeState& node, Scalars free) const {
    const int levels = node.TiersUpTo(ceiling_);
    for (int i = 0; i < kScalarCount && levels > 0 && search_.plain_rules(); ++i)
      free[i] += node.unguarded_up_to[levels - 1][i];
    return free;
  }

  // Whether its spread and its conflicts on other nodes can be mended, and its volumes attached.
  bool RulesCanBeMet(const NodeState& node) {
    if (!search_.RulesMayAllow(node.id, {&class_, 1}, Horizon::kLater, ceiling_)) return false;
    if (!search_.rules()->book().MayExceedLimits(node)) return true;
    std::vector<PodRef> victims;
    for (int32_t i = 0; i < std::ssize(node.residents); ++i) {
      if (MayEvict(node.residents[i])) victims.push_back({node.id, i});
    }
    return !search_.rules()->With(Horizon::kLater, {{class_->id, node.id}}, victims).FindOverLimit(node);
  }

  bool EvictionCouldHelp(const NodeState& node, Cause cause) {
    if (search_.rules() != nullptr && !RulesCanBeMet(node)) return false;
    const QuotaAmounts need =
        quota_left_.empty() ? QuotaAmounts{} : QuotaNeedOn(search_.request(), *class_, node);
    if (!need.empty() && !Shortfall(need, quota_left_).empty()) {
      if (!QuotaCanBeFreed(need, node)) return false;
    } else if (cause > Cause::kSpread && !node.any_leaving &&
               (node.priorities.empty() || node.priorities.front() > ceiling_)) {
      return false;
    }
    if (node.awaits_probe && class_->MeetsPlugin(node)) return false;
    const ClassSpan classes = {&class_, 1};
    if (search_.MayHaveObstacles(node, *class_) && !ObstaclesCanGo(node)) return false;
    const Room& later = search_.RoomAt(node, Horizon::kLater, scratch_);
    const GpuRequest* request = class_->On(node);
    if (AnyCardsWillDo(node, request)) {
      if (!EnoughCardsCanBeFreed(node, *request, later)) return false;
      if (SurelyEnough(node, *class_, SurelyFreed(node, later.scalars))) return true;
    }
    if (node.has_devices && class_->claims != nullptr) {
      const ClaimOptions& options = class_->claims->On(node);
      if (!DeviceRoom(node, later.counters, node.TiersUpTo(ceiling_)).MayServe(options, 1)) return false;
      if (request == nullptr && search_.plain_rules() && !node.any_guarded_on_card && node.holds.empty() &&
          !node.any_leaving && node.dra.table->holdings == 0 && AnyDevicesWillDo(*class_->claims, options) &&
          SurelyEnough(node, *class_, SurelyFreed(node, later.scalars)))
        return true;
    }
    Room room = later;
    for (int i = 0; i < std::ssize(node.residents); ++i) {
      if (teams_ && !teams_->MayGo(node.team_members[i])) continue;
      if (node.residents[i].priority > ceiling_) break;
      if (MayEvict(node.residents[i])) node.Free(i, room);
    }
    return Fit(search_, node, classes, room, cards_) == Cause::kFits;
  }

  SearchContext search_;
  const MemberClass* class_;
  NodeScorer scorer_;
  int64_t ceiling_;
  const std::optional<TeamScreen> teams_;
  const bool teams_decide_;  // For the pods that are not guarded.
  const QuotaAmounts quota_left_;
  QuotaAmounts quota_in_reach_;  // Worked out when first needed, without the limits that count targets only.
  Assignment cards_;
  Room scratch_;
};

template <Verdict (NodeJudge::*kJudge)(NodeId)>
std::vector<Verdict> JudgeEach(const Request& request, int member) {
  NodeJudge judge(request, member);
  const View& view = *request.view;
  std::vector<Verdict> verdicts(view.nodes.size());
  ForEachNode(
      view, view.index->order, [&](const NodeState& node) { judge.Prefetch(node); },
      [&](NodeId id) { verdicts[id] = (judge.*kJudge)(id); });
  return verdicts;
}

template <Verdict (NodeJudge::*kJudge)(NodeId)>
std::vector<Verdict> JudgeAll(const Request& request, int member) {
  if (!request.standing) return JudgeEach<kJudge>(request, member);
  Request widest = WithWidestReclaim(request);
  std::vector<Verdict> verdicts = JudgeEach<kJudge>(widest, member);
  if (request.quotas.empty()) return verdicts;
  // On larger cards alone it may be within its team's max.
  for (const int64_t size : LargerCardSizes(request)) {
    widest.standing->least_card_memory = size;
    const std::vector<Verdict> on_larger = JudgeEach<kJudge>(widest, member);
    for (const NodeId id : request.view->index->order) {
      if (verdicts[id].cause == Cause::kFits) continue;
      verdicts[id].eviction_could_help |= on_larger[id].eviction_could_help;
      if (on_larger[id].cause == Cause::kFits) verdicts[id] = on_larger[id];
    }
  }
  return verdicts;
}

}  // namespace

std::string_view Name(Cause cause) { return kWordings[static_cast<size_t>(cause)].name; }

std::vector<Verdict> JudgeNodes(const Request& request, int member) {
  return JudgeAll<&NodeJudge::Judge>(request, member);
}

std::vector<Verdict> JudgeFit(const Request& request, int member) {
  return JudgeAll<&NodeJudge::JudgeFit>(request, member);
}

std::string DescribeDoubt(const NodeState& node) {
  std::vector<std::string> names;
  for (const Resident& resident : node.residents) {
    if (resident.doubted) names.push_back(resident.pod->Key());
  }
  if (names.empty()) return "";
  return absl::StrCat("the cards of ", std::ranges::min(names),
                      names.size() > 1 ? absl::StrCat(" and ", names.size() - 1, " more") : "",
                      " are unknown, so every card is charged");
}

bool HasDetail(Cause cause, const NodeState& node) {
  return (cause == Cause::kAttachLimit && node.volumes_doubted) || cause == Cause::kNodeUnusable ||
         cause == Cause::kGpusUnusable ||
         (AboutCardRoom(cause) && (node.any_doubted || FindUnplaced(node) != nullptr));
}

std::string Describe(Cause cause, const NodeState& node) {
  std::string text(kWordings[static_cast<size_t>(cause)].text);
  if (!HasDetail(cause, node)) return text;
  if (cause == Cause::kAttachLimit) return "its CSINode, or a volume on it, is unreadable";
  if (cause == Cause::kGpusUnusable) return node.gpu_problem;
  if (cause == Cause::kNodeUnusable) return node.node->unusable.empty() ? text : node.node->unusable;
  if (!node.any_doubted)
    return absl::StrCat(text, " (the record of pod ", FindUnplaced(node)->Key(),
                        " names no valid MIG placement, so its whole card is charged)");
  return absl::StrCat(text, " (", DescribeDoubt(node), ")");
}

std::vector<NodeGroup> GroupNodes(const View& view, const std::vector<Verdict>& verdicts) {
  std::map<std::pair<int, std::string>, NodeGroup> groups;
  for (const NodeId id : view.index->order) {
    const NodeState& node = *view.nodes[id];
    const Cause cause = verdicts[id].cause;
    const int distance =
        cause == Cause::kFits ? -static_cast<int>(kWordings.size()) : -static_cast<int>(cause);
    NodeGroup& group = groups[{distance, HasDetail(cause, node) ? Describe(cause, node) : ""}];
    if (group.nodes.empty()) group = {.cause = cause, .reason = Describe(cause, node)};
    group.nodes.push_back(node.node->name);
    group.eviction_could_help += int{verdicts[id].eviction_could_help};
  }
  std::vector<NodeGroup> sorted;
  sorted.reserve(groups.size());
  for (auto& [key, group] : groups) sorted.push_back(std::move(group));
  return sorted;
}

}  // namespace cardroom
