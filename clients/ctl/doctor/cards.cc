// What a server would make of the cluster: its cards, and its pending pods.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "clients/cpp/client.h"
#include "clients/ctl/doctor/checks.h"
#include "core/base/status.h"

namespace cardroom::doctor {
namespace {

struct Troubles {
  std::vector<std::string> over_committed;
  std::vector<std::string> unusable;
  std::vector<std::string> partly_usable;
  std::set<std::string> doubted;
};

std::string Load(const v1::Card& card) {
  const v1::CardAmount& used = card.used();
  const v1::CardAmount& has = card.capacity();
  return absl::StrCat(used.memory_bytes() >> 20, " of ", has.memory_bytes() >> 20, " MiB, ",
                      used.cores_percent(), " of ", has.cores_percent(), " cores, ", used.slot_count(),
                      " of ", has.slot_count(), " slots");
}

void NoteCount(const v1::NodeCards& node, const google::protobuf::RepeatedPtrField<v1::Tenant>& tenants,
               int64_t count, const std::string& name, Troubles& troubles) {
  int64_t taken = 0;
  for (const v1::Tenant& tenant : tenants) {
    if (tenant.state() != v1::TENANT_STATE_HELD) taken += tenant.whole_gpu_count();
  }
  if (taken > count)
    troubles.over_committed.push_back(absl::StrCat(node.node(), ": ", taken, " of ", count, " ", name));
}

void Note(const v1::NodeCards& node, Troubles& troubles) {
  const bool usable = node.problem().empty() || node.partly_usable();
  if (!node.problem().empty())
    (usable ? troubles.partly_usable : troubles.unusable).push_back(node.node() + ": " + node.problem());
  for (const v1::Card& card : node.cards()) {
    const std::string name = node.node() + " " + card.id() + ": ";
    // The node's problem already says why a card is not ready.
    if (usable && !card.problem().empty() && card.problem() != "not ready")
      troubles.unusable.push_back(name + card.problem());
    bool guessed = false;
    for (const v1::Tenant& tenant : card.tenants()) {
      if (!tenant.doubted()) continue;
      troubles.doubted.insert(tenant.pod().name() + " on " + node.node());
      guessed = true;
    }
    if (!card.over_committed()) continue;
    troubles.over_committed.push_back(name + Load(card) +
                                      (guessed ? ", counting pods whose cards are unknown" : ""));
  }
  if (!usable) return;
  NoteCount(node, node.whole_gpu_tenants(), node.whole_gpu_count(), "GPUs", troubles);
  for (const v1::CountedDevices& devices : node.counted()) {
    if (!devices.as_whole_gpus())
      NoteCount(node, devices.tenants(), devices.device_count(), devices.resource(), troubles);
  }
}

}  // namespace

Findings CheckCards(const client::Client& server, std::vector<std::string> load_warnings) {
  Troubles troubles;
  int64_t node_count = 0;
  CARDROOM_RETURN_IF_ERROR(server.ListCards({}, [&](const v1::ListCardsResponse& part) {
    node_count += part.nodes_size();
    for (const v1::NodeCards& node : part.nodes()) Note(node, troubles);
    return true;
  }));
  std::vector<Finding> findings;
  if (node_count == 0) {
    findings.push_back(
        {.severity = Severity::kWarning,
         .summary = "No node has a GPU",
         .advice = "Check that a device plugin or a DRA driver runs. If it has names of its own, give them "
                   "in --config."});
  }
  AddIfAny(findings, {.severity = Severity::kProblem,
                      .summary = "Cards are over-committed",
                      .items = troubles.over_committed,
                      .advice = "Their pods can run out of memory. Move some away: `cardroomctl cards --only "
                                "over-committed` lists them. Cardroom evicts nobody to mend this."});
  AddIfAny(
      findings,
      {.severity = Severity::kWarning,
       .summary = "GPU pods do not say which cards they have",
       .items = {troubles.doubted.begin(), troubles.doubted.end()},
       .advice =
           "Each is charged to every card of its vendor on its node. Create them again once Cardroom runs."});
  AddIfAny(findings, {.severity = Severity::kWarning,
                      .summary = "Nodes or cards would not be handed out",
                      .items = troubles.unusable,
                      .advice = "Check their device plugin."});
  AddIfAny(
      findings,
      {.severity = Severity::kWarning,
       .summary = "Nodes would hand out only some of their devices",
       .items = troubles.partly_usable,
       .advice = "Check the device plugin of the vendor that is named. The nodes' other devices take pods."});
  AddIfAny(findings, {.severity = Severity::kWarning,
                      .summary = "Objects could not be read",
                      .items = std::move(load_warnings),
                      .advice = "Mend them. Until then Cardroom takes the most cautious meaning of each."});
  return findings;
}

Findings CheckBacklog(const client::Client& server) {
  std::vector<std::string> at_once;
  std::vector<std::string> on_approval;
  CARDROOM_RETURN_IF_ERROR(server.PlanBacklog([&](const v1::PlanBacklogResponse& entry) {
    const v1::Decision& decision = entry.decision();
    if (decision.victims().empty() || entry.pods().empty()) return true;
    const auto name = [](std::string* out, const v1::Victim& victim) { out->append(victim.pod().name()); };
    (decision.needs_approval() ? on_approval : at_once)
        .push_back(absl::StrCat(decision.gang().empty() ? entry.pods(0).name() : "gang " + decision.gang(),
                                " evicts ", absl::StrJoin(decision.victims(), ", ", name)));
    return true;
  }));
  std::vector<Finding> findings;
  AddIfAny(findings,
           {.severity = Severity::kWarning,
            .summary = "Pending pods would evict others as soon as Cardroom starts",
            .items = at_once,
            .advice = "`cardroomctl plan` says why. To decide each yourself, start with preemption.mode: "
                      "OnApproval."});
  AddIfAny(findings, {.summary = "Pending pods would evict others once you approve", .items = on_approval});
  return findings;
}

}  // namespace cardroom::doctor
