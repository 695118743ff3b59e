// Whether an account may do all that a server does.
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adapters/documents/document.h"
#include "adapters/kubeapi/json.h"
#include "clients/ctl/doctor/checks.h"
#include "core/base/status.h"
#include "server/live/watch/feed.h"

namespace cardroom::doctor {
namespace {

constexpr const char* kPolicyGroup = "cardroom.io";
constexpr const char* kClaimGroup = "resource.k8s.io";

struct Right {
  std::vector<std::string> verbs;
  std::string group;
  std::string resource;
  std::string subresource;
  std::string ns;    // Empty: all.
  std::string name;  // Empty: all.
};

// As in "patch preemptionpolicies.cardroom.io/status".
std::string Describe(const Right& right) {
  const auto part = [](const char* lead, const std::string& text) { return text.empty() ? "" : lead + text; };
  return absl::StrCat(absl::StrJoin(right.verbs, ", "), " ", right.resource, part(".", right.group),
                      part("/", right.subresource), part(" ", right.name), part(" in ", right.ns));
}

// A server that may not look for policies, or for the quotas of its teams, evicts nobody. So those rights
// count even without the CRDs.
absl::StatusOr<std::vector<Right>> ReadRights(kubeapi::Client& api, const kube::Converter& converter) {
  std::vector<Right> rights = {{{"get"}, "", "nodes"}, {{"get"}, "", "pods"}};
  for (const kubeapi::Source& source : server::SourcesOf(converter)) {
    const bool needed =
        source.group == kPolicyGroup || (converter.options().teams && source.plural == kQuotaPlural);
    if (source.optional && !source.group.empty() && !needed) {
      CARDROOM_ASSIGN(served, IsServed(api, source));
      if (!served) continue;
    }
    rights.push_back({{"list", "watch"}, source.group, source.plural});
  }
  if (converter.options().claims) {
    for (const char* resource : {"resourceclaims", "deviceclasses"})
      rights.push_back({{"get"}, kClaimGroup, resource});
  }
  return rights;
}

std::vector<Right> WriteRights(const server::Config& config, bool claims) {
  std::vector<Right> rights = {{{"patch"}, "", "nodes"},
                               {{"patch"}, "", "pods"},
                               {{"patch"}, "", "pods", "status"},
                               {{"create"}, "", "pods", "binding"},
                               config.settings.hard_budgets ? Right{{"create"}, "", "pods", "eviction"}
                                                            : Right{{"delete"}, "", "pods"},
                               {{"create"}, "", "events"},
                               {{"patch"}, kPolicyGroup, "preemptionpolicies", "status"}};
  if (claims) {
    rights.push_back({{"patch", "update", "create", "delete"}, kClaimGroup, "resourceclaims"});
    for (const char* part : {"status", "binding"})
      rights.push_back({{"patch", "update"}, kClaimGroup, "resourceclaims", part});
  }
  return rights;
}

std::vector<Right> LeaseRights(const std::string& ns, const std::string& name) {
  return {{{"create"}, "coordination.k8s.io", "leases", "", ns},
          {{"get", "update"}, "coordination.k8s.io", "leases", "", ns, name}};
}

// The chart grants it only where the ConfigMap exists.
std::vector<Right> DeviceConfigRights(const std::string& name, const hami::DeviceConfig& devices) {
  if (!devices.forbidden && devices.excerpt.empty() && devices.warnings.empty()) return {};
  const size_t slash = name.find('/');
  return {{{"get"}, "", "configmaps", "", name.substr(0, slash), name.substr(slash + 1)}};
}

absl::StatusOr<bool> IsAllowed(kubeapi::Client& api, const std::optional<NamespacedName>& account,
                               const Right& right, const std::string& verb) {
  nlohmann::json review;
  nlohmann::json& spec = review["spec"];
  spec["resourceAttributes"] = {{"verb", verb},
                                {"group", right.group},
                                {"resource", right.resource},
                                {"subresource", right.subresource},
                                {"namespace", right.ns},
                                {"name", right.name}};
  if (account) {
    spec["user"] = absl::StrCat("system:serviceaccount:", account->ns, ":", account->name);
    spec["groups"] = {"system:authenticated", "system:serviceaccounts",
                      "system:serviceaccounts:" + account->ns};
  }
  const kubeapi::Resource reviews{"authorization.k8s.io", "v1",
                                  account ? "subjectaccessreviews" : "selfsubjectaccessreviews"};
  const std::string text = review.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  CARDROOM_ASSIGN(body, api.Post(reviews.CollectionPath(), text));
  CARDROOM_ASSIGN(answer, documents::Document::Parse(body));
  bool allowed = false;
  return !answer.root()["status"]["allowed"].get(allowed) && allowed;
}

absl::StatusOr<std::vector<std::string>> Missing(kubeapi::Client& api, const Options& options,
                                                 const std::vector<Right>& rights) {
  std::vector<std::string> missing;
  for (Right right : rights) {
    for (const std::string& verb : std::exchange(right.verbs, {})) {
      CARDROOM_ASSIGN(allowed, IsAllowed(api, options.service_account, right, verb));
      if (!allowed) right.verbs.push_back(verb);
    }
    if (!right.verbs.empty()) missing.push_back(Describe(right));
  }
  return missing;
}

}  // namespace

Findings CheckRights(kubeapi::Client& api, const Options& options, const std::string& lease_namespace,
                     const server::Config& config, const kube::Converter& converter,
                     const hami::DeviceConfig& devices) {
  const bool claims = converter.options().claims;
  CARDROOM_ASSIGN(read_rights, ReadRights(api, converter));
  CARDROOM_ASSIGN(reads, Missing(api, options, read_rights));
  CARDROOM_ASSIGN(writes, Missing(api, options, WriteRights(config, claims)));
  CARDROOM_ASSIGN(leases, Missing(api, options, LeaseRights(lease_namespace, options.lease)));
  CARDROOM_ASSIGN(device_config,
                  Missing(api, options, DeviceConfigRights(config.dialects.hami.device_config, devices)));

  const std::optional<NamespacedName>& account = options.service_account;
  const std::string who = account ? account->ns + "/" + account->name : "The kubeconfig's user";
  std::vector<std::string> more;
  if (claims) more.emplace_back("examples/dra/rbac.yaml");
  if (converter.options().teams) more.emplace_back("examples/teams/rbac.yaml");
  const std::string grant =
      absl::StrCat("The chart grants these, and so does examples/kube-scheduler/rbac.yaml",
                   more.empty() ? "" : " with ", absl::StrJoin(more, " and "), ".");
  const std::string other = account ? "" : " If the server runs as another account, give --service-account.";
  std::vector<Finding> findings;
  AddIfAny(findings, {.severity = Severity::kProblem,
                      .summary = who + " may not read all that the server decides by",
                      .items = reads,
                      .advice = grant + other});
  AddIfAny(findings, {.severity = Severity::kProblem,
                      .summary = who + " may not carry plans out",
                      .items = writes,
                      .advice = grant + " A server with --dry-run needs none of them." + other});
  AddIfAny(
      findings,
      {.severity = devices.vendors == hami::DefaultVendors() ? Severity::kWarning : Severity::kProblem,
       .summary = who + " may not read HAMi's device config",
       .items = device_config,
       .advice = "Without it, HAMi's other vendors have the default names and templates. " + grant + other});
  AddIfAny(findings,
           {.severity = Severity::kWarning,
            .summary = who + " may not hold the Lease",
            .items = leases,
            .advice = "Grant these for --leader-elect. If the Lease has another name, give --lease."});
  return findings;
}

}  // namespace cardroom::doctor
