#include "core/cluster/rule_store.h"

#include "core/cluster/cluster.h"
#include "core/cluster/cluster_state.h"

namespace cardroom {
namespace {

// Each notes what is out of date once that object has come or gone.

void TouchUsersOf(const std::string& claim, ClusterState& cluster) {
  for (const PodPtr& pod : cluster.store.UsersOf(claim)) {
    const ReservationPtr held = cluster.ledger.FindByPod(pod->uid);
    const std::string& node = held ? held->Find(pod->uid)->placement.node : pod->node;
    if (cluster.store.rules.Find<AttachLimits>(node)) cluster.stale_nodes.insert(node);
  }
}

void TouchFor(const VolumeClaim& claim, ClusterState& cluster) { TouchUsersOf(claim.name, cluster); }

void TouchFor(const VolumeAttachment& attachment, ClusterState& cluster) {
  cluster.stale_nodes.insert(attachment.node);
}

void TouchFor(const Volume& volume, ClusterState& cluster) {
  const RuleStore& rules = cluster.store.rules;
  for (const std::string& claim : rules.Linked(RuleStore::Link::kClaimsOfVolume, volume.name))
    TouchUsersOf(claim, cluster);
  for (const std::string& name : rules.Linked(RuleStore::Link::kAttachmentsOfVolume, volume.name))
    TouchFor(*rules.Find<VolumeAttachment>(name), cluster);
}

void TouchFor(const AttachLimits& limits, ClusterState& cluster) { cluster.stale_nodes.insert(limits.name); }

void TouchFor(const StorageClass& /*storage_class*/, ClusterState& cluster) {
  for (const auto& [node, limits] : cluster.store.rules.All<AttachLimits>()) cluster.stale_nodes.insert(node);
}

void TouchFor(const HyperNode& /*domain*/, ClusterState& cluster) { cluster.stale_network = true; }

void TouchFor(const auto& /*object*/, ClusterState& /*cluster*/) {}

template <typename T>
void Replace(const std::string& name, const std::shared_ptr<const T>& object, ClusterState& cluster) {
  const std::shared_ptr<const T> old = cluster.store.rules.Find<T>(name);
  if (old == nullptr || object == nullptr ? old == object : *old == *object) return;
  cluster.store.rules.Put(name, object);
  if (old != nullptr) TouchFor(*old, cluster);
  if (object != nullptr) TouchFor(*object, cluster);
  cluster.changed = true;
}

}  // namespace

void Cluster::Apply(RuleObject object) {
  std::visit(
      [&]<typename T>(T& own) {
        const auto shared = std::make_shared<const T>(std::move(own));
        Replace(shared->name, shared, *state_);
      },
      object);
}

void Cluster::Remove(const RuleObject& object) {
  std::visit([&]<typename T>(const T& own) { Replace<T>(own.name, nullptr, *state_); }, object);
}

const RuleStore::Names& RuleStore::Linked(Link link, const std::string& from) const {
  static const auto* const kNone = new Names;
  const auto found = links_.find({link, from});
  return found == links_.end() ? *kNone : found->second;
}

void RuleStore::SetLink(Link link, const std::string& from, const std::string& to, bool present) {
  // A volume without a class serves the claims that have none.
  if (from.empty() && link != Link::kFreeVolumesOfClass) return;
  Names& names = links_[{link, from}];
  if (present) {
    names.insert(to);
  } else if (names.erase(to); names.empty()) {
    links_.erase({link, from});
  }
}

void RuleStore::SetLinks(const VolumeClaim& claim, bool present) {
  SetLink(Link::kClaimsOfVolume, claim.volume, claim.name, present);
}

void RuleStore::SetLinks(const Volume& volume, bool present) {
  SetLink(Link::kVolumesForClaim, volume.claim, volume.name, present);
  if (volume.claim.empty() && volume.available)
    SetLink(Link::kFreeVolumesOfClass, volume.traits.storage_class, volume.name, present);
}

void RuleStore::SetLinks(const VolumeAttachment& attachment, bool present) {
  SetLink(Link::kAttachmentsOfVolume, attachment.volume, attachment.name, present);
  SetLink(Link::kAttachmentsOfNode, attachment.node, attachment.name, present);
}

}  // namespace cardroom
