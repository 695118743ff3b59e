#include "server/manifests/cluster_objects.h"

#include <algorithm>

#include "adapters/documents/printable.h"
#include "adapters/kube/apply.h"
#include "adapters/kube/selectors.h"
#include "adapters/kube/text.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "server/manifests/claims.h"
#include "server/manifests/device_objects.h"
#include "server/manifests/priorities.h"

namespace cardroom::server {
namespace {

using manifests::At;

// As `kubectl apply` does: labels are merged, and what the file does not mention stays.
Node Relabelled(const Node& old, const Node& given, const Json& body) {
  Node node = old;
  std::vector<Labels::Pair> labels = given.labels.Pairs();
  if (At(body, {"metadata", "labels", kube::kHostNameLabel}).is_null())
    std::erase_if(labels, [](const Labels::Pair& label) { return label.first == kube::kHostNameLabel; });
  std::ranges::copy(old.labels.Pairs(), std::back_inserter(labels));
  node.labels = Labels(std::move(labels));
  if (!At(body, {"spec", "taints"}).is_null()) {
    std::erase_if(node.taints, [](const Taint& taint) { return !taint.IsFault(); });
    std::ranges::copy(given.taints, std::back_inserter(node.taints));
  }
  if (!At(body, {"spec", "unschedulable"}).is_null()) {
    node.cordoned = given.cordoned;
    std::erase_if(node.taints, [](const Taint& taint) { return taint.key == kCordonTaint; });
  }
  return node;
}

absl::Status CompleteNode(const Made& made, Node& node, Trial& trial) {
  const Json& status = At(made.body, {"status"});
  if (!At(status, {"allocatable"}).empty() || !At(status, {"capacity"}).empty()) return absl::OkStatus();
  const auto& nodes = trial.cluster.store().nodes;
  const auto old = nodes.find(node.name);
  if (old == nodes.end())
    return made.Error("status.allocatable: is missing; a new node needs its cpu, memory and GPUs there");
  node = Relabelled(*old->second, node, made.body);
  const auto evicts = [&](const Taint& taint) {
    return taint.effect == TaintEffect::kNoExecute && std::ranges::count(old->second->taints, taint) == 0;
  };
  if (std::ranges::any_of(node.taints, evicts)) {
    trial.remarks.warnings.push_back(
        made.Located("spec.taints: the plan leaves in place the pods that a NoExecute taint would evict; try "
                     "plan --drain"));
  }
  trial.remarks.notes.push_back(
      "Node " + node.name +
      " keeps its resources and cards, and takes the file's labels, taints and cordon.");
  return absl::OkStatus();
}

// A number of pods, or a percentage of `all` that is rounded up.
int64_t PodsOf(const kube::Field& amount, int64_t all) {
  const std::string_view text = amount.Text();
  const bool percent = text.ends_with('%');
  const std::optional<int32_t> number = kube::ParseCount(text.substr(0, text.size() - size_t{percent}));
  if (!number || (percent && number > 100)) amount.WarnExpected("a number of pods, or a percentage");
  return percent ? DivideUp(all * number.value_or(0), 100) : number.value_or(0);
}

struct BudgetCensus {
  int64_t healthy = 0;
  int64_t owned = 0;        // They stand for the replicas of their controllers.
  bool unscalable = false;  // Some pod's controller has no number of replicas.
};

BudgetCensus CountPodsOf(const Budget& budget, const Store& store) {
  BudgetCensus census;
  for (const PodPtr& pod : store.PodsIn(budget.ns)) {
    if (pod->phase != PodPhase::kActive || pod->deadline || !budget.selector.Matches(pod->labels)) continue;
    const std::string& owner = pod->controller.kind;
    census.healthy += int{!pod->node.empty() && pod->readiness == Readiness::kReady};
    census.owned += int{!owner.empty()};
    census.unscalable = census.unscalable || owner == "Job" || owner == "DaemonSet";
  }
  return census;
}

// What the disruption controller would write. Unless minAvailable is a number, that needs the replicas of the
// pods' controllers, and allows nothing without them.
absl::StatusOr<Json> BudgetStatus(const Made& made, const BudgetCensus& census) {
  manifests::Reading reading(made.body);
  const kube::Field least = reading.root()["spec"]["minAvailable"];
  const kube::Field most = reading.root()["spec"]["maxUnavailable"];
  int64_t desired = census.healthy;
  const auto problem = least.reader().FirstWarningOf([&] {
    if (least.present()) desired = PodsOf(least, census.owned);
    if (most.present()) desired = std::max<int64_t>(census.owned - PodsOf(most, census.owned), 0);
    if (least.present() && most.present()) most.Warn("cannot be set together with minAvailable");
  });
  if (problem) return made.Error(*problem);
  const bool needs_replicas = most.present() || least.Text().ends_with('%');
  const bool stuck = needs_replicas && (census.owned == 0 || census.unscalable);
  return Json{{"currentHealthy", census.healthy},
              {"desiredHealthy", desired},
              {"disruptionsAllowed", stuck ? 0 : std::max<int64_t>(census.healthy - desired, 0)}};
}

absl::Status CompleteBudget(Made& made, Budget& budget, Trial& trial) {
  CARDROOM_ASSIGN(status, BudgetStatus(made, CountPodsOf(budget, trial.cluster.store())));
  made.body["status"] = std::move(status);
  CARDROOM_ASSIGN(counted, trial.Convert(made));
  budget = std::get<Budget>(std::move(counted));
  trial.remarks.notes.push_back(absl::StrCat("PodDisruptionBudget ", budget.ns, "/", budget.name,
                                             " would allow ", Counted(budget.allowed, "eviction"), " of its ",
                                             Counted(budget.healthy, "healthy pod"), "."));
  return absl::OkStatus();
}

absl::Status CheckGroup(const Made& made, const GangSpec& spec, Trial& trial) {
  const Store& store = trial.cluster.store();
  if (!spec.priority_class.empty())
    CARDROOM_RETURN_IF_ERROR(FindPriorityClass(spec.priority_class, made, store).status());
  const bool volcano = manifests::TextAt(made.body, {"apiVersion"}).starts_with("scheduling.volcano.sh/");
  if (volcano && !spec.queue.empty() && !store.queues.empty() && !store.queues.contains(spec.queue)) {
    trial.remarks.warnings.push_back(made.Located("spec.queue: Volcano starts nothing until the queue " +
                                                  documents::Quoted(spec.queue) +
                                                  " exists; the plan assumes an open one"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ApplyObject(Made made, Trial& trial) {
  Json& metadata = made.body["metadata"];
  for (const char* key : {"resourceVersion", "uid", "generation", "deletionTimestamp"}) metadata.erase(key);
  metadata["creationTimestamp"] = kube::FormatTime(trial.context.now);
  const std::string kind = manifests::TextAt(made.body, {"kind"});
  if (kind.starts_with("PersistentVolume") || kind == "ResourceClaim") made.body.erase("status");
  if (kind == "PersistentVolumeClaim") return AddClaim(made, /*replaces=*/false, trial);

  CARDROOM_ASSIGN(value, trial.Convert(made));
  if (auto* node = std::get_if<Node>(&value)) CARDROOM_RETURN_IF_ERROR(CompleteNode(made, *node, trial));
  if (auto* budget = std::get_if<Budget>(&value))
    CARDROOM_RETURN_IF_ERROR(CompleteBudget(made, *budget, trial));
  if (const auto* spec = std::get_if<GangSpec>(&value))
    CARDROOM_RETURN_IF_ERROR(CheckGroup(made, *spec, trial));
  if (auto* object = std::get_if<DeviceObject>(&value))
    return AddDeviceObject(made, std::move(*object), trial);
  // One that exists keeps its claim.
  const auto* volume = std::get_if<Volume>(std::get_if<RuleObject>(&value));
  if (volume != nullptr && trial.cluster.store().rules.Find<Volume>(volume->name)) return absl::OkStatus();
  return kube::Apply(std::move(value), trial.cluster);
}

}  // namespace cardroom::server
