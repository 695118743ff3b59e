#include "adapters/kubeapi/config.h"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "adapters/documents/document.h"
#include "adapters/documents/printable.h"
#include "adapters/kubeapi/credentials.h"
#include "adapters/kubeapi/json.h"
#include "core/base/status.h"

namespace cardroom::kubeapi {
namespace {

namespace dom = simdjson::dom;
using documents::Quoted;

// What the fields of one kubeconfig share.
struct File {
  std::string path;
  documents::Document document;
  absl::Status& first_error;  // Of all files.
};

// A mapping of a kubeconfig, which may be missing. A wrong field reads as empty and leaves an error
// in the File. Errors never quote a field's value, which may be a secret.
class Fields {
 public:
  Fields(const File& file, MaybeElement mapping, std::string where)
      : file_(&file), mapping_(std::move(mapping)), where_(std::move(where)) {}

  void Fail(const std::string& problem) const {
    file_->first_error.Update(
        absl::InvalidArgumentError(documents::Printable(file_->path) + ": " + where_ + problem));
  }

  MaybeElement Raw(const char* key) const { return mapping_[key]; }

  bool Has(const char* key) const { return Raw(key).error() == simdjson::SUCCESS && !Raw(key).is_null(); }

  bool Flag(const char* key) const { return Typed<bool>(key, "true or false"); }

  std::string String(const char* key) const { return std::string(Typed<std::string_view>(key, "a string")); }

  std::string Required(const char* key) const {
    std::string text = String(key);
    if (text.empty()) Fail(absl::StrCat(key, " is missing"));
    return text;
  }

  std::string Resolve(const std::string& path) const {
    std::error_code ignored;
    return path.empty() ? ""
                        : (std::filesystem::absolute(file_->path, ignored).parent_path() / path).string();
  }

  // `<key>-data` in base64, or else the file that `<key>` names.
  Secret DataOrFile(const std::string& key) const {
    const std::string encoded = String((key + "-data").c_str());
    if (encoded.empty()) return {.file = Resolve(String(key.c_str()))};
    Secret secret;
    if (!absl::Base64Unescape(encoded, &secret.data)) Fail(key + "-data is not base64");
    return secret;
  }

  std::string Contents(const char* key, const Secret& secret) const {
    absl::StatusOr<std::string> text = Read(secret);
    if (!text.ok()) Fail(absl::StrCat(key, ": ", text.status().message()));
    return text.value_or("");
  }

  Fields Child(const char* key) const {
    Typed<dom::object>(key, "a mapping");
    return {*file_, Raw(key), absl::StrCat(where_, key, ".")};
  }

  std::vector<Fields> Children(const char* key) const {
    std::vector<Fields> children;
    for (const dom::element item : Items(key)) {
      children.emplace_back(*file_, MaybeElement(dom::element(item)),
                            absl::StrCat(where_, key, "[", children.size(), "]."));
    }
    return children;
  }

  std::vector<std::string> Strings(const char* key) const {
    std::vector<std::string> strings;
    for (const dom::element item : Items(key)) {
      std::string_view text;
      if (item.get(text) != simdjson::SUCCESS)
        Fail(absl::StrCat(key, "[", strings.size(), "] must be a string"));
      strings.emplace_back(text);
    }
    return strings;
  }

  // The body of the entry called `name` in the lists of clusters, users or contexts of these files.
  static Fields Entry(const std::vector<Fields>& roots, const std::string& kind, const std::string& name) {
    std::vector<std::string> names;
    for (const Fields& root : roots) {
      for (const Fields& entry : root.Children((kind + "s").c_str())) {
        if (entry.String("name") == name) {
          entry.Child(kind.c_str());
          return {*root.file_, entry.Raw(kind.c_str()), absl::StrCat(kind, " ", Quoted(name), ": ")};
        }
        names.push_back(Quoted(entry.String("name")));
      }
    }
    roots.front().Fail(absl::StrCat("there is no ", kind, " ", Quoted(name),
                                    roots.size() == 1 ? "; the file has " : "; the files in KUBECONFIG have ",
                                    names.empty() ? "none" : absl::StrJoin(names, ", ")));
    return {*roots.front().file_, MaybeElement(simdjson::NO_SUCH_FIELD), ""};
  }

 private:
  template <typename T>
  T Typed(const char* key, const char* expected) const {
    T value{};
    if (Has(key) && Raw(key).get(value) != simdjson::SUCCESS) Fail(absl::StrCat(key, " must be ", expected));
    return value;
  }

  std::vector<dom::element> Items(const char* key) const {
    const auto array = Typed<dom::array>(key, "a list");
    std::vector<dom::element> items;
    if (!Raw(key).is_array()) return items;
    for (const dom::element item : array) items.push_back(item);
    return items;
  }

  const File* file_;
  MaybeElement mapping_;
  std::string where_;
};

bool HoldsCertificate(const std::string& pem) {
  return absl::StrContains(pem, "-----BEGIN CERTIFICATE-----");
}

void ReadCluster(const Fields& cluster, Config& config) {
  config.server = cluster.Required("server");
  config.tls_server_name = cluster.String("tls-server-name");
  config.insecure_skip_tls_verify = cluster.Flag("insecure-skip-tls-verify");
  config.proxy_url = cluster.String("proxy-url");
  config.disable_compression = cluster.Flag("disable-compression");

  const Secret authority = cluster.DataOrFile("certificate-authority");
  if (authority.empty()) return;
  if (config.insecure_skip_tls_verify)
    cluster.Fail("certificate-authority and insecure-skip-tls-verify exclude each other");
  config.ca_pem = cluster.Contents("certificate-authority", authority);
  if (!HoldsCertificate(config.ca_pem)) cluster.Fail("certificate-authority holds no PEM certificate");
}

ExecPlugin ReadExec(const Fields& exec, const Fields& cluster) {
  ExecPlugin plugin{.api_version = exec.Required("apiVersion"),
                    .command = exec.Required("command"),
                    .args = exec.Strings("args"),
                    .install_hint = exec.String("installHint"),
                    .provide_cluster_info = exec.Flag("provideClusterInfo")};
  if (plugin.api_version != "client.authentication.k8s.io/v1" &&
      plugin.api_version != "client.authentication.k8s.io/v1beta1") {
    exec.Fail("apiVersion must be client.authentication.k8s.io/v1 or v1beta1");
  }
  if (exec.String("interactiveMode") == "Always")
    exec.Fail("interactiveMode is Always, but plugins get no terminal");
  // A bare name is looked up on PATH.
  if (absl::StrContains(plugin.command, '/')) plugin.command = exec.Resolve(plugin.command);
  for (const Fields& variable : exec.Children("env")) {
    plugin.env.emplace_back(variable.Required("name"), variable.String("value"));
  }
  for (const Fields& extension : cluster.Children("extensions")) {
    dom::element value;
    if (extension.String("name") == "client.authentication.k8s.io/exec" &&
        extension.Raw("extension").get(value) == simdjson::SUCCESS) {
      plugin.cluster_config_json = simdjson::minify(value);
    }
  }
  return plugin;
}

void ReadUser(const Fields& user, const Fields& cluster, Config& config) {
  config.token = {.data = user.String("token"), .file = user.Resolve(user.String("tokenFile"))};
  config.client_certificate = user.DataOrFile("client-certificate");
  config.client_key = user.DataOrFile("client-key");
  if (config.client_certificate.empty() != config.client_key.empty()) {
    user.Fail("client-certificate and client-key must be given together");
  }
  // Read now, so that a wrong path shows at start-up.
  user.Contents("tokenFile", config.token);
  user.Contents("client-key", config.client_key);
  if (!config.client_certificate.empty() &&
      !HoldsCertificate(user.Contents("client-certificate", config.client_certificate))) {
    user.Fail("client-certificate holds no PEM certificate");
  }

  if (user.Has("exec")) config.exec = ReadExec(user.Child("exec"), cluster);
  config.impersonate_user = user.String("as");
  config.impersonate_groups = user.Strings("as-groups");
  // Ignoring these would make us act as someone other than the file says.
  for (const char* key : {"auth-provider", "username", "as-uid", "as-user-extra"}) {
    if (user.Has(key) && simdjson::minify(user.Raw(key).value_unsafe()) != "{}") {
      user.Fail(absl::StrCat(key, " is not supported; use a token, a client certificate or an exec plugin"));
    }
  }
}

Config ReadContext(const std::vector<Fields>& roots, std::string name) {
  for (const Fields& root : roots) {
    if (name.empty()) name = root.String("current-context");
  }
  if (name.empty()) roots.front().Fail("current-context is not set, and no context was named");
  const Fields context = Fields::Entry(roots, "context", name);
  const Fields cluster = Fields::Entry(roots, "cluster", context.Required("cluster"));

  Config config;
  ReadCluster(cluster, config);
  if (const std::string user = context.String("user"); !user.empty())
    ReadUser(Fields::Entry(roots, "user", user), cluster, config);
  if (std::string name_space = context.String("namespace"); !name_space.empty()) {
    config.default_namespace = std::move(name_space);
  }
  return config;
}

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

absl::StatusOr<Config> LoadFiles(const std::vector<std::string>& paths, const std::string& context) {
  absl::Status first_error;
  std::deque<File> files;
  std::vector<Fields> roots;
  for (const std::string& path : paths) {
    CARDROOM_ASSIGN(document, documents::Document::Load(path));
    const File& file = files.emplace_back(File{path, std::move(document), first_error});
    roots.emplace_back(file, MaybeElement(file.document.root()), "");
  }
  if (std::ranges::none_of(roots, [](const Fields& root) { return root.Has("clusters"); }))
    roots.front().Fail("this is no kubeconfig: it has no clusters");
  Config config = ReadContext(roots, context);
  if (!first_error.ok()) return first_error;
  return config;
}

}  // namespace

absl::StatusOr<Config> LoadKubeconfig(const std::string& path, const std::string& context) {
  if (!path.empty()) return LoadFiles({path}, context);
  const std::string listed = Variable("KUBECONFIG");
  const std::string usual = Variable("HOME") + "/.kube/config";
  std::vector<std::string> paths = {usual};
  if (!listed.empty()) paths = absl::StrSplit(listed, ':');
  std::erase_if(paths, [](const std::string& file) {
    std::error_code ignored;
    return !std::filesystem::exists(file, ignored);
  });
  if (!paths.empty()) return LoadFiles(paths, context);
  if (context.empty() && !Variable("KUBERNETES_SERVICE_HOST").empty()) return LoadInClusterConfig();
  return absl::NotFoundError("there is no kubeconfig at " +
                             documents::Printable(listed.empty() ? usual : listed) +
                             "; name one with --kubeconfig or KUBECONFIG");
}

absl::StatusOr<Config> LoadInClusterConfig(const std::string& account_folder) {
  std::string host = Variable("KUBERNETES_SERVICE_HOST");
  const std::string port = Variable("KUBERNETES_SERVICE_PORT");
  if (host.empty() || port.empty()) {
    return absl::FailedPreconditionError(
        "not running in a pod: KUBERNETES_SERVICE_HOST or KUBERNETES_SERVICE_PORT is not set; use a "
        "kubeconfig");
  }
  if (absl::StrContains(host, ':')) host = absl::StrCat("[", host, "]");

  Config config{.server = absl::StrCat("https://", host, ":", port),
                .token = {.file = account_folder + "/token"}};
  const absl::StatusOr<std::string> authority = Read({.file = account_folder + "/ca.crt"});
  for (const absl::Status& status : {Read(config.token).status(), authority.status()}) {
    if (status.ok()) continue;
    return absl::FailedPreconditionError(
        absl::StrCat(status.message(), "; does the pod have automountServiceAccountToken?"));
  }
  config.ca_pem = *authority;
  if (const auto name_space = Read({.file = account_folder + "/namespace"}); name_space.ok()) {
    config.default_namespace = std::string(absl::StripAsciiWhitespace(*name_space));
  }
  return config;
}

}  // namespace cardroom::kubeapi
