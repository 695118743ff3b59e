// A decision's reason, in words.
#pragma once

#include <string>
#include <string_view>

#include "core/model/decision.h"
#include "core/view/request.h"

namespace cardroom {

std::string ReasonForPlan(const Request& request, const Decision& decision);

// A plan's victims and their cost, with no claim that it is the best.
std::string DescribeEvictions(const Decision& decision);

// For a request that has no plan.
std::string WhyNoEviction(const Request& request, bool proven);

// `placeable` is for how many of a gang's members room was found.
std::string ReasonForNoPlan(const Request& request, int placeable, bool proven);

// Such as "queue research is at its capability of cpu".
std::string DescribeLimit(const QuotaLimit& limit);

// For a request that has no plan within this limit.
std::string ReasonForQuota(const Request& request, const QuotaLimit& limit, bool proven);

// Thousandths of a card as "0.25 cards".
std::string FormatShare(int64_t share);

}  // namespace cardroom
