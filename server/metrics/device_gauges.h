// The gauges for the devices of DRA drivers.
#pragma once

#include "server/metrics/gauges.h"

namespace cardroom::server {

// By node, driver and model. Gives nothing for a cluster without such devices. Returns how many of its cards
// are over-committed.
int64_t DeviceGauges(const View& view, MetricSink sink);

}  // namespace cardroom::server
