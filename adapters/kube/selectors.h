// Labels and selectors. A part that is unreadable warns, and makes its selector match nothing.
#pragma once

#include "adapters/kube/field.h"
#include "core/model/labels.h"

namespace cardroom::kube {

// The two halves of each kind of affinity.
inline constexpr std::string_view kRequired = "requiredDuringSchedulingIgnoredDuringExecution";
inline constexpr std::string_view kPreferred = "preferredDuringSchedulingIgnoredDuringExecution";

inline constexpr std::string_view kHostNameLabel = "kubernetes.io/hostname";

Labels ReadLabels(const Field& labels);

// A plain map, such as a pod's nodeSelector. Absent, it matches everything.
Selector ReadLabelMap(const Field& map);

// `matchLabels` and `matchExpressions`. Absent, it matches nothing; empty, everything.
Selector ReadLabelSelector(const Field& selector);

// `matchExpressions` and `matchFields`. Empty, it matches nothing.
Selector ReadNodeSelectorTerm(const Field& term);

// `nodeSelectorTerms`. Absent, it matches every node; without terms, none.
NodeTerms ReadNodeTerms(const Field& selector);

}  // namespace cardroom::kube
