// Claims, volumes, storage classes and what CSI drivers say about nodes.
#include <algorithm>
#include <array>
#include <limits>

#include "absl/strings/str_split.h"
#include "adapters/kube/readers.h"
#include "adapters/kube/selectors.h"
#include "adapters/kube/text.h"

namespace cardroom::kube {
namespace {

// Kubernetes hands the disks of its former built-in plugins to these CSI drivers.
struct Migration {
  std::string_view source;
  std::string_view handle;
  std::string_view provisioner;
  std::string_view driver;
};
constexpr std::array<Migration, 5> kMigrations = {{
    {"awsElasticBlockStore", "volumeID", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"},
    {"gcePersistentDisk", "pdName", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"},
    {"azureDisk", "diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"},
    {"cinder", "volumeID", "kubernetes.io/cinder", "cinder.csi.openstack.org"},
    {"portworxVolume", "volumeID", "kubernetes.io/portworx-volume", "pxd.portworx.com"},
}};

// Each present label with the one that it has replaced.
constexpr std::array<std::pair<const char*, const char*>, 2> kZoneLabels = {{
    {"topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"},
    {"topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"},
}};

VolumeTraits ReadTraits(const Field& object, const Field& size) {
  const Field spec = object["spec"];
  const Field old_class = object["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"];
  VolumeTraits traits{.storage_class = (old_class.present() ? old_class : spec["storageClassName"]).String(),
                      .bytes = AmountOf(ReadAmounts(size, kTooMuch), "storage"),
                      .block = spec["volumeMode"].Text() == "Block",
                      .attributes_class = spec["volumeAttributesClassName"].String()};
  for (const Field& mode : spec["accessModes"].Items()) {
    traits.access_modes |= mode.OneOf<uint8_t>({{"ReadWriteOnce", 1},
                                                {"ReadOnlyMany", 2},
                                                {"ReadWriteMany", 4},
                                                {"ReadWriteOncePod", VolumeTraits::kReadWriteOncePod}})
                               .value_or(0);
  }
  return traits;
}

void ReadClaim(const Field& object, VolumeClaim& claim) {
  const Field metadata = object["metadata"];
  const Field spec = object["spec"];
  claim.name = NamespaceOf(object) + "/" + claim.name;
  claim.uid = metadata["uid"].String();
  for (const Field& owner : metadata["ownerReferences"].Items()) {
    if (owner["controller"].Bool().value_or(false)) claim.owner = owner["uid"].String();
  }
  claim.traits = ReadTraits(object, spec["resources"]["requests"]);
  if (spec["selector"].present()) claim.selector = ReadLabelSelector(spec["selector"]);
  claim.volume = spec["volumeName"].String();
  claim.bound = !claim.volume.empty() &&
                (metadata["annotations"]["pv.kubernetes.io/bind-completed"].present() || !IsServed(object));
  claim.selected_node = metadata["annotations"]["volume.kubernetes.io/selected-node"].String();
  if (object["status"]["phase"].Text() == "Lost") claim.unusable = "has lost its volume";
  if (metadata["deletionTimestamp"].present()) claim.unusable = "is being deleted";
}

// A node with no zone or region label at all passes. One without the former label may have the present one.
std::vector<NodeTerms> ReadZones(const Labels& labels) {
  Selector unzoned;
  for (const auto& [present, former] : kZoneLabels) {
    unzoned.requirements.push_back({present, Requirement::Op::kDoesNotExist});
    unzoned.requirements.push_back({former, Requirement::Op::kDoesNotExist});
  }
  std::vector<NodeTerms> zones;
  for (const auto& [present, former] : kZoneLabels) {
    for (const char* key : {present, former}) {
      std::vector<std::string> values;
      for (const absl::string_view value : absl::StrSplit(Absl(labels.Get(key).value_or("")), "__"))
        values.emplace_back(value);
      if (std::ranges::count(values, "") > 0) continue;
      NodeTerms& terms = zones.emplace_back(NodeTerms{unzoned, {{{key, Requirement::Op::kIn, values}}}});
      if (key == former)
        terms.push_back(
            {{{present, Requirement::Op::kIn, values}, {former, Requirement::Op::kDoesNotExist}}});
    }
  }
  return zones;
}

Attachment ReadAttachment(const Field& spec) {
  for (const Migration& migration : kMigrations) {
    if (const Field source = spec[migration.source]; source.present())
      return {std::string(migration.driver), source[migration.handle].String()};
  }
  const Field csi = spec["csi"];
  return csi["volumeHandle"].Text().empty()
             ? Attachment{}
             : Attachment{csi["driver"].String(), csi["volumeHandle"].String()};
}

void ReadVolume(const Field& object, Volume& volume) {
  const Field spec = object["spec"];
  volume.labels = ReadLabels(object["metadata"]["labels"]);
  volume.traits = ReadTraits(object, spec["capacity"]);
  volume.nodes = ReadNodeTerms(spec["nodeAffinity"]["required"]);
  // kube-scheduler matches a volume against a node's labels alone.
  for (Selector& term : volume.nodes)
    std::erase_if(term.requirements, [](const Requirement& r) { return r.key == kNodeNameField; });
  volume.zones = ReadZones(volume.labels);
  volume.attachment = ReadAttachment(spec);
  if (const Field claim = spec["claimRef"]; claim.present()) {
    volume.claim = claim["namespace"].String() + "/" + claim["name"].String();
    volume.claim_uid = claim["uid"].String();
  }
  const std::string_view phase = object["status"]["phase"].Text();
  volume.available = phase == "Available" || (phase.empty() && !IsServed(object));
  volume.deleting = object["metadata"]["deletionTimestamp"].present();
}

void ReadStorageClass(const Field& object, StorageClass& storage_class) {
  const std::string_view provisioner = object["provisioner"].Text();
  const auto* migration = std::ranges::find(kMigrations, provisioner, &Migration::provisioner);
  if (provisioner != "kubernetes.io/no-provisioner")
    storage_class.driver = migration != kMigrations.end() ? migration->driver : provisioner;
  if (const Field mode = object["volumeBindingMode"]; mode.present())
    storage_class.waits =
        mode.OneOf<bool>({{"Immediate", false}, {"WaitForFirstConsumer", true}}).value_or(false);
  for (const Field& topology : object["allowedTopologies"].Items()) {
    Selector& term = storage_class.nodes.emplace_back();
    for (const Field& label : topology["matchLabelExpressions"].Items())
      term.requirements.push_back({.key = label["key"].String(), .values = label["values"].Strings()});
    term.matches_nothing = term.requirements.empty();
  }
  const Field metadata = object["metadata"];
  for (const char* key :
       {"storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"}) {
    if (metadata["annotations"][key].Text() == "true")
      storage_class.default_since = metadata["creationTimestamp"].Time().value_or(absl::UnixEpoch());
  }
}

void ReadStorageDriver(const Field& object, StorageDriver& driver) {
  driver.reports_capacity = object["spec"]["storageCapacity"].Bool().value_or(false);
}

void ReadAttachLimits(const Field& object, AttachLimits& limits) {
  for (const Field& driver : object["spec"]["drivers"].Items()) {
    if (const auto count = driver["allocatable"]["count"].Integer(0, std::numeric_limits<int32_t>::max()))
      limits.by_driver.push_back({driver["name"].String(), *count});
  }
}

void ReadVolumeAttachment(const Field& object, VolumeAttachment& attachment) {
  const Field spec = object["spec"];
  attachment.node = spec["nodeName"].String();
  attachment.driver = spec["attacher"].String();
  attachment.volume = spec["source"]["persistentVolumeName"].String();
}

}  // namespace

std::vector<KindReader> StorageKinds() {
  const std::string storage = "storage.k8s.io/v1";
  return {
      RuleObjectReader({"v1", "PersistentVolumeClaim", "persistentvolumeclaims", /*namespaced=*/true},
                       ReadClaim),
      RuleObjectReader({"v1", "PersistentVolume", "persistentvolumes"}, ReadVolume),
      RuleObjectReader({storage, "StorageClass", "storageclasses"}, ReadStorageClass),
      RuleObjectReader({storage, "CSIDriver", "csidrivers"}, ReadStorageDriver),
      RuleObjectReader({storage, "CSINode", "csinodes"}, ReadAttachLimits),
      RuleObjectReader({storage, "VolumeAttachment", "volumeattachments"}, ReadVolumeAttachment),
  };
}

}  // namespace cardroom::kube
