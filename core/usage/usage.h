// Who uses, holds and waits for the cards.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/view/view.h"
#include "core/view/wanted_claim.h"

namespace cardroom {

struct GpuAmount {
  int64_t pods = 0;
  int64_t share = 0;  // Thousandths of a card.
  int64_t memory = 0;
  int64_t cores = 0;
};

struct UsageRow {
  GpuAmount running;
  GpuAmount held;
  GpuAmount pending;
};

// A pending GPU pod for which no room is held.
struct WaitingPod {
  PodPtr pod;
  int32_t priority = 0;
  WantedDevices devices;
};

// One GPU pod, whatever its state, or a claim that has a card and no pod on its node.
struct GpuUser {
  const Pod* pod = nullptr;  // Null for such a claim, which has no priority either.
  std::string_view ns;
  const NodeState* node = nullptr;  // Null for a pod that waits.
  GpuAmount UsageRow::*state = nullptr;
  int32_t priority = 0;
  GpuAmount amount;
  int64_t cards = 0;        // How many it is on.
  int64_t memory_part = 0;  // Of each of them, in thousandths.
  std::string_view model;
};

// The results point into both arguments. A waiting pod counts as on the most common card of its dialects.
std::vector<GpuUser> ListGpuUsers(const View& view, const std::vector<WaitingPod>& waiting);

struct Usage {
  UsageRow total;
  std::map<std::string_view, UsageRow> namespaces;
  std::map<int32_t, UsageRow, std::greater<>> priorities;
  std::map<std::string_view, UsageRow> models;

  void Add(const GpuUser& user);
};

}  // namespace cardroom
