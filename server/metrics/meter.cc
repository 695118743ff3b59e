#include "server/metrics/meter.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

namespace cardroom::server {
namespace {

using Counters = prometheus::Family<prometheus::Counter>;
using Histograms = prometheus::Family<prometheus::Histogram>;
using Buckets = prometheus::Histogram::BucketBoundaries;

}  // namespace

struct Meter::Families {
  Counters& NewCounters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }
  Histograms& NewHistograms(const char* name, const char* help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
  }
  prometheus::Counter& Decisions(Outcome outcome) {
    return decisions.Add({{"outcome", std::string(Name(outcome))}});
  }
  prometheus::Counter& Events(Event::Kind kind) { return events.Add({{"kind", Name(kind)}}); }
  prometheus::Counter& Evictions(bool by_scheduler) {
    return evictions.Add({{"by", by_scheduler ? "scheduler" : "cardroom"}});
  }

  prometheus::Registry registry;
  const Buckets seconds = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
                           0.05,   0.1,     0.25,   0.5,   1,      2.5,   5,    15};
  Histograms& durations = NewHistograms("cardroom_rpc_duration_seconds", "The time that a call took.");
  prometheus::Histogram& lock_holds =
      NewHistograms("cardroom_lock_hold_seconds",
                    "The time for which a thread kept others from the server's state.")
          .Add({}, seconds);
  Counters& calls = NewCounters("cardroom_rpcs_total", "Calls, by their gRPC status.");
  Counters& decisions =
      NewCounters("cardroom_decisions_total", "Reservations, and refusals with a new reason.");
  Counters& events = NewCounters("cardroom_events_total", "What cardroomctl watch shows.");
  Counters& evictions = NewCounters("cardroom_evictions_total", "Pods evicted, by who made the request.");
  prometheus::Counter& evicted_cards =
      NewCounters("cardroom_evicted_cards_total", "The GPU share of the pods evicted, in cards.").Add({});
  prometheus::Counter& unproven =
      NewCounters("cardroom_unproven_plans_total", "Preemptions not proven to be the cheapest.").Add({});
  prometheus::Histogram& victims = NewHistograms("cardroom_plan_victims", "The victims of a preemption.")
                                       .Add({}, Buckets{1, 2, 4, 8, 16, 32, 64, 128, 256});
};

// A counter that began at 1 would show no increase.
Meter::Meter() : families_(std::make_unique<Families>()) {
  for (int i = 0; i <= static_cast<int>(Outcome::kInvalid); ++i)
    families_->Decisions(static_cast<Outcome>(i));
  for (int i = 0; i <= static_cast<int>(Event::Kind::kRestored); ++i)
    families_->Events(static_cast<Event::Kind>(i));
  for (const bool by_scheduler : {false, true}) families_->Evictions(by_scheduler);
}

Meter::~Meter() = default;

void Meter::OnEvent(const Event& event) {
  families_->Events(event.kind).Increment();
  if (event.kind == Event::Kind::kEvicted && event.victim) {
    families_->Evictions(event.by_scheduler).Increment();
    families_->evicted_cards.Increment(static_cast<double>(event.victim->share) / 1000);
  }
  if (!event.decision || (event.kind != Event::Kind::kReserved && event.kind != Event::Kind::kRefused))
    return;
  families_->Decisions(event.decision->outcome).Increment();
  if (event.decision->outcome != Outcome::kPreempt) return;
  families_->victims.Observe(static_cast<double>(event.decision->victims.size()));
  if (!event.decision->proven_optimal) families_->unproven.Increment();
}

void Meter::OnCall(std::string_view name, absl::StatusCode code, absl::Duration time) {
  const std::string method(name);
  families_->durations.Add({{"method", method}}, families_->seconds).Observe(absl::ToDoubleSeconds(time));
  families_->calls.Add({{"method", method}, {"code", absl::StatusCodeToString(code)}}).Increment();
}

void Meter::OnLockHeld(absl::Duration time) { families_->lock_holds.Observe(absl::ToDoubleSeconds(time)); }

std::vector<prometheus::MetricFamily> Meter::Collect() const { return families_->registry.Collect(); }

}  // namespace cardroom::server
