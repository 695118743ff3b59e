// `plan --drain`.
#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "clients/ctl/json.h"
#include "clients/ctl/plan_table.h"
#include "core/base/status.h"

namespace cardroom::ctl {
namespace {

// What keeps a drain from ending is shown whatever its namespace.
void KeepNamespace(const std::string& name, v1::DrainResponse& drain) {
  const auto erase_unless = [](auto* items, auto keep) {
    items->erase(std::remove_if(items->begin(), items->end(), std::not_fn(keep)), items->end());
  };
  erase_unless(drain.mutable_entries(), [&](const auto& entry) { return HasPodIn(entry, name); });
  erase_unless(drain.mutable_pods(), [&](const v1::DrainedPod& pod) {
    return IsIn(pod.pod(), name) || pod.fate() == v1::FATE_BLOCKED;
  });
}

std::vector<v1::ProtectedPod> PodsWith(v1::Fate fate, const v1::DrainResponse& drain) {
  std::vector<v1::ProtectedPod> pods;
  for (const v1::DrainedPod& pod : drain.pods()) {
    if (pod.fate() != fate) continue;
    v1::ProtectedPod& row = pods.emplace_back();
    *row.mutable_pod() = pod.pod();
    row.set_node(pod.from());
    // The table has said why a pod has no place.
    if (fate != v1::FATE_NO_PLACE) row.set_reason(pod.reason());
    if (pod.has_evicted_for())
      row.set_reason("it is evicted for " + pod.evicted_for().name() +
                     (row.reason().empty() ? "" : ", and " + row.reason()));
  }
  return pods;
}

void PrintDrainTotals(Terminal& terminal, const v1::DrainResponse& drain) {
  std::map<v1::Fate, int64_t> fates;
  std::set<std::string> broken;
  int64_t others = 0;
  int64_t racing = 0;  // The replacements of the pods that kubectl evicts.
  for (const v1::DrainedPod& pod : drain.pods()) {
    ++fates[pod.fate()];
    others += int{pod.has_evicted_for()};
    racing +=
        int{!pod.has_evicted_for() && (pod.fate() == v1::FATE_MOVES || pod.fate() == v1::FATE_NO_PLACE)};
    if (!pod.broken_group().empty() && pod.fate() != v1::FATE_BLOCKED) broken.insert(pod.broken_group());
  }
  std::vector<std::string> parts = {Counted(fates[v1::FATE_MOVES], "pod") + " would move"};
  for (const auto& [fate, words] :
       {std::pair(v1::FATE_NO_PLACE, " would be left without a place"),
        std::pair(v1::FATE_NOT_RECREATED, " would be gone for good"),
        std::pair(v1::FATE_BLOCKED, " could not be evicted"),
        std::pair(v1::FATE_STAYS, " would stay, as a DaemonSet's and mirror pods do")}) {
    if (fates[fate] > 0) parts.push_back(absl::StrCat(fates[fate], words));
  }
  terminal.Paragraph(absl::StrJoin(parts, ", ") + ".");
  if (others > 0)
    terminal.Paragraph(
        absl::StrCat("That includes ", Counted(others, "pod"), " on other nodes, evicted to make room."));
  if (!broken.empty()) {
    terminal.Paragraph({"These gangs and jobs would lose a pod that they cannot do without: " +
                            Listing({broken.begin(), broken.end()}, kListLimit) + ".",
                        Tone::kWarning});
  }
  if (fates[v1::FATE_MOVES] > 0 && racing > 1) {
    const bool tight = others + fates[v1::FATE_NO_PLACE] > 0;
    terminal.Paragraph(
        std::string("kubectl drain evicts pods in no fixed order, so they may take each other's places") +
        (tight ? ", and others than these may be evicted or stay pending." : "."));
  }
  std::vector<std::string> budgets;
  for (const v1::BlockingBudget& budget : drain.blocking_budgets()) budgets.push_back(budget.name());
  const Text verdict =
      fates[v1::FATE_BLOCKED] == 0
          ? Text("No disruption budget would block the drain.", Tone::kGood)
          : Text("The drain would not end, because of " + Listing(budgets, kListLimit) + ".", Tone::kBad);
  terminal.Paragraph(verdict + " Nothing was changed.");
}

void PrintDrain(const Context& context, const v1::DrainResponse& drain) {
  Terminal& terminal = context.terminal;
  if (drain.pods().empty()) return terminal.Line("The drain would evict no pod.");
  std::map<std::string, std::string> nodes;
  for (const v1::DrainedPod& pod : drain.pods()) nodes[pod.pod().name()] = pod.from();
  const std::vector<v1::PlanBacklogResponse> entries(drain.entries().begin(), drain.entries().end());
  if (!entries.empty())
    PrintPlanTable(context, entries, {.from = [&](const v1::PodRef& pod) { return nodes[pod.name()]; }});
  PrintDrainTotals(terminal, drain);
  for (const auto& [fate, title] :
       {std::pair(v1::FATE_BLOCKED, "Not evicted"), std::pair(v1::FATE_NO_PLACE, "Left without a place"),
        std::pair(v1::FATE_NOT_RECREATED, "Gone for good, which kubectl drain does only with --force")}) {
    const std::vector<v1::ProtectedPod> pods = PodsWith(fate, drain);
    PrintPods(terminal, title, pods, std::ssize(pods), context.list_limit());
  }
}

}  // namespace

absl::Status RunDrain(const Context& context) {
  v1::DrainRequest request;
  // `kubectl get -o name` prints a node so.
  for (const std::string& name : context.flags.plan.drained_nodes)
    request.add_nodes(name.starts_with("node/") ? name.substr(name.find('/') + 1) : name);
  request.set_pod_selector(context.flags.pod_selector);
  v1::DrainResponse drain;
  CARDROOM_RETURN_IF_ERROR(context.embedded->PlanDrain(request, &drain));
  KeepNamespace(context.flags.pod_namespace, drain);
  if (context.flags.json) {
    PrintDrainJson(context.out, drain);
  } else {
    PrintDrain(context, drain);
  }
  return absl::OkStatus();
}

}  // namespace cardroom::ctl
