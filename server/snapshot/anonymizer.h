// Replaces the names in a snapshot so that every decision stays the same, up to those names.
#pragma once

#include <string>
#include <vector>

#include "server/snapshot/formats.h"

namespace cardroom::snapshot {

// `objects` are the JSON of all of a snapshot's excerpts.
void Anonymize(const Vocabulary& vocabulary, std::vector<std::string>& objects);

}  // namespace cardroom::snapshot
