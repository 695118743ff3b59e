#include "server/rpc/messages.h"

#include <simdjson.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "adapters/documents/printable.h"
#include "server/rpc/claim_messages.h"

namespace cardroom::server {
namespace {

void WriteReason(const Reason& reason, v1::Reason* out) {
  out->set_code(std::string(reason.code));
  out->set_text(Utf8(std::string(absl::StripAsciiWhitespace(reason.InWords()))));
  for (const auto& value : reason.values) {
    if (const auto* number = std::get_if<int64_t>(&value)) out->add_numbers(*number);
    if (const auto* text = std::get_if<std::string>(&value)) out->add_details(Utf8(*text));
  }
}

void WriteCost(const Cost& cost, v1::Cost* out) {
  out->set_budget_violation_count(cost.budget_violations);
  out->set_highest_priority(cost.highest_priority.value_or(0));
  out->set_gpu_share_millis(cost.share);
  out->set_lost_work(cost.lost_work);
  out->set_gpu_hours_at_risk(GpuHours(cost.work_at_risk));
  out->set_victim_count(cost.victims);
  out->set_priority_sum(cost.priority_sum);
  if (cost.victims > 0) Write(cost.lost_time, out->mutable_lost_time());
}

}  // namespace

v1::Outcome ToProto(Outcome outcome) {
  static_assert(static_cast<int>(Outcome::kInvalid) + 1 == v1::OUTCOME_INVALID);
  return static_cast<v1::Outcome>(static_cast<int>(outcome) + 1);
}

std::string Utf8(std::string text) {
  return simdjson::validate_utf8(text) ? std::move(text) : documents::Printable(text, 4 * text.size());
}

// Both types have a range of some 10,000 years, beyond which they cannot be shown as JSON.
void Write(absl::Time time, google::protobuf::Timestamp* out) {
  time = std::clamp(time, absl::FromUnixSeconds(-62'135'596'800), absl::FromUnixSeconds(253'402'300'799));
  const timespec parts = absl::ToTimespec(time);
  out->set_seconds(parts.tv_sec);
  out->set_nanos(static_cast<int32_t>(parts.tv_nsec));
}

void Write(absl::Duration duration, google::protobuf::Duration* out) {
  const timespec parts =
      absl::ToTimespec(std::clamp(duration, absl::ZeroDuration(), absl::Seconds(315'576'000'000)));
  out->set_seconds(parts.tv_sec);
  out->set_nanos(static_cast<int32_t>(parts.tv_nsec));
}

void Write(const Pod& pod, v1::PodRef* out) {
  out->set_name(pod.Key());
  out->set_uid(pod.uid);
}

void Write(const Instance& instance, v1::MigInstance* out) {
  out->set_profile(instance.profile);
  out->set_first_slice(instance.counters.front().counter);
  out->set_slice_count(static_cast<int32_t>(instance.counters.size()));
}

void Write(const Placement& placement, v1::Placement* out) {
  Write(*placement.pod, out->mutable_pod());
  out->set_node(placement.node);
  const bool only_claims = placement.dialect == &kNoGpus && !placement.claims.empty();
  out->set_dialect(std::string(only_claims ? kClaimsOnly : placement.dialect->name));
  for (const ClaimGrant& grant : placement.claims) Write(grant, placement.pod->ns, out->add_claims());
  for (std::string& id : placement.CardIds()) out->add_card_ids(std::move(id));
  for (const CardUse& use : placement.cards) {
    v1::CardShare* share = out->add_shares();
    share->set_card_id(use.card_id);
    share->set_card_index(use.card_index);
    share->set_container_position(use.position);
    share->set_memory_bytes(use.memory);
    share->set_cores_percent(use.cores);
    if (use.instance) Write(*use.instance, share->mutable_instance());
  }
  for (size_t i = 0; placement.counted() && i < placement.request()->counted.size(); ++i) {
    const std::string& resource = placement.request()->counted[i];
    (*out->mutable_device_counts())[resource] = placement.pod->requests.DeviceAmount(resource);
  }
  out->set_whole_gpu_count(placement.whole_gpus);
  for (const PodPtr& pod : placement.awaited) Write(*pod, out->add_awaited_pods());
  for (const PodPtr& pod : placement.awaited_elsewhere) {
    if (std::ranges::count(placement.awaited, pod) == 0) Write(*pod, out->add_awaited_pods());
  }
}

void Write(const Victim& victim, v1::Victim* out) {
  Write(*victim.pod, out->mutable_pod());
  out->set_node(victim.pod->node);
  out->set_priority(victim.priority);
  out->set_gpu_share_millis(victim.share);
  out->mutable_card_ids()->Add(victim.cards.begin(), victim.cards.end());
  Write(absl::Minutes(victim.minutes_at_risk), out->mutable_work_at_risk());
  out->set_gpu_hours_at_risk(victim.gpu_hours_at_risk());
  out->set_group(victim.group);
  out->set_exceeded_budget(victim.budget);
  out->set_reclaimed_from(Utf8(victim.reclaimed_from));
  if (victim.pod->started) Write(*victim.pod->started, out->mutable_start_time());
}

void Write(const Reservation& reservation, v1::Reservation* out) {
  static_assert(static_cast<int>(HoldState::kBinding) + 1 == v1::HOLD_STATE_BINDING);
  out->set_id(reservation.id);
  out->set_gang(reservation.gang);
  out->set_priority(reservation.priority);
  out->set_outcome(ToProto(reservation.plan->outcome));
  out->set_reason(Utf8(reservation.plan->reason()));
  for (const Hold& hold : reservation.holds) {
    v1::Hold* written = out->add_holds();
    Write(hold.placement, written->mutable_placement());
    written->set_state(static_cast<v1::HoldState>(static_cast<int>(hold.state) + 1));
  }
  for (const Victim& victim : reservation.plan->victims) Write(victim, out->add_victims());
  WriteCost(reservation.plan->cost, out->mutable_cost());
  out->set_reclaims_for(Utf8(reservation.plan->reclaims_for));
  out->set_ready(reservation.ready());
  Write(reservation.created, out->mutable_create_time());
  Write(reservation.expires, out->mutable_expire_time());
}

void WriteSummary(const Decision& decision, const std::string& gang, v1::Decision* out) {
  out->set_outcome(ToProto(decision.outcome));
  out->set_reason(Utf8(decision.reason()));
  for (const Reason& reason : decision.reasons) WriteReason(reason, out->add_reasons());
  out->set_gang(gang);
  if (decision.cost.victims > 0) WriteCost(decision.cost, out->mutable_cost());
  out->set_proven_optimal(decision.proven_optimal);
  if (!decision.proven_optimal) WriteCost(decision.lower_bound, out->mutable_lower_bound());
  out->set_needs_approval(decision.needs_approval);
  if (decision.retry_at != absl::InfiniteFuture()) Write(decision.retry_at, out->mutable_retry_time());
  out->mutable_displaced_reservation_ids()->Add(decision.displaced.begin(), decision.displaced.end());
  out->set_step_count(decision.steps);
  out->set_reclaims_for(Utf8(decision.reclaims_for));
}

void Write(const Decision& decision, const std::string& gang, v1::Decision* out) {
  WriteSummary(decision, gang, out);
  for (const Placement& placement : decision.placements) Write(placement, out->add_placements());
  for (const Victim& victim : decision.victims) Write(victim, out->add_victims());
}

}  // namespace cardroom::server
