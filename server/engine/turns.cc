#include "server/engine/turns.h"

#include "absl/strings/str_cat.h"

namespace cardroom::server {

std::string WhoIsAhead(const State& state, const NodeState& node,
                       absl::FunctionRef<bool(const HeldRoom&)> is_ahead) {
  if (!node.one_at_a_time()) return "";
  for (const Resident& resident : node.residents) {
    if (resident.pod->hand_off.awaited)
      return absl::StrCat("pod ", resident.pod->Key(), ", which its kubelet may yet admit");
  }
  // The plugin first destroys the instances of terminating pods, and refuses the new pod while one is in use.
  for (size_t i = 0; node.awaits_exit && i < node.residents.size(); ++i) {
    const Resident& resident = node.residents[i];
    if ((resident.cards & node.with_instances) != 0 && resident.pod->deadline &&
        state.now < *resident.pod->deadline + kOverdueAfter)
      return absl::StrCat("pod ", resident.pod->Key(),
                          ", whose MIG instance the device plugin cannot remove yet");
  }
  for (const HeldRoom& held : node.holds) {
    if (held.state == HoldState::kBinding && is_ahead(held))
      return absl::StrCat("pod ", held.pod->Key(), ", which is being bound");
  }
  for (const auto& [key, pod] : state.unread_records) {
    if (pod->node == node.node->name)
      return absl::StrCat("pod ", key, ", whose unused record the device plugin could still find");
  }
  return "";
}

}  // namespace cardroom::server
