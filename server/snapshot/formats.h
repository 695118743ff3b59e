// Internal: where a snapshot has names, and which texts are everybody's and so stay when it is anonymized.
// Whatever is not listed is a name.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"

namespace cardroom::kube {
class Converter;
}

namespace cardroom::server {
struct Config;
}

namespace cardroom::snapshot {

// The items of a list have the list's format.
enum class Format : uint8_t {
  kName,  // Or a mapping whose members have formats of their own.
  kKept,
  kSetting,     // Kept unless it is free text, where a tenant may write anything.
  kKey,         // Of a label or a taint.
  kLabels,      // A mapping of them, or a selector's.
  kLabelValue,  // Of the `key` beside it.
  kAmounts,     // By resource.
  kByName,      // Numbers, by name.
  kAnnotations,
  kApiVersion,
  kKind,
  kVersion,  // A kubelet's.
  kReason,   // One word of Kubernetes', or else free text.
  kFreeText,
  kMessage,  // A condition's.
  kPattern,  // A regular expression for nodes' names.
  kCardId,
  kCardIds,       // With commas between them.
  kCardRecords,   // "id,a,b,c:id,a,b,c;"
  kRegistration,  // kJson or kCardRecords.
  kProfile,       // A MIG profile's name.
  kProfiles,      // Mappings whose `name` is one.
  kJson,
  kJsonAmounts,
  kResource,  // Its name.
  // Within the objects of resource.k8s.io, whose keys mean other things than elsewhere.
  kOfSlice,    // A part of a ResourceSlice, or a name.
  kOfClaim,    // Likewise, of any other kind.
  kDeviceMap,  // By the name of an attribute, a capacity or a counter.
  kDeviceKey,  // Such a name.
  kOfModel,    // The attribute that has a device's model.
  kOfProfile,  // Likewise its profile.
  kDriver,
  kExpression,
  kSemanticVersion,
};

// By its key, wherever it is.
Format FieldFormat(std::string_view key);

// For a member of a mapping whose format is kOfSlice or kOfClaim.
Format DeviceFieldFormat(std::string_view key, Format of_mapping);

// For a member of a kDeviceMap whose name, without its domain, Cardroom looks for to describe a card.
std::optional<Format> DescriptiveFormat(std::string_view name);

// Set for those that a snapshot has even if the converter did not read them, as another config may make it.
std::optional<Format> AnnotationFormat(std::string_view key);

// kKept or kSetting if the label's values are settings, card models or amounts, and otherwise kName.
Format LabelValueFormat(std::string_view label);
// Whether it has only numbers, their units, and the words that some setting takes.
bool IsSetting(std::string_view text);
// Such as "3g.40gb" or "1g.10gb+me".
bool IsMigProfile(std::string_view text);
bool IsPublicApiVersion(std::string_view api_version);
// An owner of this kind counts as such in any API group.
bool IsCommonKind(std::string_view kind);
// One that the converter puts in the place of a built-in volume plugin.
bool IsPublicDriver(std::string_view name);

// What depends on the config.
class Vocabulary {
 public:
  Vocabulary(const server::Config& config, const kube::Converter& converter);

  // Decisions look for this very name.
  bool IsReserved(std::string_view name) const;
  bool IsPublicKey(std::string_view key) const;
  // Also for a quota's "requests.cpu".
  bool IsPublicResource(std::string_view name) const;
  // Names whose words must stay for a DRA driver's devices to be cards, or not, as before. A well-known
  // driver's own is among them.
  std::vector<std::string_view> KeptFor(std::string_view driver) const;

 private:
  std::vector<std::string> card_drivers_;
  absl::flat_hash_set<std::string> names_;
  absl::flat_hash_set<std::string> keys_;
  std::vector<std::string> resources_;  // A final "*" stands for any text.
};

}  // namespace cardroom::snapshot
