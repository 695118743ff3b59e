// What a document or a snapshot may hold. Input beyond a limit is refused as soon as it is met.
#pragma once

#include <cstddef>

namespace cardroom::documents {

// One object, as JSON with its aliases expanded. Kubernetes stores none above 1.5 MiB.
inline constexpr size_t kMaxObjectBytes = size_t{8} << 20;

// Mappings and sequences inside one another.
inline constexpr int kMaxDepth = 100;

// The values that one YAML document's anchors name, together.
inline constexpr size_t kMaxAnchorBytes = size_t{32} << 20;

// Aliases may expand to kMaxAnchorBytes plus this many times the bytes read so far.
inline constexpr size_t kMaxAliasExpansion = 100;

}  // namespace cardroom::documents
