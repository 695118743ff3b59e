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
