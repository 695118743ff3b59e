#include "server/rpc/move_calls.h"

#include "adapters/documents/printable.h"
#include "core/base/status.h"
#include "core/what_if/defrag.h"
#include "core/what_if/drain.h"
#include "core/what_if/replacement.h"
#include "server/rpc/inputs.h"
#include "server/rpc/plan_messages.h"

namespace cardroom::server {
namespace {

void WriteDrained(const DrainedPod& pod, v1::DrainedPod* out) {
  static_assert(static_cast<int>(Fate::kStays) + 1 == v1::FATE_STAYS);
  Write(*pod.pod, out->mutable_pod());
  out->set_from(pod.pod->node);
  out->set_fate(static_cast<v1::Fate>(static_cast<int>(pod.fate) + 1));
  out->set_node(pod.node);
  if (pod.evicted_for) Write(*pod.evicted_for, out->mutable_evicted_for());
  out->set_reason(Utf8(pod.reason));
  out->set_broken_group(pod.broken_group);
  out->set_replacement_assumed((pod.fate == Fate::kMoves || pod.fate == Fate::kNoPlace) &&
                               !ReplacesItsPods(pod.pod->controller));
}

absl::StatusOr<PodPtr> ReadGoal(Engine& engine, const v1::DefragRequest& in, Cluster& copy) {
  if (Strings unused; in.has_pod()) return ResolvePod(in.pod(), engine, &unused);
  if (in.card_count() < 1) return Invalid("card_count", "must be at least 1");
  CARDROOM_ASSIGN(nodes, ReadSelector("node_selector", in.node_selector()));
  return PodForWholeCards(copy, in.card_count(), nodes, in.model());
}

}  // namespace

absl::Status Handle(Engine& engine, const v1::DrainRequest& in, v1::DrainResponse* out) {
  CARDROOM_ASSIGN(pods, ReadSelector("pod_selector", in.pod_selector()));
  Cluster copy = engine.guarded().CopyCluster();
  for (const std::string& name : in.nodes()) {
    if (!copy.store().nodes.contains(name))
      return absl::NotFoundError("there is no node " + documents::Quoted(name));
  }
  const Drain drain = PlanDrain(copy, engine.guarded().Now(),
                                {{in.nodes().begin(), in.nodes().end()}, pods, engine.BacklogRestriction()});
  WriteEntries(drain.entries, out->mutable_entries());
  WriteEntries(drain.affected, out->mutable_affected());
  for (const DrainedPod& pod : drain.pods) WriteDrained(pod, out->add_pods());
  for (const BlockingBudget& budget : drain.budgets) {
    v1::BlockingBudget* written = out->add_blocking_budgets();
    written->set_name(budget.name);
    written->set_allowed_count(budget.allowed);
    for (const PodPtr& pod : budget.pods) Write(*pod, written->add_pods());
  }
  return absl::OkStatus();
}

absl::Status Handle(Engine& engine, const v1::DefragRequest& in, v1::DefragResponse* out) {
  Cluster copy = engine.guarded().CopyCluster();
  CARDROOM_ASSIGN(goal, ReadGoal(engine, in, copy));
  const Defrag defrag = PlanDefrag(copy, engine.guarded().Now(), goal);
  Write(defrag.decision, defrag.gang, out->mutable_decision());
  if (!in.has_pod()) {
    for (v1::Placement& room : *out->mutable_decision()->mutable_placements()) room.clear_pod();
  }
  for (const Move& move : defrag.moves) {
    v1::Move* written = out->add_moves();
    written->set_step(move.step);
    written->set_needs_uncordon(move.needs_uncordon);
    Write(move.victim, written->mutable_victim());
    Write(move.placement, written->mutable_placement());
  }
  out->mutable_cordoned_nodes()->Add(defrag.cordoned.begin(), defrag.cordoned.end());
  WriteNoted(defrag.fixed, out->mutable_fixed_pods());
  return absl::OkStatus();
}

}  // namespace cardroom::server
