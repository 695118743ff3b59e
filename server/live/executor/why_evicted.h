// What a tenant is told about its evicted pods. Of another namespace it learns only the preemptor's UID.
#pragma once

#include <span>
#include <string>

#include "core/model/policy.h"
#include "server/journal/journal.h"

namespace cardroom::server {

// For the victim's condition and its event.
std::string WhyEvicted(const Event& eviction, const Settings& settings);

// For their controller's event. They have one namespace, one preemptor and equal grounds.
std::string WhyPodsEvicted(std::span<const Event> evictions, const Settings& settings);

}  // namespace cardroom::server
