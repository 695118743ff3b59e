#include "clients/ctl/team_table.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"

namespace cardroom::ctl {
namespace {

constexpr int kDeepestIndent = 8;

Text CardsOrDash(int64_t thousandths, Tone tone = Tone::kPlain) {
  return thousandths == 0 ? Text("-", Tone::kFaint) : Text(InCards(thousandths), tone);
}

Text ReclaimsText(const v1::Reclaims& reclaims) {
  if (reclaims.victim_count() == 0) return {"-", Tone::kFaint};
  return absl::StrCat(InCards(reclaims.gpu_share_millis()), " (", Counted(reclaims.victim_count(), "pod"),
                      ")");
}

std::vector<Text> ShareCells(const v1::TeamShare& share) {
  return {share.vendor(),
          InCards(share.min_share_millis()),
          share.limited() ? Text(InCards(share.max_share_millis())) : Text("-", Tone::kFaint),
          {InCards(share.running_share_millis()), Tone::kStrong},
          CardsOrDash(share.leaving_share_millis()),
          CardsOrDash(share.held_share_millis()),
          CardsOrDash(share.borrowed_share_millis(), Tone::kWarning)};
}

// Its name and its reclaims, which are not counted by vendor, are in its first row.
void AddTeamRows(Table& table, const v1::TeamUsage& team, int depth, bool with_reclaims) {
  Text name = Spaces(2 * std::min(depth, kDeepestIndent)) + team.name();
  if (!team.problem().empty()) name += Text(" (broken)", Tone::kBad);
  for (int i = 0; i < std::max(team.shares_size(), 1); ++i) {
    std::vector<Text> cells = ShareCells(i < team.shares_size() ? team.shares(i) : v1::TeamShare());
    cells.insert(cells.begin(), std::exchange(name, {}));
    if (i == 0 && with_reclaims)
      cells.insert(cells.end(), {ReclaimsText(team.reclaimed_for()), ReclaimsText(team.reclaimed_from())});
    table.Row(std::move(cells));
  }
}

void PrintTeamTree(const Context& context, const v1::GetUsageResponse& usage) {
  const bool with_reclaims = std::ranges::any_of(usage.teams(), [](const v1::TeamUsage& team) {
    return team.reclaimed_for().victim_count() + team.reclaimed_from().victim_count() > 0;
  });
  std::vector<Table::Column> columns = {{"TEAM"}, {"VENDOR"}};
  for (const char* name : {"MIN", "MAX", "USED", "LEAVING", "HELD", "BORROWED", "RECLAIMED", "GAVE BACK"})
    columns.push_back({name, Align::kRight});
  Table table(std::move(columns));
  std::map<std::string_view, int> depths;
  const int shown = static_cast<int>(std::min<size_t>(usage.teams_size(), context.list_limit()));
  for (int i = 0; i < shown; ++i) {
    const v1::TeamUsage& team = usage.teams(i);
    const auto parent = depths.find(team.parent());
    const int depth = depths[team.name()] = parent == depths.end() ? 0 : parent->second + 1;
    AddTeamRows(table, team, depth, with_reclaims);
  }
  if (shown < usage.teams_size())
    table.Note(absl::StrCat("and ", usage.teams_size() - shown, " more; --all lists them"));
  context.terminal.Heading("Teams, in cards");
  table.Print(context.terminal);
}

void PrintBrokenQuotas(const Context& context, const v1::GetUsageResponse& usage) {
  size_t count = 0;
  for (const v1::TeamUsage& team : usage.teams()) {
    if (team.problem().empty()) continue;
    if (count == 0) context.terminal.Heading("Broken quotas, whose pods evict nobody");
    if (++count <= context.list_limit())
      context.terminal.Paragraph(Text(team.name(), Tone::kBad) + ": " + team.problem(), Spaces(2));
  }
  if (count > context.list_limit())
    context.terminal.Line(absl::StrCat("  and ", count - context.list_limit(), " more; --all lists them"));
}

}  // namespace

void PrintTeams(const Context& context, const v1::GetUsageResponse& usage) {
  if (usage.teams().empty()) return;
  PrintTeamTree(context, usage);
  PrintBrokenQuotas(context, usage);
}

}  // namespace cardroom::ctl
