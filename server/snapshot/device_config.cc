#include "server/snapshot/device_config.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "adapters/documents/printable.h"
#include "server/snapshot/formats.h"
#include "server/snapshot/marker.h"

namespace cardroom::snapshot {
namespace {

using OrderedJson = nlohmann::ordered_json;

bool IsOtherText(const std::string& key, const OrderedJson& value) {
  return value.is_string() && key != "commonWord" && key != "name" && !key.starts_with("resource") &&
         !IsSetting(value.get_ref<const std::string&>());
}

void EraseOtherTexts(OrderedJson& tree) {
  if (!tree.is_structured()) return;
  for (auto member = tree.begin(); member != tree.end();) {
    if (tree.is_object() && IsOtherText(member.key(), *member)) {
      member = tree.erase(member);
    } else {
      EraseOtherTexts(*member++);
    }
  }
}

}  // namespace

std::string SavedDeviceConfig(const hami::DeviceConfig& config) {
  if (config.excerpt.empty()) return "";
  OrderedJson config_map = OrderedJson::parse(config.excerpt);
  OrderedJson& text = config_map["data"][std::string(hami::kDeviceConfigKey)];
  OrderedJson sections = OrderedJson::parse(text.get<std::string>());
  EraseOtherTexts(sections);
  text = sections.dump();
  return config_map.dump();
}

absl::Status ReadWithDeviceConfig(
    const std::string& path, const hami::Options& options, const documents::SnapshotHandler& handler,
    const std::function<void(const hami::DeviceConfig&, bool again)>& on_config) {
  bool found = false;
  bool again = false;
  int64_t handed_over = 0;
  documents::SnapshotHandler own = handler;
  own.on_object = [&](const documents::Object& object) {
    if (!hami::IsDeviceConfig(object, options)) {
      if (object.kind == "ConfigMap" && object.root["data"][hami::kDeviceConfigKey].is_string()) {
        handler.on_warning("a ConfigMap with " + std::string(hami::kDeviceConfigKey) +
                           " is not used, because the config key hami.deviceConfig names " +
                           documents::Quoted(options.device_config));
      }
      handed_over += int{!IsMarker(object)};
      return handler.on_object(object);
    }
    if (std::exchange(found, true)) return absl::OkStatus();
    const hami::DeviceConfig config = hami::ReadDeviceConfig(object.root, options);
    again = handed_over > 0 && config.vendors != options.vendors;
    if (std::error_code ignored; again && !std::filesystem::is_regular_file(path, ignored)) {
      again = false;
      return absl::InvalidArgumentError(
          "ConfigMap " + documents::Printable(options.device_config) +
          " changes how the objects before it are read; put it first, or save the snapshot to a file");
    }
    std::ranges::for_each(config.warnings, handler.on_warning);
    on_config(config, again);
    return again ? absl::AbortedError("") : absl::OkStatus();
  };
  const absl::Status status = documents::ReadSnapshotFile(path, own);
  return again ? documents::ReadSnapshotFile(path, own) : status;
}

}  // namespace cardroom::snapshot
