#include "server/live/executor/wake_taint.h"

#include "absl/strings/str_cat.h"
#include "server/journal/log.h"

namespace cardroom::server {
namespace {

// Each costs the scheduler as much as the deletion of a pod does: an attempt at every pod that sleeps.
constexpr absl::Duration kPeriod = absl::Seconds(3);

}  // namespace

void WakeTaint::Pass(const State& state) {
  if (busy_ || state.now - sent_at_ < kPeriod) return;
  if (!requested_ && state.now - searched_at_ < kPeriod) return;
  searched_at_ = state.now;
  const View& view = *state.view();
  const auto name_of = [&](NodeId id) { return view.nodes[id]->node->name; };
  for (const auto& [taint, nodes] : view.index->taints) {
    if (taint.key == kWakeKey) return Send(name_of(nodes.front()), false);
  }
  if (requested_ && !view.index->order.empty()) Send(name_of(view.index->order.front()), true);
}

// The removal wakes pods too.
void WakeTaint::Send(std::string node, bool add_first) {
  requested_ = false;
  busy_ = true;
  queue_.Add([this, node = std::move(node), add_first] {
    absl::Status status = add_first ? calls_.SetWakeTaint(node, true) : absl::OkStatus();
    status.Update(calls_.SetWakeTaint(node, false));
    if (!status.ok() && !absl::IsNotFound(status) && !absl::IsCancelled(status)) {
      Log(Severity::kWarning,
          absl::StrCat("cannot update the taints of node ", node, ": ", status.message()));
    }
    const StateLock state(guarded_);
    busy_ = false;
    sent_at_ = state->now;
  });
}

}  // namespace cardroom::server
