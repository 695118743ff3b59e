// Edits an object in the API server's protobuf encoding, with no schema.
//
// That encoding keeps the bytes of embedded JSON, which the API server compares to see whether an immutable
// field has changed. So it can write an object that no JSON request can.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace cardroom::kubeapi {

// A field that holds text or a message.
std::string ProtoField(int number, std::string_view content);

// The object of `encoded`, followed by `fields`. A reader merges a message that comes twice, adds to a list
// and takes the last of anything else. Errors are DataLoss.
absl::StatusOr<std::string> WithProtoFields(std::string_view encoded, std::string_view fields);

// The object of `encoded`, without the field `inner` of its field `outer`. Errors are DataLoss.
absl::StatusOr<std::string> WithoutProtoField(std::string_view encoded, int outer, int inner);

}  // namespace cardroom::kubeapi
