// The page's data as compact JSON. page/data.js describes the format, and reads it.
#pragma once

#include <string>

#include "clients/ctl/report/page.h"

namespace cardroom::report {

// Control characters and bidirectional overrides in any text are written out, as on a terminal.
std::string Pack(const Contents& contents);

}  // namespace cardroom::report
