// Internal: what every record that the server stores in the cluster has in common.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/model/reservation.h"
#include "server/journal/grounds.h"

namespace cardroom::server {

using Json = nlohmann::json;

// Adding a field needs no new version. Anything that an older server would misread does.
inline constexpr int kRecordVersion = 1;

inline std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

inline Json WriteCards(const std::vector<CardUse>& cards) {
  Json written = Json::array();
  for (const CardUse& use : cards) {
    written.push_back({{"id", use.card_id},
                       {"index", use.card_index},
                       {"container", use.position},
                       {"kind", static_cast<int>(use.kind)},
                       {"memory", use.memory},
                       {"cores", use.cores}});
    if (use.memory_percent > 0) written.back()["percent"] = use.memory_percent;
    if (!use.family.empty()) written.back()["family"] = use.family;
    if (!use.instance) continue;
    written.back().update({{"profile", use.instance->profile},
                           {"instanceMemory", use.instance->memory},
                           {"instanceCores", use.instance->cores}});
    for (const CounterUse& counter : use.instance->counters)
      written.back()["counters"].push_back({{"index", counter.counter}, {"amount", counter.amount}});
  }
  return written;
}

inline Json WriteGrounds(const Grounds& grounds) {
  Json written = {
      {"choice", Name(grounds.choice)}, {"approved", grounds.approved}, {"overBudget", grounds.over_budget}};
  if (!grounds.team.empty()) written["team"] = grounds.team;
  return written;
}

// A record need not have them. Throws what nlohmann throws.
inline Grounds ReadGrounds(const Json& record) {
  const Json grounds = record.value("grounds", Json::object());
  return {.choice = ChoiceNamed(grounds.value("choice", "")),
          .approved = grounds.value("approved", false),
          .over_budget = grounds.value("overBudget", false),
          .team = grounds.value("team", "")};
}

// Tells the records of one plan from those of every other, across restarts.
inline std::string StoredPlanId(const Reservation& reservation) {
  return absl::StrCat(absl::ToUnixMillis(reservation.created), "-", reservation.id);
}

// For Json::parse: leaves out what is nested more deeply than anything that we read.
inline bool IsShallow(int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) { return depth <= 8; }

// A record of this version. If `uid` is not empty, it must be about that pod.
inline absl::StatusOr<Json> ParseRecord(const std::string& text, const std::string& uid) {
  constexpr size_t kMaxRecordBytes = 1 << 20;
  if (text.size() > kMaxRecordBytes) return absl::InvalidArgumentError("it is too long");
  Json record = Json::parse(text, IsShallow, /*allow_exceptions=*/false);
  if (!record.contains("version")) return absl::InvalidArgumentError("it is unreadable");
  if (record["version"] != kRecordVersion) return absl::InvalidArgumentError("it is of another version");
  if (!uid.empty() && record["uid"] != uid) return absl::InvalidArgumentError("it is another pod's");
  return absl::StatusOr<Json>(absl::in_place, std::move(record));
}

}  // namespace cardroom::server
