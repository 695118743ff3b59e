// What a simulation runs on: machines, and a list of pods to draw from.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace cardroom::simulate {

inline constexpr int kWholeCard = 1000;  // Shares of a card are in thousandths.
inline constexpr int kMaxModels = 64;
inline constexpr uint64_t kAnyModel = ~uint64_t{0};

struct Machine {
  int64_t cpu_millis = 0;
  int64_t memory_mib = 0;
  int cards = 0;
  int model = 0;  // Below kMaxModels.
};

struct Task {
  int64_t cpu_millis = 0;
  int64_t memory_mib = 0;
  int cards = 0;
  int share = 0;                // Of each card. Less than a whole one only if there is one card.
  uint64_t models = kAnyModel;  // A bit for each model that it accepts.

  int64_t demand() const { return int64_t{cards} * share; }
  auto operator<=>(const Task&) const = default;
};

// It has at least one card, and a task that asks for some.
struct Workload {
  std::vector<Machine> machines;
  std::vector<Task> tasks;
  std::vector<std::string> warnings;
};

// In thousandths of a card.
int64_t CapacityOf(const std::vector<Machine>& machines);

// Reads CSV files with the columns of Alibaba's openb trace; docs/cardroomctl.md lists them. An error names
// the file, the line and the column.
absl::StatusOr<Workload> ReadWorkload(const std::string& nodes_path, const std::string& pods_path);

// A made-up cluster of three models, shared by notebooks, inference and training. Always the same.
Workload GeneratedWorkload();

}  // namespace cardroom::simulate
