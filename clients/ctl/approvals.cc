#include <algorithm>

#include "absl/strings/str_cat.h"
#include "clients/ctl/commands.h"
#include "clients/ctl/decision_text.h"
#include "clients/ctl/json.h"

namespace cardroom::ctl {
namespace {

bool AwaitsApproval(const v1::Plan& plan) { return plan.state() == v1::PLAN_STATE_AWAITING_APPROVAL; }

std::string Subject(const v1::Plan& plan) {
  return plan.decision().gang().empty() ? plan.pod().name() : "gang " + plan.decision().gang();
}

// An approval covers exactly the victims shown, so no list is shortened.
void AddWhole(Table& table, v1::Decision decision, absl::Time now) {
  decision.set_needs_approval(false);
  AddDetails(table, decision, {.now = now});
}

void PrintPlans(const Context& context, const v1::ListPlansResponse& listed) {
  if (listed.plans().empty()) return context.terminal.Line("No plan awaits approval.");
  Table table({{"PLAN"}, {"STATE"}, {"PRIORITY", Align::kRight}, {"AGE", Align::kRight}, {"FOR"}});
  for (const v1::Plan& plan : listed.plans()) {
    table.Row({{plan.id(), Tone::kStrong},
               {EnumWord(*v1::PlanState_descriptor(), plan.state()),
                AwaitsApproval(plan) ? Tone::kWarning : Tone::kPlain},
               absl::StrCat(plan.priority()),
               Age(context.now - ToTime(plan.create_time())),
               Subject(plan)});
    AddWhole(table, plan.decision(), context.now);
    table.Note({});
  }
  table.Print(context.terminal);
  if (std::ranges::any_of(listed.plans(), AwaitsApproval)) {
    context.terminal.Paragraph(
        "`cardroomctl approve PLAN` evicts exactly these victims; `cardroomctl reject PLAN` refuses.");
  }
}

template <typename Response, typename Print>
absl::Status Show(const Context& context, const absl::StatusOr<Response>& response, Print print) {
  if (!response.ok()) return response.status();
  context.flags.json ? PrintJson(context.out, *response) : print(*response);
  return absl::OkStatus();
}

}  // namespace

absl::Status RunPlans(const Context& context) {
  return Show(context, context.client.ListPlans(), std::bind_front(PrintPlans, context));
}

absl::Status RunApprove(const Context& context) {
  v1::ApprovePlanRequest request;
  request.set_plan_id(context.flags.target);
  return Show(context, context.client.ApprovePlan(request), [&](const v1::ApprovePlanResponse& approved) {
    context.terminal.Line("Approved plan " + context.flags.target + ".");
    Table table;
    AddWhole(table, approved.decision(), context.now);
    table.Print(context.terminal);
  });
}

absl::Status RunReject(const Context& context) {
  v1::RejectPlanRequest request;
  request.set_plan_id(context.flags.target);
  request.set_reason(context.flags.reason);
  return Show(context, context.client.RejectPlan(request), [&](const v1::RejectPlanResponse& rejected) {
    context.terminal.Paragraph("Rejected plan " + context.flags.target + ". Nobody is evicted, and " +
                               Subject(rejected.plan()) + " stays pending.");
  });
}

}  // namespace cardroom::ctl
