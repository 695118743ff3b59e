#include "server/manifests/claims.h"

#include "core/base/status.h"

namespace cardroom::server {
namespace {

std::string DefaultStorageClass(const RuleStore& rules) {
  const StorageClass* newest = nullptr;
  for (const auto& [name, candidate] : rules.All<StorageClass>()) {
    if (candidate->default_since && (newest == nullptr || candidate->default_since > newest->default_since))
      newest = candidate.get();
  }
  return newest == nullptr ? "" : newest->name;
}

// The one that it names or that is set aside for it, else the smallest that serves it.
std::shared_ptr<const Volume> ExistingVolumeFor(const VolumeClaim& claim, bool may_choose,
                                                const RuleStore& rules) {
  const auto serves = [&](const std::shared_ptr<const Volume>& volume) {
    return volume != nullptr && !volume->deleting && volume->claim_uid.empty() &&
           (volume->claim.empty() || volume->claim == claim.name) && volume->traits.Serve(claim.traits);
  };
  if (!claim.volume.empty())
    return serves(rules.Find<Volume>(claim.volume)) ? rules.Find<Volume>(claim.volume) : nullptr;
  for (const std::string& name : rules.Linked(RuleStore::Link::kVolumesForClaim, claim.name)) {
    if (serves(rules.Find<Volume>(name))) return rules.Find<Volume>(name);
  }
  std::shared_ptr<const Volume> smallest;
  if (!may_choose) return smallest;
  for (const std::string& name :
       rules.Linked(RuleStore::Link::kFreeVolumesOfClass, claim.traits.storage_class)) {
    auto volume = rules.Find<Volume>(name);
    if (serves(volume) && claim.selector.Matches(volume->labels) &&
        (smallest == nullptr || volume->traits.bytes < smallest->traits.bytes))
      smallest = std::move(volume);
  }
  return smallest;
}

// The volume that it is bound to before any pod is scheduled, if any. The provisioner may yet pick one zone.
std::optional<Volume> ImmediateVolumeFor(const VolumeClaim& claim, const RuleStore& rules) {
  const auto storage_class = rules.Find<StorageClass>(claim.traits.storage_class);
  const bool waits = storage_class != nullptr && storage_class->waits;
  if (const auto existing = ExistingVolumeFor(claim, !waits, rules)) return *existing;
  if (waits || storage_class == nullptr || storage_class->driver.empty() || !claim.volume.empty())
    return std::nullopt;
  const std::string name = "new volume of " + claim.name;
  return Volume{.name = name,
                .traits = claim.traits,
                .nodes = storage_class->nodes,
                .attachment = {storage_class->driver, name}};
}

}  // namespace

absl::Status AddClaim(const Made& made, bool replaces, Trial& trial) {
  CARDROOM_ASSIGN(value, trial.Convert(made));
  auto& claim = std::get<VolumeClaim>(std::get<RuleObject>(value));
  const RuleStore& rules = trial.cluster.store().rules;
  if (!replaces && rules.Find<VolumeClaim>(claim.name)) return absl::OkStatus();
  if (claim.traits.storage_class.empty() && manifests::At(made.body, {"spec", "storageClassName"}).is_null())
    claim.traits.storage_class = DefaultStorageClass(rules);
  std::optional<Volume> volume = ImmediateVolumeFor(claim, rules);
  claim.bound = volume.has_value();
  if (volume) {
    claim.volume = volume->name;
    volume->claim = claim.name;
    volume->available = false;
    trial.cluster.Apply(RuleObject(*std::move(volume)));
  }
  trial.cluster.Apply(RuleObject(std::move(claim)));
  return absl::OkStatus();
}

}  // namespace cardroom::server
