// Reads the pods, nodes and objects of a request. Errors are InvalidArgument, and start with the field.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cardroom/v1/cluster.pb.h"
#include "server/engine/engine.h"

namespace cardroom::server {

using Strings = google::protobuf::RepeatedPtrField<std::string>;

inline constexpr int kMaxListed = 100'000;  // Nodes, gang members or UIDs in one request.
inline constexpr size_t kMaxObjectBytes = 4 << 20;

absl::Status Invalid(const std::string& field, const std::string& problem);
absl::Status CheckCount(const std::string& field, int64_t count);
absl::Status CheckSize(const std::string& field, const std::string& json);  // Of one object.
void AddWarnings(const std::vector<std::string>& warnings, Strings* out);

// As kubectl's -l takes it.
absl::StatusOr<Selector> ReadSelector(const std::string& field, const std::string& text);

// "namespace/name" or "name".
absl::StatusOr<PodSource> ReadPodName(const std::string& field, const std::string& text);

absl::StatusOr<PodSource> ReadPod(const std::string& field, const v1::PodInput& input, const Engine& engine,
                                  Strings* warnings);

// ReadPod, then Engine::Resolve, on a server that is ready.
absl::StatusOr<PodPtr> ResolvePod(const v1::PodInput& input, Engine& engine, Strings* warnings);

absl::StatusOr<Node> ReadNode(const std::string& field, const std::string& json, const Engine& engine,
                              Strings* warnings);

// An object that has nothing but its identity, for removing it.
absl::StatusOr<kube::Value> ReadIdentity(const std::string& field, const v1::ObjectRef& ref,
                                         const Engine& engine);

}  // namespace cardroom::server
