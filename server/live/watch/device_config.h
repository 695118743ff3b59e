// Reads HAMi's device config from a cluster. The converter is made from it, so it is read before all else.
#pragma once

#include <functional>
#include <string>
#include <thread>

#include "adapters/dialects/hami/device_config.h"
#include "adapters/kubeapi/client.h"

namespace cardroom::server {

// The defaults if there is no such ConfigMap. Also if there is no right to read it.
absl::StatusOr<hami::DeviceConfig> FetchDeviceConfig(kubeapi::Client& client, const hami::Options& options);

// Looks at the ConfigMap now and then for as long as it lives, and calls `on_change` once, from its thread,
// if that gives other vendors than `options` has.
class DeviceConfigWatch {
 public:
  // It looks often until it has an answer, unless `options` is `confirmed`.
  static absl::StatusOr<std::unique_ptr<DeviceConfigWatch>> Start(kubeapi::Config access,
                                                                  hami::Options options, bool confirmed,
                                                                  std::function<void()> on_change);
  ~DeviceConfigWatch() { stop_.request_stop(); }

 private:
  std::stop_source stop_;
  std::unique_ptr<kubeapi::Client> client_;
  std::jthread thread_;
};

}  // namespace cardroom::server
