// Answers to gRPC's reflection protocol. gRPC's own service parses and repeats a request of any size, which
// takes more than a GiB for one of 100 MiB.
#pragma once

#include <optional>
#include <span>
#include <string>

namespace cardroom::server {

inline constexpr const char* kReflectionPath =
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";

// Both messages are serialized. gRPC's own services are listed beside `services`. nullopt if the request is
// malformed.
std::optional<std::string> Reflect(const std::string& request, std::span<const char* const> services);

}  // namespace cardroom::server
