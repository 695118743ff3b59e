#include "core/cluster/claim_lookup.h"

#include <algorithm>
#include <tuple>

namespace cardroom {
namespace {

// Its driver is empty if it counts against no limit. A volume that is yet to be made goes by its claim.
Attachment AttachmentOf(const VolumeClaim& claim, const RuleStore& rules) {
  if (const auto volume = rules.Find<Volume>(claim.volume)) return volume->attachment;
  const auto storage_class = rules.Find<StorageClass>(claim.traits.storage_class);
  return {storage_class != nullptr ? storage_class->driver : "", "claim " + claim.name};
}

bool IsUnreadable(const VolumeClaim& claim, const RuleStore& rules) {
  const auto volume = rules.Find<Volume>(claim.volume);
  return !claim.problem.empty() || (volume != nullptr && !volume->problem.empty());
}

void AddVolumesOf(const Pod& pod, AttachedVolume user, const RuleStore& rules, NodeState& state) {
  for (const ClaimUse& use : pod.claims) {
    const auto claim = rules.Find<VolumeClaim>(pod.KeyOf(use));
    if (claim == nullptr) continue;
    state.volumes_doubted = state.volumes_doubted || IsUnreadable(*claim, rules);
    user.volume = AttachmentOf(*claim, rules);
    if (!user.volume.driver.empty()) state.attached.push_back(user);
  }
}

void AddIdleVolumes(const RuleStore& rules, NodeState& state) {
  for (const std::string& name : rules.Linked(RuleStore::Link::kAttachmentsOfNode, state.node->name)) {
    const auto attachment = rules.Find<VolumeAttachment>(name);
    const auto volume = rules.Find<Volume>(attachment->volume);
    state.volumes_doubted = state.volumes_doubted || !attachment->problem.empty();
    if (volume == nullptr || volume->attachment.driver.empty()) continue;
    const Attachment own{attachment->driver, volume->attachment.handle};
    if (std::ranges::count(state.attached, own, &AttachedVolume::volume) == 0)
      state.attached.push_back({own});
  }
}

Reason Unusable(const std::string& claim, std::string why) {
  return {"VOLUME_CLAIM", "volume claim {} {}", {claim, std::move(why)}};
}

}  // namespace

void CountAttachedVolumes(const RuleStore& rules, NodeState& state) {
  state.attach_limits = rules.Find<AttachLimits>(state.node->name);
  if (state.attach_limits == nullptr) return;
  state.volumes_doubted = !state.attach_limits->problem.empty();
  for (int32_t i = 0; i < std::ssize(state.residents); ++i)
    AddVolumesOf(*state.residents[i].pod, {.user = i}, rules, state);
  AddIdleVolumes(rules, state);
  for (int32_t i = 0; i < std::ssize(state.holds); ++i)
    AddVolumesOf(*state.holds[i].pod, {.user = i, .held = true}, rules, state);
  int64_t room = state.volumes_doubted ? 0 : state.volume_room;
  for (const NamedAmount& limit : state.attach_limits->by_driver) {
    const auto is_its = [&](const AttachedVolume& attached) { return attached.volume.driver == limit.name; };
    room = std::min(room, limit.amount - std::ranges::count_if(state.attached, is_its));
  }
  state.volume_room = static_cast<int16_t>(std::max<int64_t>(room, 0));
}

ClaimLookup::ClaimLookup(absl::Span<const Member> members, const Store& store, const Ledger& ledger)
    : members_(members), store_(store), rules_(store.rules), ledger_(ledger) {
  for (const Member& member : members) {
    for (const ClaimUse& use : member.pod->claims) ++members_using_[member.pod->KeyOf(use)];
  }
}

void ClaimLookup::Run(Member& member, RuleFindings& findings) {
  for (const ClaimUse& use : member.pod->claims) {
    if (!AddClaim(use, member, findings))
      member.unmodelled.push_back("volume claim " + member.pod->KeyOf(use));
  }
  MemberRules& rules = member.rules;
  std::erase(rules.volume_nodes, NodeTerms());
  std::ranges::sort(rules.attachments);
  const auto bytes = [&](const UnboundClaim& claim) { return claim.bytes; };
  std::ranges::stable_sort(rules.unbound_claims, {}, bytes);
}

bool ClaimLookup::AddClaim(const ClaimUse& use, Member& member, RuleFindings& findings) {
  const Pod& pod = *member.pod;
  const std::string name = pod.KeyOf(use);
  const auto claim = rules_.Find<VolumeClaim>(name);
  if (claim == nullptr) {
    if (findings.DoubtIfHidden(rules_, "persistentvolumeclaims")) return false;
    findings.Refuse(Unusable(name, use.ephemeral ? "has not been made for it yet" : "does not exist"));
    return true;
  }
  if (findings.DoubtIfUnreadable("PersistentVolumeClaim", *claim)) return false;
  if (!claim->unusable.empty()) findings.Refuse(Unusable(name, claim->unusable));
  if (use.ephemeral && !claim->uid.empty() && claim->owner != pod.uid)
    findings.Refuse(Unusable(name, "was not made for this pod"));

  const bool alone =
      members_.size() > 1 && members_using_.at(name) == 1 &&
      std::ranges::all_of(store_.UsersOf(name), [&](const PodPtr& p) { return p->uid == pod.uid; });
  if (!alone && !use.ephemeral && (claim->traits.access_modes & VolumeTraits::kReadWriteOncePod) != 0)
    member.rules.exclusive_claims.push_back(use.name);
  if (!(claim->bound ? AddBound(*claim, use.ephemeral, member.rules, findings)
                     : AddUnbound(*claim, alone, member, findings)))
    return false;
  Attachment attachment = AttachmentOf(*claim, rules_);
  if (attachment.driver.empty()) return true;
  if (alone) attachment.handle.clear();
  member.rules.attachments.push_back(std::move(attachment));
  return !findings.DoubtIfHidden(rules_, "csinodes.storage.k8s.io") &&
         !findings.DoubtIfHidden(rules_, "volumeattachments.storage.k8s.io");
}

bool ClaimLookup::AddBound(const VolumeClaim& claim, bool ephemeral, MemberRules& rules,
                           RuleFindings& findings) const {
  const auto volume = rules_.Find<Volume>(claim.volume);
  if (volume == nullptr) {
    if (findings.DoubtIfHidden(rules_, "persistentvolumes")) return false;
    findings.Refuse(Unusable(claim.name, "is bound to volume " + claim.volume + ", which does not exist"));
    return true;
  }
  if (findings.DoubtIfUnreadable("PersistentVolume", *volume)) return false;
  rules.volume_nodes.push_back(volume->nodes);
  if (!ephemeral) std::ranges::copy(volume->zones, std::back_inserter(rules.volume_nodes));
  return true;
}

bool ClaimLookup::AddUnbound(const VolumeClaim& claim, bool alone, Member& member, RuleFindings& findings) {
  const auto storage_class = rules_.Find<StorageClass>(claim.traits.storage_class);
  if (storage_class == nullptr ? findings.DoubtIfHidden(rules_, "storageclasses.storage.k8s.io")
                               : findings.DoubtIfUnreadable("StorageClass", *storage_class))
    return false;
  if (storage_class == nullptr || !storage_class->waits || !claim.volume.empty()) {
    findings.Refuse(Unusable(claim.name, "is not bound to a volume yet"));
    return true;
  }
  if (findings.DoubtIfHidden(rules_, "persistentvolumes")) return false;

  UnboundClaim unbound{.name = alone ? "" : claim.name, .bytes = claim.traits.bytes};
  if (claim.selected_node.empty()) {
    unbound.volumes = VolumesFor(claim);
    std::erase_if(unbound.volumes, [&](const auto& volume) {
      return findings.DoubtIfUnreadable("PersistentVolume", *volume) ||
             (volume->claim.empty() && TakenByHolds().contains(volume->name));
    });
  } else {
    member.rules.volume_nodes.push_back(
        {{{{std::string(kNodeNameField), Requirement::Op::kIn, {claim.selected_node}}}}});
  }
  if (!storage_class->driver.empty()) unbound.provisioned = storage_class->nodes;
  if (!unbound.volumes.empty()) {
    member.rules.unbound_claims.push_back(std::move(unbound));
  } else if (unbound.provisioned) {
    member.rules.volume_nodes.push_back(*unbound.provisioned);
  } else {
    findings.Refuse(Unusable(claim.name, "finds no free volume, and its class provisions none"));
  }
  if (storage_class->driver.empty()) return true;
  const auto driver = rules_.Find<StorageDriver>(storage_class->driver);
  if (driver == nullptr ? findings.DoubtIfHidden(rules_, "csidrivers.storage.k8s.io")
                        : findings.DoubtIfUnreadable("CSIDriver", *driver))
    return false;
  if (driver != nullptr && driver->reports_capacity)
    member.unmodelled.push_back("the storage capacity of class " + storage_class->name);
  return true;
}

// One that is set aside for the claim is the only choice.
std::vector<std::shared_ptr<const Volume>> ClaimLookup::VolumesFor(const VolumeClaim& claim) const {
  VolumeTraits any_access = claim.traits;
  any_access.access_modes = 0;
  for (const std::string& name : rules_.Linked(RuleStore::Link::kVolumesForClaim, claim.name)) {
    const auto volume = rules_.Find<Volume>(name);
    const bool its_own = volume->claim_uid.empty() || volume->claim_uid == claim.uid;
    if (its_own && !volume->deleting && volume->traits.Serve(any_access)) return {volume};
  }
  std::vector<std::shared_ptr<const Volume>> volumes;
  for (const std::string& name :
       rules_.Linked(RuleStore::Link::kFreeVolumesOfClass, claim.traits.storage_class)) {
    auto volume = rules_.Find<Volume>(name);
    if (!volume->deleting && volume->traits.Serve(claim.traits) && claim.selector.Matches(volume->labels))
      volumes.push_back(std::move(volume));
  }
  std::ranges::stable_sort(volumes, {}, [](const auto& volume) { return volume->traits.bytes; });
  return volumes;
}

// The volumes that the claims of other pods will take on the nodes that are held for them.
const std::set<std::string>& ClaimLookup::TakenByHolds() {
  if (taken_) return *taken_;
  std::set<std::string>& taken = taken_.emplace();
  std::set<std::string> served;
  for (const auto& [id, reservation] : ledger_.reservations()) {
    for (const Hold& hold : reservation->holds) {
      const auto node = store_.nodes.find(hold.placement.node);
      for (const ClaimUse& use : hold.placement.pod->claims) {
        const auto claim = rules_.Find<VolumeClaim>(hold.placement.pod->KeyOf(use));
        if (claim == nullptr || !claim->volume.empty() || node == store_.nodes.end() ||
            members_using_.contains(claim->name) || !served.insert(claim->name).second)
          continue;
        for (const auto& volume : VolumesFor(*claim)) {
          if (node->second->Matches(volume->nodes) && taken.insert(volume->name).second) break;
        }
      }
    }
  }
  return taken;
}

}  // namespace cardroom
