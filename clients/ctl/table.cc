#include "clients/ctl/table.h"

#include <algorithm>
#include <utility>

namespace cardroom::ctl {
namespace {

constexpr int kGap = 2;
constexpr int kNarrowestWrap = 20;

}  // namespace

Table::Table(std::vector<Column> columns, int indent) : columns_(std::move(columns)), indent_(indent) {}

void Table::Row(std::vector<Text> cells) {
  cells.resize(columns_.size());
  entries_.push_back({.cells = std::move(cells)});
}

void Table::Note(Text text, Text lead) {
  entries_.push_back({.note = std::move(text), .lead = std::move(lead)});
}

std::vector<int> Table::Widths(const std::vector<Text>& heading) const {
  std::vector<int> widths(columns_.size());
  for (const Entry& entry : entries_) {
    for (size_t i = 0; i < entry.cells.size(); ++i) widths[i] = std::max(widths[i], entry.cells[i].width());
  }
  for (size_t i = 0; i < widths.size(); ++i) {
    if (widths[i] != 0) widths[i] = std::max(widths[i], heading[i].width());
    widths[i] = std::max(widths[i], columns_[i].min_width);
  }
  return widths;
}

void Table::PrintRow(Terminal& terminal, const std::vector<Text>& cells,
                     const std::vector<int>& widths) const {
  Text line = Spaces(indent_);
  for (size_t i = 0; i + 1 < cells.size(); ++i) {
    if (widths[i] == 0) continue;
    const Text padding = Spaces(widths[i] - cells[i].width());
    line += (columns_[i].align == Align::kRight ? padding + cells[i] : cells[i] + padding) + Spaces(kGap);
  }
  const Text& last = cells.back();
  const int room = terminal.width() - line.width();
  if (widths.back() == 0 || last.empty()) {
    terminal.Line(line);
  } else if (columns_.back().align == Align::kRight) {
    terminal.Line(line + Spaces(widths.back() - last.width()) + last);
  } else if (room >= std::min(kNarrowestWrap, widths.back())) {
    terminal.Paragraph(last, line);
  } else {
    terminal.Line(line);
    terminal.Paragraph(last, Spaces(indent_ + 2 * kGap));
  }
}

void Table::Print(Terminal& terminal) const {
  std::vector<Text> heading;
  for (const Column& column : columns_) heading.emplace_back(column.title, Tone::kFaint);
  const std::vector<int> widths = Widths(heading);
  if (!std::ranges::all_of(heading, &Text::empty)) PrintRow(terminal, heading, widths);
  for (const Entry& entry : entries_) {
    if (entry.cells.empty()) {
      terminal.Paragraph(entry.note, entry.lead);
    } else {
      PrintRow(terminal, entry.cells, widths);
    }
  }
}

}  // namespace cardroom::ctl
