#include "test/core/support/brute_force_teams.h"

#include <algorithm>
#include <set>

#include "test/core/support/brute_force_cards.h"

namespace cardroom::testing {
namespace {

constexpr int64_t kThousandth = kTeamCard / 1000;

int64_t ShareOn(const Card& card, int64_t memory, int64_t cores) {
  if (card.sharing == Sharing::kSlots) memory = card.memory / card.slots;
  return std::max(memory * kTeamCard / card.memory, cores * kTeamCard / 100);
}

int64_t ShareOfCounted(const Pod& pod, const Node& node) {
  int64_t share = 0;
  for (const NamedAmount& held : pod.requests.devices) {
    if (const CountedDevices* devices = CountedAs(node, held.name))
      share += kTeamCard * held.amount * devices->parts / devices->whole;
  }
  return share;
}

int64_t LargestShareOf(const Card& card, const ContainerRequest& container) {
  int64_t most = 0;
  if (card.geometry) {
    for (const Instance& instance : InstancesOnOffer(container, card))
      most = std::max(most, ShareOn(card, instance.memory, instance.cores));
    return most;
  }
  const int64_t memory = container.memory + card.memory / kMiB * container.memory_percent / 100 * kMiB;
  return memory > card.memory && card.sharing != Sharing::kSlots ? 0 : ShareOn(card, memory, container.cores);
}

int64_t ShareOfCards(const Pod& pod, const Node& node, int64_t least_card) {
  const GpuRequest* request = RequestOn(node, pod);
  if (request == nullptr) return 0;
  int64_t peak = 0;
  int64_t lasting = 0;
  for (const ContainerRequest& container :
       TakesInstances(node, *request) ? InstancesOf(*request) : request->containers) {
    int64_t most = 0;
    for (const Card& card : node.gpus.cards) {
      if (card.healthy && card.memory >= least_card && card.family == request->filter.family)
        most = std::max(most, container.cards * LargestShareOf(card, container));
    }
    peak = std::max(peak, lasting + most);
    if (container.kind != ContainerKind::kInit) lasting += most;
  }
  return peak;
}

}  // namespace

bool AreLinked(const GangSpec& a, const GangSpec& b) {
  const auto lists = [](const std::vector<std::string>& keys, const GangSpec& gang) {
    return std::ranges::count(keys, gang.key) > 0;
  };
  if (lists(a.foreign, b) || lists(b.foreign, a)) return lists(a.linked, b) && lists(b.linked, a);
  return lists(a.linked, b) || lists(b.linked, a);
}

std::string VendorOfPod(const Pod& pod) {
  const std::vector<NamedAmount>& devices = pod.requests.devices;
  return devices.empty() ? "nvidia.com" : devices.front().name.substr(0, devices.front().name.find('/'));
}

TeamRules::TeamRules(const World& world, const ClaimRules& claims) : world_(world), claims_(claims) {
  std::set<std::string> vendors;
  bool in_queue = false;
  for (const TeamQuota& quota : world.teams) quotas_[quota.team] = &quota;
  for (const Pod& pod : world.pods) {
    if (!pod.node.empty()) continue;
    pending_.push_back(&pod);
    own_ = pod.elastic_quota;
    in_queue = in_queue || pod.pending->within_queue;
    const auto has_need = [&](const Node& node) { return Needs(pod, node, 0) > 0; };
    if (!world.teams.empty() && (!pod.requests.devices.empty() || std::ranges::any_of(world.nodes, has_need)))
      vendors.insert(VendorOfPod(pod));
  }
  if (vendors.size() == 1 && !in_queue && !IsBroken(own_)) vendor_ = *vendors.begin();
}

std::vector<std::string> TeamRules::LineOf(const std::string& team) const {
  std::vector<std::string> line;
  for (std::string name = team; quotas_.contains(name); name = quotas_.at(name)->parent) line.push_back(name);
  return line;
}

bool TeamRules::IsIn(const Pod& pod, const std::string& team) const {
  return std::ranges::count(LineOf(pod.elastic_quota), team) > 0;
}

int64_t TeamRules::MinOf(const std::string& team, const std::string& vendor) const {
  int64_t min = 0;
  for (const NamedAmount& stated : quotas_.at(team)->min) min += stated.name == vendor ? stated.amount : 0;
  return min * kThousandth;
}

bool TeamRules::IsBroken(const std::string& team) const {
  for (const std::string& name : LineOf(team)) {
    for (const NamedAmount& max : quotas_.at(name)->max) {
      if (MinOf(name, max.name) > max.amount * kThousandth) return true;
    }
    std::map<std::string, int64_t> promised;
    for (const TeamQuota& child : world_.teams) {
      for (const NamedAmount& min : child.min) {
        if (child.parent == name && (promised[min.name] += min.amount * kThousandth) > MinOf(name, min.name))
          return true;
      }
    }
  }
  return false;
}

std::set<int64_t> TeamRules::CardSizes() const {
  std::set<int64_t> sizes = {0};
  for (const Node& node : world_.nodes) {
    for (const Card& card : node.gpus.cards) {
      const auto smaller = [&](const Card& other) { return other.memory < card.memory; };
      if (!own_.empty() && std::ranges::any_of(node.gpus.cards, smaller)) sizes.insert(card.memory);
    }
  }
  return sizes;
}

// Those that may have to go whole.
std::vector<std::string> TeamRules::BindingGroupsOf(const Pod& pod) const {
  std::vector<std::string> keys;
  for (const Membership& group : pod.groups) {
    const auto gang = std::ranges::find(world_.gangs, group.key, &GangSpec::key);
    if (gang == world_.gangs.end() || gang->minimum > 1 || !gang->roles.empty() ||
        std::ranges::any_of(world_.gangs, [&](const GangSpec& other) { return AreLinked(*gang, other); }))
      keys.push_back(group.key);
  }
  return keys;
}

bool TeamRules::CardlessGoAlong(const Pods& victims, const Pods& left, int32_t priority) const {
  return std::ranges::all_of(victims, [&](const Pod* victim) {
    if (*victim->priority != priority || Has(*victim) > 0) return true;
    const std::vector<std::string> keys = BindingGroupsOf(*victim);
    const auto is_mate = [&](const Pod* pod) {
      return std::ranges::find_first_of(pod->groups, keys, {}, &Membership::key) != pod->groups.end();
    };
    return std::ranges::none_of(left, is_mate) &&
           std::ranges::any_of(victims, [&](const Pod* pod) { return is_mate(pod) && Has(*pod) > 0; });
  });
}

int64_t TeamRules::Has(const Pod& pod) const {
  const Node& node = *std::ranges::find(world_.nodes, pod.node, &Node::name);
  int64_t share = ShareOfCounted(pod, node);
  for (const CardUse& use : pod.gpu.cards) {
    const auto card = std::ranges::find(node.gpus.cards, use.card_id, &Card::id);
    if (card != node.gpus.cards.end()) share += ShareOn(*card, use.memory, use.cores);
  }
  for (const auto& [whole, pods] : claims_.ClaimsOf(pod, kTeamCard)) share += whole / pods;
  return share;
}

int64_t TeamRules::Needs(const Pod& pod, const Node& node, int64_t least_card) const {
  const Pod& read = *claims_.AsReadOn(node, {&pod}).front();
  int64_t share = ShareOfCards(read, node, least_card) + ShareOfCounted(read, node);
  for (const auto& [claim, most] : claims_.MostShares(node, pod)) {
    int64_t sharers = 0;
    int64_t members = 0;
    for (const Pod& other : world_.pods) {
      if (!other.node.empty()) continue;
      ++members;
      sharers += std::ranges::count(other.device_claims, claim, &DeviceClaimRef::claim);
    }
    const auto needs_all = [&](const GangSpec& gang) {
      return !pod.groups.empty() && gang.key == pod.groups.front().key && gang.minimum >= members;
    };
    share += sharers > 1 && std::ranges::any_of(world_.gangs, needs_all) ? most / sharers : most;
  }
  return share;
}

int64_t TeamRules::Needs(const Outlook& outlook, const std::string& vendor) const {
  int64_t need = 0;
  for (const auto& [pod, node] : outlook.placed)
    need += VendorOfPod(*pod) == vendor ? Needs(*pod, *node, outlook.least_card) : 0;
  return need;
}

int64_t TeamRules::Running(const std::string& team, const std::string& vendor) const {
  int64_t sum = 0;
  for (const Pod& pod : world_.pods) {
    if (!pod.node.empty() && !pod.deadline && IsIn(pod, team) && VendorOfPod(pod) == vendor) sum += Has(pod);
  }
  return sum;
}

bool TeamRules::LimitsHold(const Outlook& outlook) const {
  for (const std::string& team : LineOf(own_)) {
    for (const NamedAmount& max : quotas_.at(team)->max) {
      const int64_t need = Needs(outlook, max.name);
      int64_t used = 0;
      for (const Pod& pod : world_.pods) {
        const auto with_others = [](const auto& claim) { return claim.first > 0 && claim.second > 1; };
        const bool gives_back = outlook.gone.contains(pod.name) &&
                                std::ranges::none_of(claims_.ClaimsOf(pod, kTeamCard), with_others);
        const bool overdue = pod.deadline && *pod.deadline + absl::Seconds(60) <= kNow;
        if (!pod.node.empty() && !gives_back && !overdue && IsIn(pod, team) && VendorOfPod(pod) == max.name)
          used += Has(pod);
      }
      if (need > 0 && used + need > max.amount * kThousandth) return false;
    }
  }
  return true;
}

bool TeamRules::GuaranteesHold(const Pods& victims) const {
  std::map<std::pair<std::string, std::string>, int64_t> lost;
  for (const Pod* pod : victims) {
    for (const std::string& team : LineOf(pod->elastic_quota)) {
      if (!IsIn(*pending_.front(), team) && Has(*pod) > 0) lost[{team, VendorOfPod(*pod)}] += Has(*pod);
    }
  }
  return std::ranges::all_of(lost, [&](const auto& loss) {
    const auto& [team, vendor] = loss.first;
    const int64_t surplus = Running(team, vendor) - MinOf(team, vendor);
    return !IsBroken(team) && surplus > 0 && loss.second <= surplus + kTeamRounding;
  });
}

bool TeamRules::MayReclaim(const Pod& victim, const Outlook& outlook) const {
  const Pod& asking = *pending_.front();
  if (vendor_.empty() || own_.empty() || victim.elastic_quota.empty() || IsIn(victim, own_) ||
      IsIn(asking, victim.elastic_quota))
    return false;
  if (Has(victim) > 0 ? VendorOfPod(victim) != vendor_ : BindingGroupsOf(victim).empty()) return false;
  for (const std::string& team : LineOf(own_)) {
    const int64_t left = MinOf(team, vendor_) - Running(team, vendor_);
    if (!IsIn(victim, team) && (left <= 0 || Needs(outlook, vendor_) > left)) return false;
  }
  return Has(victim) == 0 || std::ranges::all_of(LineOf(victim.elastic_quota), [&](const std::string& team) {
           return IsIn(asking, team) || (!IsBroken(team) && Running(team, vendor_) > MinOf(team, vendor_));
         });
}

}  // namespace cardroom::testing
