// Cards as bars.
#pragma once

#include <map>
#include <string>

#include "cardroom/v1/cluster.pb.h"
#include "clients/ctl/terminal.h"

namespace cardroom::ctl {

// A heading, then a bar for each card with its tenants below it. If `wide`, with the cards' whole ids.
void PrintNodeCards(Terminal& terminal, const v1::NodeCards& node, bool wide = false);

// What the marks in the bars of these nodes mean.
void PrintLegend(Terminal& terminal, const google::protobuf::RepeatedPtrField<v1::NodeCards>& nodes);

// A row for each model. A state that no card is in has no column. The models in `part_shares`
// (CardParts::shares) get a table of their own.
void PrintCardSummary(Terminal& terminal, const v1::CardSummary& summary,
                      const std::map<std::string, double>& part_shares);

}  // namespace cardroom::ctl
