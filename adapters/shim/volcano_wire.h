// The JSON of Volcano's extender plugin.
//
// A call holds whole nodes with all their pods, of which next to nothing is needed. So a body is read on
// demand: what is not needed is skipped, and not checked. Null is absent, and unknown keys are ignored.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace cardroom::shim {

// Where a task stands in Volcano's session. It has other values too.
enum class TaskStatus : int64_t {
  kMissing = 0,
  kPending = 1,
  kAllocated = 2,
  kPipelined = 4,
  kRunning = 32,
  kReleasing = 64,
};

struct VolcanoTask {
  std::string_view uid;
  std::string_view ns;
  std::string_view node;
  TaskStatus status = TaskStatus::kMissing;
  std::vector<std::string_view> extended_resources;  // Those that it asks for, by Volcano's sums.
  std::string_view pod_json;
  std::string_view json;  // The whole task, as it came.
};

struct VolcanoCall {
  VolcanoTask task;                     // `task` or `evictor`. Its UID is not empty.
  std::vector<std::string_view> nodes;  // The names in `node` or `nodes`; empty ones too.
  std::vector<VolcanoTask> evictees;
};

// `body` must be followed by http::kBodyPadding bytes. What `use` is given lasts until it returns. An error
// is InvalidArgument, and names the field.
void ReadVolcanoCall(std::string_view body, absl::FunctionRef<void(const absl::StatusOr<VolcanoCall>&)> use);

// What Volcano does with a node that is refused.
enum class PredicateCode : uint8_t {
  kNeedsVictims = 2,  // It stays a candidate for preempt and reclaim.
  kUnresolvable = 3,  // It is not asked about again in this session.
  kSkip = 5,          // It is no candidate, but the next action asks again.
};

std::string WriteRefusal(PredicateCode code, std::string_view reason);
std::string WriteScores(std::span<const std::string_view> nodes, std::span<const float> scores);
// Volcano enters the victims in its books as they come back, so they are the evictees unchanged.
std::string WriteVictims(std::span<const VolcanoTask* const> victims);
std::string WriteError(std::string_view message);

inline constexpr std::string_view kAccepted = "{}";
inline constexpr std::string_view kAbstained = R"({"status":0,"victims":[]})";

}  // namespace cardroom::shim
