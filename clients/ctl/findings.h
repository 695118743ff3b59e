// What `cardroomctl doctor` prints.
#pragma once

#include <cstddef>
#include <ostream>
#include <span>

#include "clients/ctl/doctor/doctor.h"
#include "clients/ctl/terminal.h"

namespace cardroom::ctl {

bool HasProblem(std::span<const doctor::Finding> findings);

// At most `limit` items of each.
void PrintFindings(Terminal& terminal, std::span<const doctor::Finding> findings, size_t limit);

// {"findings": [...]}, in ASCII.
void PrintFindingsJson(std::ostream& out, std::span<const doctor::Finding> findings);

}  // namespace cardroom::ctl
