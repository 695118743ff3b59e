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
  for (auto* entries : {drain.mutable_entries(), drain.mutable_affected()})
    erase_unless(entries, [&](const auto& entry) { return HasPodIn(entry, name); });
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

// `text` is followed by the names of the pods that `is_meant`, if there are any.
void WarnOfPods(Terminal& terminal, const v1::DrainResponse& drain, const std::string& text, auto is_meant) {
  std::vector<std::string> names;
  for (const v1::DrainedPod& pod : drain.pods()) {
    if (is_meant(pod)) names.push_back(pod.pod().name());
  }
  if (!names.empty()) terminal.Paragraph({text + Listing(names, kListLimit) + ".", Tone::kWarning});
}

void PrintDrainTotals(Terminal& terminal, const v1::DrainRequest& request, const v1::DrainResponse& drain) {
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
  WarnOfPods(terminal, drain, "These tolerate the cordon, and would come back to a drained node: ",
             [&](const v1::DrainedPod& pod) { return std::ranges::count(request.nodes(), pod.node()) > 0; });
  WarnOfPods(terminal, drain,
             "The controllers of these are not known to replace a pod, so they may be gone for good: ",
             [](const v1::DrainedPod& pod) { return pod.replacement_assumed(); });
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

// `hidden` pods are of other namespaces than the one that is shown.
void PrintDrain(const Context& context, const v1::DrainRequest& request, const v1::DrainResponse& drain,
                int64_t hidden) {
  Terminal& terminal = context.terminal;
  const std::vector<v1::PlanBacklogResponse> affected(drain.affected().begin(), drain.affected().end());
  if (hidden > 0) {
    terminal.Paragraph(absl::StrCat("This is only the namespace ", context.flags.pod_namespace,
                                    ", and leaves out ", Counted(hidden, "pod"), " of others."),
                       {"note: ", Tone::kFaint});
    terminal.Line();
  }
  if (drain.pods().empty()) {
    terminal.Line(hidden > 0 ? "The drain would evict no pod of this namespace."
                             : "The drain would evict no pod.");
    return PrintAffected(context, affected);
  }
  std::map<std::string, std::string> nodes;
  for (const v1::DrainedPod& pod : drain.pods()) nodes[pod.pod().name()] = pod.from();
  const std::vector<v1::PlanBacklogResponse> entries(drain.entries().begin(), drain.entries().end());
  if (!entries.empty())
    PrintPlanTable(context, entries, {.from = [&](const v1::PodRef& pod) { return nodes[pod.name()]; }});
  PrintAffected(context, affected);
  if (!affected.empty()) terminal.Paragraph(AffectedInShort(affected));
  PrintDrainTotals(terminal, request, drain);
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
  const int all_pods = drain.pods_size();
  KeepNamespace(context.flags.pod_namespace, drain);
  if (context.flags.json) {
    PrintDrainJson(context.out, drain);
  } else {
    PrintDrain(context, request, drain, all_pods - drain.pods_size());
  }
  return absl::OkStatus();
}

}  // namespace cardroom::ctl
