#include "clients/simulate/sheet.h"

#include <csv.h>

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "adapters/documents/input.h"
#include "adapters/documents/printable.h"
#include "core/base/status.h"

namespace cardroom::simulate {
namespace {

using Row = Sheet::Row;

constexpr size_t kMaxBytes = size_t{256} << 20;
constexpr size_t kLinesBeforeHeader = 20;

// As UTF-8 with plain line ends and spaces, and without byte order marks.
absl::StatusOr<std::string> ReadText(const std::string& path) {
  absl::StatusOr<documents::Input> input = documents::Input::Open(path);
  if (!input.ok()) return absl::InvalidArgumentError(input.status().message());
  std::string text;
  for (std::string_view part = input->Peek(); !part.empty(); part = input->Peek()) {
    if (text.size() + part.size() > kMaxBytes) return absl::InvalidArgumentError("it is larger than 256 MiB");
    text += part;
    input->Skip(part.size());
  }
  if (!input->status().ok()) return absl::InvalidArgumentError(input->status().message());
  if (text.ends_with('\x1A')) text.pop_back();
  return absl::StrReplaceAll(text, {{"\xEF\xBB\xBF", ""}, {"\r\n", "\n"}, {"\r", "\n"}, {"\xC2\xA0", " "}});
}

struct Parsed {
  std::vector<Row> rows;  // Without the empty ones.
  Row next = {1, {}};
  int line = 1;
  bool unclosed = false;  // `next` opens a quote that never ends.
};

void OnCell(void* text, size_t size, void* into) {
  const absl::string_view cell(static_cast<const char*>(text), size);
  static_cast<Parsed*>(into)->next.cells.emplace_back(absl::StripAsciiWhitespace(cell));
}

void OnRow(int /*terminator*/, void* into) {
  Parsed& parsed = *static_cast<Parsed*>(into);
  if (!std::ranges::all_of(parsed.next.cells, &std::string::empty))
    parsed.rows.push_back(std::move(parsed.next));
  parsed.next = {parsed.line + 1, {}};
}

Parsed Parse(std::string_view text, char separator, size_t most_rows) {
  csv_parser parser;
  csv_init(&parser, CSV_REPALL_NL);
  csv_set_delim(&parser, static_cast<unsigned char>(separator));
  csv_set_space_func(&parser, [](unsigned char c) { return int{c == ' '}; });
  Parsed parsed;
  for (; !text.empty() && parsed.rows.size() < most_rows; ++parsed.line) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    csv_parse(&parser, line.data(), line.size(), OnCell, OnRow, &parsed);
    csv_parse(&parser, "\n", 1, OnCell, OnRow, &parsed);
  }
  parsed.unclosed = parsed.next.line != parsed.line;
  csv_free(&parser);
  return parsed;
}

// "CPU milli" and "# cpu-milli" are "cpu_milli".
std::vector<std::string> AsHeader(const Row& row) {
  std::vector<std::string> names;
  for (const std::string& cell : row.cells) {
    std::string& name = names.emplace_back();
    for (const char c : cell) {
      if (absl::ascii_isalnum(static_cast<unsigned char>(c))) {
        name += absl::ascii_tolower(static_cast<unsigned char>(c));
      } else if (!name.empty() && name.back() != '_') {
        name += '_';
      }
    }
    if (name.ends_with('_')) name.pop_back();
  }
  return names;
}

// The line and separator that name the most of the required columns.
struct Header {
  char separator = ',';
  size_t row = 0;
  int line = 1;
  std::vector<std::string> missing;
};

Header FindHeader(std::string_view text, const std::vector<std::string>& required) {
  Header best{.missing = required};
  for (const char separator : {',', ';', '\t', '|'}) {
    const std::vector<Row> rows = Parse(text, separator, kLinesBeforeHeader).rows;
    for (size_t i = 0; i < rows.size(); ++i) {
      std::vector<std::string> missing = required;
      for (const std::string& name : AsHeader(rows[i])) std::erase(missing, name);
      if (missing.size() < best.missing.size()) best = {separator, i, rows[i].line, std::move(missing)};
    }
  }
  return best;
}

}  // namespace

absl::StatusOr<Sheet> Sheet::Read(const std::string& path, const std::vector<std::string>& required,
                                  const std::vector<std::string>& optional) {
  Sheet sheet;
  sheet.name_ = documents::Printable(path);
  const auto refuse = [&](const auto&... parts) {
    return absl::InvalidArgumentError(absl::StrCat(sheet.name_, parts...));
  };
  const absl::StatusOr<std::string> read = ReadText(path);
  if (!read.ok()) return refuse(": ", read.status().message());
  const std::string& text = *read;
  if (text.find('\0') != std::string::npos) return refuse(": it is not text; unpack it, or save it as CSV");
  const Header header = FindHeader(text, required);
  if (!header.missing.empty()) {
    return refuse(":", header.line, ": no column named ", absl::StrJoin(header.missing, " or "),
                  "; expected a header with ", absl::StrJoin(required, ","), " and optionally ",
                  absl::StrJoin(optional, ","));
  }
  Parsed parsed = Parse(text, header.separator, SIZE_MAX);
  if (parsed.unclosed) return refuse(":", parsed.next.line, ": a quote is never closed");
  sheet.header_ = AsHeader(parsed.rows[header.row]);
  for (const auto* names : {&required, &optional}) {
    for (const std::string& name : *names) {
      if (std::ranges::count(sheet.header_, name) > 1)
        return refuse(":", header.line, ": two columns are named ", name);
    }
  }
  CARDROOM_RETURN_IF_ERROR(sheet.Take(std::move(parsed.rows), header.row));
  if (sheet.rows_.empty()) return refuse(": there are no rows below the header");
  return sheet;
}

absl::Status Sheet::Take(std::vector<Row> rows, size_t header) {
  for (size_t i = header + 1; i < rows.size(); ++i) {
    Row& row = rows[i];
    if ((row.cells.front().starts_with('#') && row.cells.size() != header_.size()) ||
        row.cells == rows[header].cells)
      continue;
    const std::string first = AsHeader({0, {row.cells.front()}}).front();
    if (i + 1 == rows.size() && (first == "total" || first == "totals" || first == "sum")) {
      return absl::InvalidArgumentError(
          absl::StrCat(name_, ":", row.line, ": this looks like a row of totals; remove it"));
    }
    while (row.cells.size() > header_.size() && row.cells.back().empty()) row.cells.pop_back();
    if (row.cells.size() > header_.size()) {
      return absl::InvalidArgumentError(absl::StrCat(name_, ":", row.line, ": ", row.cells.size(),
                                                     " cells, but the header has ", header_.size(),
                                                     "; quote a cell that holds the separator"));
    }
    rows_.push_back(std::move(row));
  }
  return absl::OkStatus();
}

std::string_view Sheet::Text(const Row& row, std::string_view column) const {
  const auto at = static_cast<size_t>(std::ranges::find(header_, column) - header_.begin());
  return at < row.cells.size() ? std::string_view(row.cells[at]) : std::string_view();
}

absl::StatusOr<int64_t> Sheet::Number(const Row& row, std::string_view column, int64_t most) const {
  const std::string text(Text(row, column));
  // 12.000 is twelve in some places and twelve thousand in others.
  const size_t point = text.find('.');
  const bool grouped = point <= 3 && text.size() == point + 4 && text[0] != '0';
  double value = 0;
  if (!grouped && text.find_first_of("xX") == std::string::npos && absl::SimpleAtod(text, &value) &&
      value >= 0 && value <= static_cast<double>(most) && value == std::floor(value)) {
    return static_cast<int64_t>(value);
  }
  return Error(row, column,
               absl::StrCat("expected a whole number from 0 to ", most, " in plain digits, found ",
                            text.empty() ? "nothing" : documents::Quoted(text)));
}

absl::Status Sheet::Error(const Row& row, std::string_view column, const std::string& problem) const {
  return absl::InvalidArgumentError(
      absl::StrCat(name_, ":", row.line, ": column ", std::string(column), ": ", problem));
}

}  // namespace cardroom::simulate
