// Applies what a watch shows to the state, with what only the order of events can tell.
#pragma once

#include "server/engine/engine.h"

namespace cardroom::server {

// What is known of the end of an object that has gone.
enum class Ending : uint8_t {
  kSeen,    // The watch has shown every change up to its deletion.
  kUnseen,  // It may not have, so a pod that was last seen pending may have been bound since.
};

// As kube::Apply. A pod that takes the name of another removes that as RemoveWatched does.
absl::Status ApplyWatched(kube::Value value, const Engine& engine, WritableState& state);

// As kube::Remove, but a GPU pod that its kubelet has not finished leaves a remnant.
void RemoveWatched(const kube::Value& value, Ending ending, const Engine& engine, WritableState& state);

// Ends the holds of pods that were fetched, and then deleted while the watch was down. Such a pod is never
// seen to go, so its hold would stay pinned if binding had begun.
void ReleaseUnseen(const Engine& engine, WritableState& state);

// How long a server must have watched before it binds. Nothing shows a pod that was deleted with force just
// before its first list. Zero where no server has been before it: none has stored an allocation, nor
// `wrote_claims`.
absl::Duration TimeToWatchFirst(const View& view, bool wrote_claims);

}  // namespace cardroom::server
