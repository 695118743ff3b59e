// The questions of proto/cardroom/v1/moves.proto. The engine's converter must be one WithReplacements.
#pragma once

#include "cardroom/v1/moves.pb.h"
#include "server/engine/engine.h"

namespace cardroom::server {

absl::Status Handle(Engine& engine, const v1::DrainRequest& in, v1::DrainResponse* out);
absl::Status Handle(Engine& engine, const v1::DefragRequest& in, v1::DefragResponse* out);

}  // namespace cardroom::server
