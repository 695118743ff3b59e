#include "server/engine/turns.h"

#include "absl/strings/str_cat.h"

namespace cardroom::server {
namespace {

bool IsRemovingInstance(const State& state, const NodeState& node, const Resident& resident) {
  const Claim* claim = state.ledger().FindClaim(resident.pod->uid);
  const bool leaves = resident.pod->deadline || (claim != nullptr && claim->evicted);
  return leaves && (resident.cards & node.with_instances) != 0 &&
         state.now < resident.deadline + kOverdueAfter;
}

}  // namespace

std::string WhoIsAhead(const State& state, const NodeState& node,
                       absl::FunctionRef<bool(const HeldRoom&)> is_ahead) {
  if (!node.one_at_a_time()) return "";
  for (const Resident& resident : node.residents) {
    if (resident.pod->hand_off.awaited)
      return absl::StrCat("pod ", resident.pod->Key(), ", which its kubelet may yet admit");
  }
  for (size_t i = 0; node.with_instances != 0 && i < node.residents.size(); ++i) {
    if (IsRemovingInstance(state, node, node.residents[i]))
      return absl::StrCat("pod ", node.residents[i].pod->Key(),
                          ", whose MIG instance the device plugin cannot remove yet");
  }
  for (const HeldRoom& held : node.holds) {
    if (held.state == HoldState::kBinding && held.pod->pending->WantsCards() && is_ahead(held))
      return absl::StrCat("pod ", held.pod->Key(), ", which is being bound");
  }
  for (const auto& [key, pod] : state.unread_records) {
    if (pod->node == node.node->name)
      return absl::StrCat("pod ", key, ", whose unused record the device plugin could still find");
  }
  return "";
}

void NoteTurn(const Placement& placement, const NodeState& node, State& state) {
  if (node.with_instances == 0) return;
  std::erase_if(state.last_turns, [&](const auto& turn) { return !state.ledger().FindByPod(turn.second); });
  state.last_turns[placement.node] = placement.pod->uid;
}

bool EvictionMustWait(const State& state, const Pod& victim, absl::Duration kubelet_lag) {
  if (std::ranges::none_of(victim.gpu.cards, [](const CardUse& use) { return bool{use.instance}; }))
    return false;
  const ViewPtr view = state.view();
  const std::optional<NodeId> id = view->FindNode(victim.node);
  if (!id) return false;
  const auto turn = state.last_turns.find(victim.node);
  const auto has_turn = [&](const HeldRoom& held) {
    return held.state == HoldState::kBinding && turn != state.last_turns.end() &&
           turn->second == held.pod->uid;
  };
  const auto awaited = [&](const Resident& resident) {
    return MustNotBeWritten(*resident.pod) &&
           state.now < resident.pod->started.value_or(state.now) + kubelet_lag;
  };
  return std::ranges::any_of(view->nodes[*id]->holds, has_turn) ||
         std::ranges::any_of(view->nodes[*id]->residents, awaited);
}

}  // namespace cardroom::server
