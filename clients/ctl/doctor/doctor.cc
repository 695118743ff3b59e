#include "clients/ctl/doctor/doctor.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "adapters/documents/document.h"
#include "adapters/kubeapi/json.h"
#include "clients/cpp/client.h"
#include "clients/ctl/doctor/checks.h"
#include "core/base/status.h"
#include "server/embedded.h"
#include "server/live/watch/device_config.h"

namespace cardroom::doctor {
namespace {

class Visitor final : public kubeapi::Sink {
 public:
  explicit Visitor(std::function<void(simdjson::dom::element)> visit) : visit_(std::move(visit)) {}

  void OnUpsert(const kubeapi::Resource& /*resource*/, simdjson::dom::element object) override {
    visit_(object);
  }
  void OnListBegin(const kubeapi::Resource& /*resource*/) override {}
  void OnListEnd(const kubeapi::Resource& /*resource*/) override {}
  void OnDelete(const kubeapi::Resource& /*resource*/, simdjson::dom::element /*object*/) override {}
  void OnBatchEnd(const kubeapi::Resource& /*resource*/) override {}

 private:
  std::function<void(simdjson::dom::element)> visit_;
};

class Report {
 public:
  // A check that was not allowed must not pass for one that found nothing.
  void Add(const char* check, const char* if_well, Findings found) {
    if (absl::IsPermissionDenied(found.status())) {
      found = std::vector<Finding>{{.severity = Severity::kProblem,
                                    .summary = "Not checked",
                                    .items = {std::string(found.status().message())},
                                    .advice = "Run this as someone who may read that."}};
    }
    if (!found.ok()) return status_.Update(found.status());
    if (found->empty()) found->push_back({.summary = if_well});
    for (Finding& finding : *found) {
      finding.check = check;
      findings_.push_back(std::move(finding));
    }
  }

  const absl::Status& status() const { return status_; }
  const std::vector<Finding>& findings() const { return findings_; }

 private:
  absl::Status status_;
  std::vector<Finding> findings_;
};

// The check of HAMi's settings reports the warnings of `devices`.
void AddPlanning(Report& report, kubeapi::Client& api, const Options& options,
                 const kube::Converter& converter, const hami::DeviceConfig& devices) {
  const bool teams = converter.options().teams;
  std::vector<std::string> warnings;
  const auto embedded =
      server::Embedded::Start({.kubeconfig = options.kubeconfig,
                               .context = options.context,
                               .config = options.config,
                               .teams = teams,
                               .on_warning = [&](const std::string& text) { warnings.push_back(text); }});
  for (const std::string& warning : devices.warnings) std::erase(warnings, warning);
  const auto server = [&] {
    return client::Client((*embedded)->channel(), {.stream_timeout = absl::InfiniteDuration()});
  };
  if (teams) {
    report.Add("teams", "Every team's quota is sound",
               embedded.ok() ? CheckTeams(api, converter, server(), warnings) : embedded.status());
  }
  report.Add("cards", "No card is over-committed, and every GPU node can be used",
             embedded.ok() ? CheckCards(server(), std::move(warnings)) : embedded.status());
  report.Add("backlog", "The pending pods would evict nobody",
             embedded.ok() ? CheckBacklog(server()) : embedded.status());
}

}  // namespace

void AddIfAny(std::vector<Finding>& findings, Finding finding) {
  if (!finding.items.empty()) findings.push_back(std::move(finding));
}

absl::Status ForEach(kubeapi::Client& api, const kubeapi::Source& source,
                     const std::function<void(simdjson::dom::element)>& visit) {
  Visitor sink(visit);
  return kubeapi::List(api, source, sink).status();
}

// The shim's password is a reason to keep a config in a Secret.
absl::Status ForEachConfig(kubeapi::Client& api, const Mounted& mount,
                           const std::function<void(const std::string&, simdjson::dom::element)>& visit) {
  const kubeapi::Resource resource{"", "v1", mount.secret ? "secrets" : "configmaps"};
  const absl::StatusOr<std::string> body = api.Get(resource.ObjectPath(mount.ns, mount.name));
  if (absl::IsNotFound(body.status())) return absl::OkStatus();
  CARDROOM_RETURN_IF_ERROR(body.status());
  CARDROOM_ASSIGN(holder, documents::Document::Parse(*body));
  simdjson::dom::object entries;
  if (holder.root()["data"].get(entries)) return absl::OkStatus();
  for (const auto [name, value] : entries) {
    std::string text = kubeapi::Text(entries[name]);
    if (mount.secret && !absl::Base64Unescape(kubeapi::Text(entries[name]), &text)) continue;
    const auto config = documents::Document::Parse(text);
    if (!config.ok()) continue;
    visit(absl::StrCat(mount.secret ? "Secret " : "ConfigMap ", mount.ns, "/", mount.name, ": ",
                       std::string(name)),
          config->root());
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> IsServed(kubeapi::Client& api, const kubeapi::Source& source) {
  for (const std::string& version : source.versions) {
    const absl::StatusOr<std::string> body = api.Get("/apis/" + source.At(version).ApiVersion());
    if (absl::IsNotFound(body.status())) continue;
    CARDROOM_RETURN_IF_ERROR(body.status());
    CARDROOM_ASSIGN(served, documents::Document::Parse(*body));
    const auto is_it = [&](simdjson::dom::element kind) {
      return kubeapi::Text(kind["name"]) == source.plural;
    };
    if (std::ranges::any_of(ItemsOf(served.root()["resources"]), is_it)) return true;
  }
  return false;
}

absl::StatusOr<server::Config> ServersConfig(kubeapi::Client& api, const Options& options,
                                             const server::Config& given) {
  if (!options.config.empty()) return given;
  const absl::StatusOr<std::string> body =
      api.Get(kubeapi::WithQuery(kubeapi::Resource{"", "v1", "configmaps"}.CollectionPath(), "labelSelector",
                                 "app.kubernetes.io/name=cardroom,app.kubernetes.io/component=server"));
  if (absl::IsPermissionDenied(body.status())) return given;
  CARDROOM_RETURN_IF_ERROR(body.status());
  CARDROOM_ASSIGN(list, documents::Document::Parse(*body));
  for (const simdjson::dom::element config_map : ItemsOf(list.root()["items"])) {
    const std::string text = kubeapi::Text(config_map["data"]["config.yaml"]);
    if (!text.empty()) return server::ParseConfig(text).value_or(given);
  }
  return given;
}

kubeapi::Source MutatingWebhooks() {
  return {.group = "admissionregistration.k8s.io",
          .versions = {"v1"},
          .plural = "mutatingwebhookconfigurations",
          .kind = "MutatingWebhookConfiguration"};
}

std::vector<simdjson::dom::element> ItemsOf(const simdjson::simdjson_result<simdjson::dom::element>& field) {
  std::vector<simdjson::dom::element> items;
  if (simdjson::dom::array array; !field.get(array)) {
    for (const simdjson::dom::element item : array) items.push_back(item);
  }
  return items;
}

absl::StatusOr<std::vector<Finding>> Examine(const Options& options) {
  CARDROOM_ASSIGN(config, server::LoadConfig(options.config));
  CARDROOM_RETURN_IF_ERROR(dialects::MakeConverter(config.dialects).status());
  CARDROOM_ASSIGN(access, kubeapi::LoadKubeconfig(options.kubeconfig, options.context));
  CARDROOM_ASSIGN(api, kubeapi::NewClient(access));
  CARDROOM_ASSIGN(devices, server::FetchDeviceConfig(*api, config.dialects.hami));
  config.dialects.hami.vendors = devices.vendors;
  CARDROOM_ASSIGN(servers, ServersConfig(*api, options, config));
  servers.dialects.hami.vendors = devices.vendors;
  config.dialects.kube.claims = servers.dra;
  config.dialects.kube.teams = servers.settings.teams;
  CARDROOM_ASSIGN(converter, dialects::MakeConverter(config.dialects));

  Report report;
  const std::string lease_namespace =
      options.service_account ? options.service_account->ns : access.default_namespace;
  report.Add("rights", "The account has every right that the server needs",
             CheckRights(*api, options, lease_namespace, config, converter, devices));
  CARDROOM_RETURN_IF_ERROR(report.status());

  const absl::StatusOr<PodSurvey> pods = SurveyPods(*api, converter);
  report.Add("allocators", "Nothing else was seen to hand out cards",
             pods.ok() ? CheckAllocators(*api, *pods, config) : pods.status());
  report.Add("webhooks", "HAMi's webhook is not registered", CheckWebhooks(*api));
  report.Add("hami", "No setting of HAMi's would be lost", CheckHamiSettings(*api, options, config));
  if (std::optional<Findings> found = CheckDra(*api, options, servers, pods)) {
    report.Add("dra",
               servers.dra ? "The cluster is set up for Cardroom to serve resource claims"
                           : "Resource claims are left to the schedulers",
               *std::move(found));
  }
  report.Add("pods", "Cardroom can serve every GPU pod", pods.ok() ? CheckPods(*pods) : pods.status());
  AddPlanning(report, *api, options, converter, devices);
  CARDROOM_RETURN_IF_ERROR(report.status());
  return report.findings();
}

}  // namespace cardroom::doctor
