#include "server/live/watch/device_config.h"

#include "adapters/documents/document.h"
#include "adapters/documents/printable.h"
#include "adapters/kubeapi/resource.h"
#include "core/base/status.h"
#include "server/journal/log.h"
#include "server/threads/mutex.h"

namespace cardroom::server {

absl::StatusOr<hami::DeviceConfig> FetchDeviceConfig(kubeapi::Client& client, const hami::Options& options) {
  const std::string_view name = options.device_config;
  if (name.empty()) return hami::DeviceConfig{};
  const size_t slash = name.find('/');
  const absl::StatusOr<std::string> body = client.Get(
      kubeapi::Resource{"", "v1", "configmaps"}.ObjectPath(name.substr(0, slash), name.substr(slash + 1)),
      {.timeout = absl::Seconds(5), .wait_when_throttled = false});
  if (absl::IsNotFound(body.status())) return hami::DeviceConfig{};
  if (absl::IsPermissionDenied(body.status())) return hami::DeviceConfig{.forbidden = true};
  CARDROOM_RETURN_IF_ERROR(body.status());
  CARDROOM_ASSIGN(document, documents::Document::Parse(*body));
  return hami::ReadDeviceConfig(document.root(), options);
}

absl::StatusOr<std::unique_ptr<DeviceConfigWatch>> DeviceConfigWatch::Start(kubeapi::Config access,
                                                                            hami::Options options,
                                                                            bool confirmed,
                                                                            std::function<void()> on_change) {
  auto watch = std::make_unique<DeviceConfigWatch>();
  if (options.device_config.empty()) return watch;
  const std::stop_token stop = watch->stop_.get_token();
  CARDROOM_ASSIGN(client, kubeapi::NewClient(std::move(access), {.stop = stop}));
  watch->client_ = std::move(client);
  watch->thread_ = std::jthread([&api = *watch->client_, stop, confirmed, options = std::move(options),
                                 on_change = std::move(on_change)]() mutable {
    while (Pause(confirmed ? absl::Minutes(1) : absl::Seconds(1), stop)) {
      const absl::StatusOr<hami::DeviceConfig> read = FetchDeviceConfig(api, options);
      confirmed = confirmed || read.ok();
      // A ConfigMap that is gone or hidden for a while changes nothing for the plugins that run.
      if (!read.ok() || read->excerpt.empty() || read->vendors == options.vendors) continue;
      Log(Severity::kWarning,
          "ConfigMap " + documents::Printable(options.device_config) +
              " has other settings for HAMi's vendors now; stopping, to start again with those");
      return on_change();
    }
  });
  return watch;
}

}  // namespace cardroom::server
