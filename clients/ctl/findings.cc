#include "clients/ctl/findings.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"

namespace cardroom::ctl {
namespace {

using doctor::Finding;
using doctor::Severity;

constexpr int kCheckColumn = 9;
constexpr int kTextColumn = 21;

Text Label(Severity severity) {
  if (severity == Severity::kProblem) return {"PROBLEM", Tone::kBad};
  return severity == Severity::kWarning ? Text("WARNING", Tone::kWarning) : Text("OK", Tone::kGood);
}

Text Padded(const Text& text, int width) { return text + Spaces(width - text.width()); }

int64_t CountOf(std::span<const Finding> findings, Severity severity) {
  return std::ranges::count(findings, severity, &Finding::severity);
}

}  // namespace

bool HasProblem(std::span<const Finding> findings) { return CountOf(findings, Severity::kProblem) > 0; }

void PrintFindings(Terminal& terminal, std::span<const Finding> findings, size_t limit) {
  const Text indent = Spaces(kTextColumn);
  for (const Finding& finding : findings) {
    const Text lead = Padded(Padded(Label(finding.severity), kCheckColumn) + finding.check, kTextColumn);
    terminal.Paragraph({finding.summary, finding.advice.empty() ? Tone::kPlain : Tone::kStrong}, lead);
    const size_t shown = std::min(finding.items.size(), limit);
    for (size_t i = 0; i < shown; ++i) terminal.Paragraph(finding.items[i], indent + "- ");
    if (shown < finding.items.size()) {
      terminal.Line(indent + absl::StrCat("- and ", finding.items.size() - shown, " more; --all lists them"));
    }
    if (!finding.advice.empty()) terminal.Paragraph(finding.advice, indent);
  }
  terminal.Line();
  terminal.Line(Counted(CountOf(findings, Severity::kProblem), "problem") + ", " +
                Counted(CountOf(findings, Severity::kWarning), "warning") + ". Nothing was changed.");
}

void PrintFindingsJson(std::ostream& out, std::span<const Finding> findings) {
  using Json = nlohmann::ordered_json;
  Json list = Json::array();
  for (const Finding& finding : findings) {
    list.push_back({{"check", finding.check},
                    {"severity", Label(finding.severity).Render(/*color=*/false)},
                    {"summary", finding.summary},
                    {"items", finding.items},
                    {"advice", finding.advice}});
  }
  out << Json{{"findings", list}}.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) << '\n';
}

}  // namespace cardroom::ctl
