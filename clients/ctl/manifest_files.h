// Reads what -f names.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cardroom/v1/cluster.pb.h"

namespace cardroom::ctl {

// Each name is a file, "-" for standard input, an http or https URL, or a folder, which stands for its .yaml,
// .yml and .json files by name. Errors start with the name, and are safe to print.
absl::StatusOr<std::vector<v1::Manifest>> ReadManifests(const std::vector<std::string>& names,
                                                        bool recursive);

}  // namespace cardroom::ctl
