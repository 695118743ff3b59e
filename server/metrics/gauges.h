// The gauges, which are read off the server's state at each scrape.
#pragma once

#include <prometheus/metric_family.h>

#include "absl/functional/function_ref.h"
#include "server/engine/engine.h"

namespace cardroom::server {

// Takes one metric at a time, so that a large cluster's are never all in memory.
using MetricSink = absl::FunctionRef<void(prometheus::MetricFamily)>;

// Those that describe the cluster come only from a ready leader, so that sums over replicas are right.
void ServerGauges(Engine& engine, MetricSink sink);

enum class HamiNames : uint8_t { kCurrent, kLegacy };

// What HAMi's scheduler reports for each card and each container on it, under its names and labels, in
// whichever dialect the card is. Held room and pods whose cards are unknown are not in them.
void HamiGauges(const View& view, HamiNames names, MetricSink sink);

}  // namespace cardroom::server
