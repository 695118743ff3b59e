// The reasons that a search gives.
#pragma once

#include <set>
#include <string>

#include "core/model/decision.h"
#include "core/view/request.h"

namespace cardroom {

Reasons ReasonsForPlan(const Request& request, const Decision& decision);

// A plan's victims and their cost, with no claim that it is the best.
Reasons DescribeEvictions(const Plan& plan);

// Brings up to date the reasons of a plan that was repriced, and is kept because it has been shown.
void RestateAsKept(Plan& plan);

// Says why the request has no plan. `placeable` is for how many of a gang's members room was found.
void ExplainNoPlan(const Request& request, int placeable, Decision& decision);

// Such as "queue research is at its capability of cpu".
Reason DescribeLimit(const QuotaLimit& limit);
// Says why the request has no plan within this limit.
void ExplainNoQuota(const Request& request, const QuotaLimit& limit, Decision& decision);

// "a, b, c and 7 more".
std::string SomeOf(const std::set<std::string>& names);

// Thousandths of a card as "0.25 cards".
std::string FormatShare(int64_t share);

}  // namespace cardroom
