// Writes the model into the API's shared messages.
#pragma once

#include <string>

#include "cardroom/v1/types.pb.h"
#include "core/model/reservation.h"

namespace cardroom::server {

// `text`, with any bytes that are not UTF-8 escaped: protobuf refuses a message that has such a string.
std::string Utf8(std::string text);

v1::Outcome ToProto(Outcome outcome);
void Write(absl::Time time, google::protobuf::Timestamp* out);
void Write(absl::Duration duration, google::protobuf::Duration* out);
void Write(const Pod& pod, v1::PodRef* out);
void Write(const Instance& instance, v1::MigInstance* out);
void Write(const Placement& placement, v1::Placement* out);
void Write(const Victim& victim, v1::Victim* out);
void Write(const Reservation& reservation, v1::Reservation* out);
void Write(const Decision& decision, const std::string& gang, v1::Decision* out);
// Without placements and victims.
void WriteSummary(const Decision& decision, const std::string& gang, v1::Decision* out);

}  // namespace cardroom::server
