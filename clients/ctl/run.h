// The whole of cardroomctl.
#pragma once

#include "clients/ctl/command_line.h"

namespace cardroom::ctl {

ExitCode Run(int argc, const char* const* argv);

}  // namespace cardroom::ctl
