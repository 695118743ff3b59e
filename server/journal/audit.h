// The audit line of an eviction.
#pragma once

#include <string>

#include "server/journal/journal.h"

namespace cardroom::server {

// One line of JSON in ASCII, for an event of the kind kEvicted. docs/operations.md lists its fields.
std::string AuditLine(const Event& event);

}  // namespace cardroom::server
