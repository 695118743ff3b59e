// Aligned columns.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "clients/ctl/terminal.h"
#include "clients/ctl/text.h"

namespace cardroom::ctl {

enum class Align : uint8_t { kLeft, kRight };

// No cell is ever cut. The last column wraps; where the others leave it too little room, it goes on
// lines of its own below its row.
class Table {
 public:
  struct Column {
    std::string title;  // If all are empty, there is no heading.
    Align align = Align::kLeft;
    int min_width = 0;  // For tables that line up with one another.
  };

  // For notes alone.
  Table() = default;
  explicit Table(std::vector<Column> columns, int indent = 0);

  // A cell for each column, or fewer. A column without any text or least width is left out.
  void Row(std::vector<Text> cells);
  // Wrapped text between rows, which has no part in the columns' widths.
  void Note(Text text, Text lead = {});

  void Print(Terminal& terminal) const;

 private:
  struct Entry {
    std::vector<Text> cells;  // Empty for a note.
    Text note;
    Text lead;
  };
  std::vector<int> Widths(const std::vector<Text>& heading) const;
  void PrintRow(Terminal& terminal, const std::vector<Text>& cells, const std::vector<int>& widths) const;

  std::vector<Column> columns_;
  int indent_ = 0;
  std::vector<Entry> entries_;
};

}  // namespace cardroom::ctl
