// The server's config file. docs/configuration.md describes every key.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "adapters/dialects/dialects.h"
#include "core/model/policy.h"

namespace cardroom::server {

// Who may call. Paths of PEM files, which are read again when they change.
struct AccessOptions {
  std::string certificate;
  std::string key;
  std::string client_ca;               // If set, every caller must show a certificate that it signed.
  bool allow_unauthenticated = false;  // Listen beyond loopback even without `client_ca`.
};

struct ElectionOptions {
  bool enabled = false;
  std::string lease_namespace;  // Empty: the pod's own, or that of the kubeconfig's context.
  std::string lease_name = "cardroom";
  absl::Duration lease_time = absl::Seconds(15);
};

// What the admission webhook sets on a GPU pod. Empty leaves the field alone.
struct AdmissionOptions {
  std::string scheduler_name;
  std::string runtime_class_name;
  bool overwrite_default_scheduler = true;  // If not, `default-scheduler` counts as another scheduler.
};

struct Config {
  Settings settings;
  dialects::Options dialects;
  // Whether a server that watches a cluster serves resource claims. Every other one always does.
  bool dra = false;

  // How long a workload may not evict after its second round of evictions in vain. Doubles with each
  // further one. Zero turns that off.
  absl::Duration backoff = absl::Seconds(30);
  absl::Duration max_backoff = absl::Minutes(10);
  // How long a scheduler may go on declining a node that has room before the node is ruled out. Its
  // picture of the cluster may be behind ours by that much.
  absl::Duration decline_grace = absl::Seconds(2);

  absl::Duration stale_after = absl::Seconds(30);  // A picture that is older makes the server not ready.
  absl::Duration lock_wait = absl::Seconds(10);    // How long Bind waits for its turn at a node.
  // How long a kubelet may still admit a pod that has been deleted. With a scheduler's longest back-off of
  // 10 s, the node takes pods again within 40 s.
  absl::Duration kubelet_lag = absl::Seconds(25);
  // The first rest of a node whose kubelet has rejected a GPU pod. It must outlast the 10 s that a kubelet
  // takes to report that a device plugin is down. Zero turns rests off.
  absl::Duration rest_time = absl::Seconds(20);

  PreemptionMode mode = PreemptionMode::kAutomatic;  // No policy is more lenient than this.
  int max_evictions_per_minute = 0;                  // Zero: no cap.

  AdmissionOptions admission;
  std::string log_level = "info";

  // From flags.
  AccessOptions access;
  ElectionOptions election;    // But for the lease's time.
  std::string metrics_listen;  // Empty: no metrics and no probes over HTTP.
};

// InvalidArgument names every key that is unknown or whose value is wrong, one on each line.
absl::StatusOr<Config> ParseConfig(std::string_view text);

// An empty path gives the defaults. Errors start with the path.
absl::StatusOr<Config> LoadConfig(const std::string& path);

// Every key, as "section.name".
std::vector<std::string> ConfigKeys();

}  // namespace cardroom::server
