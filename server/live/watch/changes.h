// Applies what a watch shows to the state, with what only the order of events can tell.
#pragma once

#include "adapters/kube/converter.h"
#include "server/config/config.h"
#include "server/state/state.h"

namespace cardroom::server {

// As kube::Apply.
absl::Status ApplyWatched(kube::Value value, const kube::Converter& converter, WritableState& state);

// As kube::Remove, but a GPU pod that its kubelet has not finished leaves a remnant.
void RemoveWatched(const kube::Value& value, const Config& config, WritableState& state);

// How long a server must have watched before it binds. Nothing shows a pod that was deleted with force just
// before its first list. Zero where no server has been before it.
absl::Duration TimeToWatchFirst(const View& view);

}  // namespace cardroom::server
