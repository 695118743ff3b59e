#include <algorithm>

#include "absl/strings/str_cat.h"
#include "clients/ctl/commands.h"
#include "clients/ctl/decision_text.h"
#include "clients/ctl/json.h"
#include "core/base/status.h"

namespace cardroom::ctl {
namespace {

bool AwaitsApproval(const v1::Plan& plan) { return plan.state() == v1::PLAN_STATE_AWAITING_APPROVAL; }

std::string Subject(const v1::Plan& plan) {
  return plan.decision().gang().empty() ? plan.pod().name() : "gang " + plan.decision().gang();
}

// An approval covers exactly the victims shown, so no list is shortened.
void AddWhole(Table& table, v1::Decision decision, const Context& context) {
  decision.set_needs_approval(false);
  AddDetails(table, decision, {.now = context.now, .names = &context.part_names});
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
    AddWhole(table, plan.decision(), context);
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

absl::StatusOr<v1::ApprovePlanResponse> Approve(const Context& context, const std::string& id) {
  v1::ApprovePlanRequest request;
  request.set_plan_id(id);
  return context.client.ApprovePlan(request);
}

void PrintApproved(const Context& context, const std::string& id, const v1::ApprovePlanResponse& approved) {
  context.terminal.Line("Approved plan " + id + ".");
  Table table;
  AddWhole(table, approved.decision(), context);
  table.Print(context.terminal);
}

// A plan that no longer stands does not keep the others from being approved. With JSON it prints those that
// were.
absl::Status ApproveAll(const Context& context) {
  CARDROOM_ASSIGN(listed, context.client.ListPlans());
  v1::ListPlansResponse done;
  absl::Status failure;
  int64_t awaiting = 0;
  for (const v1::Plan& plan : listed.plans()) {
    if (!AwaitsApproval(plan)) continue;
    ++awaiting;
    if (!failure.ok() && !absl::IsAborted(failure) && !absl::IsNotFound(failure)) continue;
    const absl::StatusOr<v1::ApprovePlanResponse> approved = Approve(context, plan.id());
    if (!approved.ok()) {
      failure = approved.status();
      continue;
    }
    *done.add_plans() = plan;
    done.mutable_plans()->rbegin()->clear_state();
    if (!context.flags.json) PrintApproved(context, plan.id(), *approved);
  }
  if (context.flags.json) PrintJson(context.out, done);
  if (!context.flags.json && awaiting == 0) context.terminal.Line("No plan awaits approval.");
  if (failure.ok()) return failure;
  return {failure.code(),
          absl::StrCat("approved ", done.plans_size(), " of ", awaiting, " plans: ", failure.message())};
}

}  // namespace

absl::Status RunPlans(const Context& context) {
  return Show(context, context.client.ListPlans(), std::bind_front(PrintPlans, context));
}

absl::Status RunApprove(const Context& context) {
  if (context.flags.all) return ApproveAll(context);
  const std::string& id = context.flags.target;
  return Show(context, Approve(context, id), std::bind_front(PrintApproved, context, id));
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
