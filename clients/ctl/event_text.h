// A server's events in plain words.
#pragma once

#include "cardroom/v1/cluster.pb.h"
#include "clients/ctl/text.h"

namespace cardroom::ctl {

// The time, a word for the kind, and then what happened and what comes next. One line however long, so that
// grep finds whole events.
Text EventLine(const v1::WatchDecisionsResponse& event);

}  // namespace cardroom::ctl
