// Counts what the server does.
#pragma once

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <string>
#include <vector>

#include "server/journal/observer.h"
#include "server/metrics/namespace_counts.h"

namespace cardroom::server {

// Thread-safe. The number of series is bounded.
class Meter final : public Observer {
 public:
  Meter();

  void OnEvent(const Event& event) override;
  void OnCall(std::string_view method, absl::StatusCode code, absl::Duration time) override;
  void OnLockHeld(absl::Duration time) override;

  std::vector<prometheus::MetricFamily> Collect(const View& view);

 private:
  using Counters = prometheus::Family<prometheus::Counter>;
  using Histograms = prometheus::Family<prometheus::Histogram>;
  using Buckets = prometheus::Histogram::BucketBoundaries;

  Counters& NewCounters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry_);
  }
  Histograms& NewHistograms(const char* name, const char* help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry_);
  }
  prometheus::Counter& Decisions(Outcome outcome) {
    return decisions_.Add({{"outcome", std::string(Name(outcome))}});
  }
  prometheus::Counter& Events(Event::Kind kind) { return events_.Add({{"kind", Name(kind)}}); }
  prometheus::Counter& Evictions(bool by_scheduler) {
    return evictions_.Add({{"by", by_scheduler ? "scheduler" : "cardroom"}});
  }

  NamespaceCounts namespaces_;
  prometheus::Registry registry_;
  const Buckets seconds_ = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
                            0.05,   0.1,     0.25,   0.5,   1,      2.5,   5,    15};
  Histograms& durations_ = NewHistograms("cardroom_rpc_duration_seconds", "The time that a call took.");
  prometheus::Histogram& lock_holds_ =
      NewHistograms("cardroom_lock_hold_seconds",
                    "The time for which a thread kept others from the server's state.")
          .Add({}, seconds_);
  Counters& calls_ = NewCounters("cardroom_rpcs_total", "Calls, by their gRPC status.");
  Counters& decisions_ =
      NewCounters("cardroom_decisions_total", "Reservations, and refusals with a new reason.");
  Counters& events_ = NewCounters("cardroom_events_total", "What cardroomctl watch shows.");
  Counters& evictions_ = NewCounters("cardroom_evictions_total", "Pods evicted, by who made the request.");
  prometheus::Counter& evicted_cards_ =
      NewCounters("cardroom_evicted_cards_total", "The GPU share of the pods evicted, in cards.").Add({});
  prometheus::Counter& evicted_gpu_hours_ =
      NewCounters("cardroom_evicted_gpu_hours_total", "The work at risk of the pods evicted, in GPU-hours.")
          .Add({});
  prometheus::Counter& unproven_ =
      NewCounters("cardroom_unproven_plans_total", "Preemptions not proven to be the cheapest.").Add({});
  prometheus::Histogram& victims_ = NewHistograms("cardroom_plan_victims", "The victims of a preemption.")
                                        .Add({}, Buckets{1, 2, 4, 8, 16, 32, 64, 128, 256});
};

}  // namespace cardroom::server
