// Internal: Volcano's Queue object.
#pragma once

#include "adapters/kube/field.h"
#include "core/model/objects.h"

namespace cardroom::volcano {

// A queue whose state or capability is unreadable starts nothing.
Queue ReadQueue(const kube::Field& object);

}  // namespace cardroom::volcano
