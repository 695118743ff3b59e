// The memory that a request will take, told from its bytes before they are parsed.
#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/zero_copy_stream.h>

#include <cstddef>
#include <optional>

namespace cardroom::server {

// What the parsed request, the objects read from it and the parts that the response repeats take together.
// Its size alone does not tell: two bytes on the wire can become a message of hundreds. nullopt if it is
// found to be malformed.
std::optional<size_t> MemoryToServe(const google::protobuf::Descriptor& type, size_t wire_bytes,
                                    google::protobuf::io::ZeroCopyInputStream& wire);

}  // namespace cardroom::server
