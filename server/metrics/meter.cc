#include "server/metrics/meter.h"

namespace cardroom::server {
// A counter that began at 1 would show no increase.
Meter::Meter() {
  for (int i = 0; i <= static_cast<int>(Outcome::kInvalid); ++i) Decisions(static_cast<Outcome>(i));
  for (int i = 0; i <= static_cast<int>(Event::Kind::kRestored); ++i) Events(static_cast<Event::Kind>(i));
  for (const bool by_scheduler : {false, true}) Evictions(by_scheduler);
}

void Meter::OnEvent(const Event& event) {
  Events(event.kind).Increment();
  if (event.kind == Event::Kind::kEvicted && event.victim) {
    Evictions(event.by_scheduler).Increment();
    namespaces_.Add(event);
    evicted_cards_.Increment(static_cast<double>(event.victim->share) / 1000);
    evicted_gpu_hours_.Increment(event.victim->gpu_hours_at_risk());
  }
  if (!event.decision || (event.kind != Event::Kind::kReserved && event.kind != Event::Kind::kRefused))
    return;
  Decisions(event.decision->outcome).Increment();
  if (event.decision->outcome != Outcome::kPreempt) return;
  victims_.Observe(static_cast<double>(event.decision->victims.size()));
  if (!event.decision->proven_optimal) unproven_.Increment();
}

void Meter::OnCall(std::string_view name, absl::StatusCode code, absl::Duration time) {
  const std::string method(name);
  durations_.Add({{"method", method}}, seconds_).Observe(absl::ToDoubleSeconds(time));
  calls_.Add({{"method", method}, {"code", absl::StatusCodeToString(code)}}).Increment();
}

void Meter::OnLockHeld(absl::Duration time) { lock_holds_.Observe(absl::ToDoubleSeconds(time)); }

std::vector<prometheus::MetricFamily> Meter::Collect(const View& view) {
  std::vector<prometheus::MetricFamily> families = registry_.Collect();
  for (prometheus::MetricFamily& family : namespaces_.Scrape(view)) families.push_back(std::move(family));
  return families;
}

}  // namespace cardroom::server
