// Cards as bars.
#pragma once

#include "cardroom/v1/cluster.pb.h"
#include "clients/ctl/terminal.h"

namespace cardroom::ctl {

// A heading, then a bar for each card with its tenants below it. If `wide`, with the cards' whole ids.
void PrintNodeCards(Terminal& terminal, const v1::NodeCards& node, bool wide = false);

// What the marks in a bar mean.
void PrintLegend(Terminal& terminal);

// A row for each model. A state that no card is in has no column.
void PrintCardSummary(Terminal& terminal, const v1::CardSummary& summary);

}  // namespace cardroom::ctl
