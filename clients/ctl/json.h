// What `-o json` prints.
//
// Messages keep the fields of the API, under their JSON names, in a form that suits jq better than
// protobuf's own: every field is there (an unset message is null), integers are numbers, a pod is its
// "namespace/name", and an enum value has no prefix. The output is ASCII, so it is safe for a terminal.
#pragma once

#include <ostream>
#include <span>

#include "cardroom/v1/moves.pb.h"

namespace cardroom::ctl {

void PrintJson(std::ostream& out, const google::protobuf::Message& message);

// On one line.
void PrintJsonLine(std::ostream& out, const google::protobuf::Message& message);

// {"decisions": [...]}, with one flat entry for each pod.
void PrintPlanJson(std::ostream& out, std::span<const v1::PlanBacklogResponse> backlog,
                   const std::vector<v1::PlanBacklogResponse>* affected);

// The same for the replacements, and then "pods" and "blockingBudgets".
void PrintDrainJson(std::ostream& out, const v1::DrainResponse& drain);

// One flat object, with one flat entry for each move.
void PrintDefragJson(std::ostream& out, const v1::DefragResponse& defrag);

}  // namespace cardroom::ctl
