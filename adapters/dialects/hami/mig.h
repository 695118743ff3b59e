// HAMi's dynamic MIG: the profiles that a card registers, and the instances in a pod's record.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "adapters/kube/dialect.h"

namespace cardroom::hami {

inline constexpr std::string_view kMigAllocations = "hami.io/vgpu-mig-allocations";

// Null, with a warning, unless `profiles` is a readable list with some placement. Shares `like`, which may be
// null, if that is equal.
Immutable<Geometry> ReadGeometry(const kube::Field& profiles, const Immutable<Geometry>& like);

// Gives the entries of a device string their instances. False, with a warning, if the annotation is
// unreadable.
bool ReadInstances(const kube::Field& annotation, std::vector<CardUse>& cards);

// The value of kMigAllocations. Empty if none of `cards` has an instance.
std::string WriteInstances(const std::vector<CardUse>& cards);

// HAMi rounds a profile's part of the cores up, so that seven instances come to 105%. Instance::cores is
// rounded down instead. This is the number that a record has.
int32_t RecordedCores(const Instance& instance);

}  // namespace cardroom::hami
