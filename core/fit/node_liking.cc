#include "core/fit/node_liking.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace cardroom {
namespace {

constexpr float kTaintWeight = 3;
constexpr float kWishWeight = 2;

}  // namespace

NodeLiking::NodeLiking(const SearchContext& search, const MemberClass& member_class, Horizon horizon)
    : search_(search), class_(member_class) {
  if (member_class.pod->pending == nullptr) return;
  AddWishesOfNodes();
  AddPreferredDomains();
  if (search.rules() == nullptr || search.rules()->book().classes()[class_.id].wishes.empty()) return;
  about_pods_ = true;
  fixed_ = liking_;
  fixed_weight_ = total_weight_;
  Update(search.rules()->Alone(horizon));
}

bool NodeLiking::depends_on_members() const {
  if (search_.rules() == nullptr) return false;
  const RuleBook& book = search_.rules()->book();
  return std::ranges::any_of(book.classes()[class_.id].wishes,
                             [&](int32_t id) { return book.rules()[id].counted_members > 0; });
}

void NodeLiking::Update(const RuleCheck& check) {
  liking_ = fixed_;
  total_weight_ = fixed_weight_;
  AddAffinity(check);
  AddSpread(check);
}

void NodeLiking::Blend(const std::vector<float>& amounts, float lowest, float weight) {
  const float range = amounts.empty() ? 0 : std::ranges::max(amounts) - lowest;
  if (range <= 0) return;
  liking_.resize(amounts.size());
  for (size_t id = 0; id < amounts.size(); ++id) liking_[id] += weight * (amounts[id] - lowest) / range;
  total_weight_ += weight;
}

void NodeLiking::AddWishesOfNodes() {
  const PendingSpec& pending = *class_.pod->pending;
  const NodeIndex& index = *search_.view().index;
  std::vector<float> taints;
  for (const auto& [taint, nodes] : index.taints) {
    if (taint.effect != TaintEffect::kPreferNoSchedule || Tolerates(pending, taint)) continue;
    taints.resize(index.rank.size());
    for (const NodeId id : nodes) --taints[id];
  }
  if (!taints.empty()) Blend(taints, std::ranges::min(taints), kTaintWeight);
  std::vector<float> affinity(pending.preferred_nodes.empty() ? 0 : index.rank.size());
  for (const PreferredNodes& term : pending.preferred_nodes) {
    ForEachMatch(search_.view(), term.selector,
                 [&](NodeId id) { affinity[id] += static_cast<float>(std::max(term.weight, 0)); });
  }
  Blend(affinity, 0, kWishWeight);
}

// Those where the rest of its gang is.
void NodeLiking::AddPreferredDomains() {
  const Request& request = search_.request();
  std::vector<float> levels;
  for (const int32_t position : request.members[class_.members.front()].gatherings) {
    const Gathering& gathering = request.gatherings[position];
    for (size_t i = 0; !gathering.beside.empty() && i + size_t{gathering.required} < gathering.levels.size();
         ++i) {
      levels.resize(class_.barred.size());
      about_pods_ = true;
      for (const std::vector<NodeId>& domain : DomainsFor(search_.view(), gathering, gathering.levels[i])) {
        for (const NodeId id : domain) ++levels[id];
      }
    }
  }
  Blend(levels, 0, kWishWeight);
}

void NodeLiking::AddAffinity(const RuleCheck& check) {
  const RuleBook& book = search_.rules()->book();
  std::vector<float> merit;
  for (const int32_t id : book.classes()[class_.id].wishes) {
    const Rule& rule = book.rules()[id];
    if (rule.kind != Rule::Kind::kPreferred) continue;
    merit.resize(class_.barred.size());
    for (NodeId node = 0; node < std::ssize(merit); ++node) {
      if (rule.DomainOf(node) != kNoDomain)
        merit[node] +=
            static_cast<float>(rule.amount) * static_cast<float>(check.CountIn(id, rule.DomainOf(node)));
    }
  }
  if (!merit.empty()) Blend(merit, std::ranges::min(merit), kWishWeight);
}

// A pod weighs more where there are many domains, and a large maxSkew waters all differences down. A node
// without the labels comes last.
void NodeLiking::AddSpread(const RuleCheck& check) {
  constexpr float kNoLabel = std::numeric_limits<float>::infinity();
  const RuleBook& book = search_.rules()->book();
  std::vector<float> crowding;
  for (const int32_t id : book.classes()[class_.id].wishes) {
    const Rule& rule = book.rules()[id];
    if (rule.kind != Rule::Kind::kSoftSpread) continue;
    crowding.resize(class_.barred.size());
    const float weight = std::log(static_cast<float>(rule.domains->count() + 2));
    for (NodeId node = 0; node < std::ssize(crowding); ++node) {
      const int32_t domain = rule.DomainOf(node);
      crowding[node] += domain == kNoDomain ? kNoLabel
                                            : weight * static_cast<float>(check.CountIn(id, domain)) +
                                                  static_cast<float>(rule.amount - 1);
    }
  }
  float most = 0;
  for (const float own : crowding) most = own == kNoLabel ? most : std::max(most, own);
  const float least = crowding.empty() ? kNoLabel : std::ranges::min(crowding);
  if (least == kNoLabel) return;
  for (float& own : crowding) own = own == kNoLabel ? 0 : 1 + most + least - own;
  Blend(crowding, 0, kWishWeight);
}

}  // namespace cardroom
