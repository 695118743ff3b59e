// Where an API server is and how to authenticate to it, from a kubeconfig or from a pod's own
// service account.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace cardroom::kubeapi {

// A value given in place or by a file's name. Files are read again as they rotate.
struct Secret {
  std::string data;
  std::string file;  // Wins over `data`.

  bool empty() const { return data.empty() && file.empty(); }
};

// A program that prints an ExecCredential, such as `aws eks get-token`. It gets no standard input
// and shares our standard error.
struct ExecPlugin {
  std::string api_version;
  std::string command;
  std::vector<std::string> args;
  std::vector<std::pair<std::string, std::string>> env;
  std::string install_hint;
  bool provide_cluster_info = false;
  std::string cluster_config_json;  // The extension of the cluster that is meant for plugins.
};

struct Config {
  std::string server;  // Such as "https://10.0.0.1:6443"; may end in a path.
  std::string ca_pem;  // Empty: the system's authorities.
  std::string tls_server_name;
  bool insecure_skip_tls_verify = false;
  std::string proxy_url;  // Empty: as HTTPS_PROXY and NO_PROXY say, but none for loopback.
  bool disable_compression = false;

  // Credentials are never sent over plain HTTP, except to loopback.
  Secret token;
  Secret client_certificate;
  Secret client_key;
  std::optional<ExecPlugin> exec;  // Used only if there is neither a token nor a certificate.
  std::string impersonate_user;
  std::vector<std::string> impersonate_groups;

  std::string default_namespace = "default";  // The context's, or the pod's own.
};

// Reads `context`, or else the file's current context. Relative paths start at the file's folder.
// Errors name the file, the entry and the field.
//
// With an empty `path` it does as kubectl: it reads the files that KUBECONFIG lists, of which the first to
// define a name counts, or else ~/.kube/config. Without any, it takes a pod's own account, or else is
// NotFound.
absl::StatusOr<Config> LoadKubeconfig(const std::string& path, const std::string& context = "");

// The config of a process in a pod, from KUBERNETES_SERVICE_HOST, KUBERNETES_SERVICE_PORT and the
// mounted service account. FailedPrecondition outside a pod.
absl::StatusOr<Config> LoadInClusterConfig(
    const std::string& account_folder = "/var/run/secrets/kubernetes.io/serviceaccount");

}  // namespace cardroom::kubeapi
