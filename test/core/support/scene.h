#pragma once

#include <gtest/gtest.h>

#include <stdexcept>

#include "core/plan/planner.h"
#include "test/core/support/world.h"

namespace cardroom::testing {

// A cluster, a clock, and short ways to ask.
class Scene : public ::testing::Test {
 protected:
  template <typename... Objects>
  void Add(const Objects&... objects) {
    (cluster_.Apply(objects), ...);
  }

  Request RequestFor(const Pod& pod) { return cluster_.RequestFor(std::make_shared<const Pod>(pod), now_); }
  Decision Ask(const Pod& pod) { return Decide(RequestFor(pod)); }
  std::string Plan(const Pod& pod) { return Summary(Ask(pod)); }

  // Fails the test if there is no plan.
  ReservationPtr Reserve(const Pod& pod) {
    const Request request = RequestFor(pod);
    const Decision decision = Decide(request);
    const absl::StatusOr<ReservationPtr> reservation = cluster_.Commit(request, decision, now_);
    if (!reservation.ok())
      throw std::runtime_error(reservation.status().ToString() + ": " + decision.reason());
    return *reservation;
  }

  // "waiting", "ready" or "none".
  std::string HoldOf(const std::string& uid) {
    cluster_.Publish(now_);
    const ReservationPtr reservation = cluster_.ledger().FindByPod(uid);
    return reservation == nullptr ? "none" : reservation->ready() ? "ready" : "waiting";
  }

  Cluster cluster_;
  absl::Time now_ = kNow;
};

}  // namespace cardroom::testing
