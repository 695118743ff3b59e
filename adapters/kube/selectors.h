// Labels and selectors. A part that is unreadable warns, and makes its selector match nothing.
#pragma once

#include "adapters/kube/field.h"
#include "core/model/labels.h"

namespace cardroom::kube {

Labels ReadLabels(const Field& labels);

// A plain map, such as a pod's nodeSelector. Absent, it matches everything.
Selector ReadLabelMap(const Field& map);

// `matchLabels` and `matchExpressions`. Absent, it matches nothing; empty, everything.
Selector ReadLabelSelector(const Field& selector);

// `matchExpressions` and `matchFields`. Empty, it matches nothing.
Selector ReadNodeSelectorTerm(const Field& term);

}  // namespace cardroom::kube
