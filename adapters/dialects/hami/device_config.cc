#include "adapters/dialects/hami/device_config.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/ascii.h"
#include "adapters/documents/document.h"
#include "adapters/documents/printable.h"
#include "adapters/kube/views.h"

namespace cardroom::hami {
namespace {

using kube::Field;

constexpr size_t kMaxChips = 24;  // Of one vendor.
constexpr int32_t kMostMib = kMaxCardMemory / kMiB;

struct Section {
  std::string_view key;
  // Whether the vendor is one of those that the section describes.
  bool (*describes)(const Vendor&);
  std::vector<Vendor> (*read)(const Field& section, std::vector<Vendor> defaults);
};

int32_t ReadMib(const Field& field) {
  if (!field.present()) field.WarnExpected("an amount in MiB");
  return static_cast<int32_t>(field.Integer(1, kMostMib).value_or(1));
}

// It becomes a part of annotations' keys.
std::string ReadWord(const Field& field) {
  const std::string word = field.String();
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; };
  if (word.empty() || word.size() > 40 || !std::ranges::all_of(word, plain))
    field.WarnExpected("a name such as Ascend910B");
  return word;
}

void ReadName(const Field& field, bool required, std::string& name) {
  name = field.String();
  if ((required || !name.empty()) && (name.find('/') == std::string::npos || name.ends_with('*')))
    field.WarnExpected("a resource name such as example.com/gpu");
}

void ReadNames(const Field& entry, std::string_view count_key, Vendor& vendor) {
  ReadName(entry[count_key], true, vendor.count_resource);
  if (vendor.sharing == Sharing::kSlots) return;
  ReadName(entry["resourceMemoryName"], false, vendor.memory_resource);
  ReadName(entry["resourceCoreName"], false, vendor.cores_resource);
  vendor.memory_factor = std::max(
      vendor.memory_factor, static_cast<int32_t>(entry["memoryFactor"].Integer(0, kMostMib).value_or(1)));
}

std::vector<Vendor> ReadOneVendor(const Field& section, std::vector<Vendor> defaults) {
  ReadNames(section, "resourceCountName", defaults.front());
  return defaults;
}

std::vector<Vendor> ReadIluvatar(const Field& section, std::vector<Vendor> vendors) {
  vendors.clear();
  for (const Field& entry : section.Items())
    ReadNames(entry, "resourceCountName", vendors.emplace_back(IluvatarChip(ReadWord(entry["commonWord"]))));
  return vendors;
}

// Before v2.9 the section is the list itself.
std::vector<Vendor> ReadAscend(const Field& section, std::vector<Vendor> vendors) {
  vendors.clear();
  const bool soft_split = section.is_mapping() && section["hamiVnpuCore"].Bool().value_or(false);
  for (const Field& entry : (section.is_mapping() ? section["configs"] : section).Items()) {
    Chip chip{.memory_mib = ReadMib(entry["memoryAllocatable"]),
              .most_memory_mib = ReadMib(entry["memoryCapacity"]),
              .one_means_two = entry["superPod"].Bool().value_or(false),
              .soft_split = soft_split,
              .runtime_class = entry["runtimeClassName"].String(),
              .overwrite_env = entry["overwriteEnv"].Bool().value_or(false)};
    for (const Field& size : entry["templates"].Items())
      chip.templates.push_back({size["name"].String(), ReadMib(size["memory"])});
    std::ranges::stable_sort(chip.templates, {}, &Template::memory_mib);
    ReadNames(entry, "resourceName",
              vendors.emplace_back(AscendChip(ReadWord(entry["commonWord"]), std::move(chip))));
  }
  return vendors;
}

constexpr std::array<Section, 6> kSections = {{
    {"hygon", [](const Vendor& v) { return v.word == "DCU"; }, ReadOneVendor},
    {"amd", [](const Vendor& v) { return v.word == "AMD"; }, ReadOneVendor},
    {"biren", [](const Vendor& v) { return v.word == "Biren"; }, ReadOneVendor},
    {"vastai", [](const Vendor& v) { return v.word == "Vastai"; }, ReadOneVendor},
    {"iluvatars", [](const Vendor& v) { return v.several_are_whole; }, ReadIluvatar},
    {"vnpus", [](const Vendor& v) { return v.chip.has_value(); }, ReadAscend},
}};

// Warns if two vendors, or a vendor and NVIDIA, would go by one name.
void CheckDistinct(const Field& section, const std::vector<Vendor>& vendors, const Options& options) {
  const std::vector<std::string_view> own = ResourceNamesOf(options);
  std::set<std::string_view> names(own.begin(), own.end());
  for (const Vendor& vendor : vendors) {
    std::vector<std::string_view> more = ResourceNamesOf(vendor);
    more.push_back(vendor.word);
    for (const std::string_view name : more) {
      if (!names.insert(name).second) return section.Warn(documents::Quoted(name) + " is used twice");
    }
  }
}

void ReadSection(const Section& kind, const Field& section, const Options& options,
                 std::vector<Vendor>& vendors) {
  std::vector<Vendor> changed;
  std::vector<Vendor> defaults;
  std::ranges::partition_copy(vendors, std::back_inserter(defaults), std::back_inserter(changed),
                              kind.describes);
  const auto problem = section.reader().FirstWarningOf([&] {
    const std::vector<Vendor> read = kind.read(section, std::move(defaults));
    if (read.size() > kMaxChips) section.Warn("more than " + std::to_string(kMaxChips) + " chips");
    changed.insert(changed.end(), read.begin(), read.end());
    CheckDistinct(section, changed, options);
  });
  if (!problem) vendors = std::move(changed);
}

std::string ExcerptOf(const Field& config_map, simdjson::dom::element content) {
  std::string sections;
  for (const Section& section : kSections) {
    if (simdjson::dom::element value; !content[section.key].get(value))
      sections.append(sections.empty() ? "\"" : ",\"")
          .append(section.key)
          .append("\":")
          .append(simdjson::minify(value));
  }
  const nlohmann::json excerpt = {
      {"apiVersion", "v1"},
      {"kind", "ConfigMap"},
      {"metadata",
       {{"namespace", kube::NamespaceOf(config_map)}, {"name", config_map["metadata"]["name"].String()}}},
      {"data", {{kDeviceConfigKey, "{" + sections + "}"}}}};
  return excerpt.dump();
}

}  // namespace

bool IsDeviceConfig(const documents::Object& object, const Options& options) {
  if (object.kind != "ConfigMap") return false;
  kube::FieldReader reader(object.root);
  return kube::NamespaceOf(reader.root()) + "/" + reader.root()["metadata"]["name"].String() ==
         options.device_config;
}

DeviceConfig ReadDeviceConfig(simdjson::dom::element config_map, const Options& options) {
  DeviceConfig config;
  const auto warn = [&](std::string_view problem) {
    config.warnings.push_back("ConfigMap " + documents::Printable(options.device_config) + ": " +
                              std::string(kDeviceConfigKey) + ": " + std::string(problem) +
                              "; the defaults of HAMi's chart apply in its place");
  };
  kube::FieldReader object(config_map);
  const Field text = object.root()["data"][kDeviceConfigKey];
  const absl::StatusOr<documents::Document> document = documents::Document::Parse(text.Text());
  if (!text.present() || !document.ok() || !document->root().is_object()) {
    warn(!text.present() ? "it is missing"
         : document.ok() ? "expected a mapping"
                         : std::string(document.status().message()));
    return config;
  }
  kube::FieldReader content(document->root());
  for (const Section& kind : kSections) {
    if (const Field section = content.root()[kind.key]; section.present())
      ReadSection(kind, section, options, config.vendors);
  }
  std::ranges::for_each(content.warnings(), warn);
  // So that equal settings compare equal, whichever sections there are.
  std::ranges::sort(config.vendors, {}, &Vendor::word);
  config.excerpt = ExcerptOf(object.root(), document->root());
  return config;
}

}  // namespace cardroom::hami
