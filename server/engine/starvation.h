// Runs core's Keeper on the server's cluster, and tells of the keeps that begin and run out.
#pragma once

#include <atomic>
#include <stop_token>

#include "core/plan/keeper.h"
#include "server/engine/engine.h"

namespace cardroom::server {

class Starvation {
 public:
  explicit Starvation(Engine& engine) : engine_(engine) {}

  // For a watched cluster, from one thread. It searches with no lock.
  void Review(const std::stop_token& stop = {}) CARDROOM_UNLOCKED;

  // For a cluster that is fed, from any thread: reviews if objects have come or gone, or a second has passed.
  void ReviewIfDue() CARDROOM_UNLOCKED;
  void NoteChange() { due_micros_ = 0; }

 private:
  Engine& engine_;
  Keeper keeper_;
  std::atomic<int64_t> due_micros_ = 0;
};

}  // namespace cardroom::server
