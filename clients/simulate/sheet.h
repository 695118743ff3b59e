// A CSV file as people and spreadsheets save it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace cardroom::simulate {

// UTF-8 or UTF-16, with any line ending, separated by commas, semicolons, tabs or bars. The header is the
// first line that names the required columns, in any order, case and spacing. Empty rows, rows that begin
// with # and repeats of the header are skipped.
class Sheet {
 public:
  struct Row {
    int line = 0;
    std::vector<std::string> cells;
  };

  // Column names are given in lower case, as in "cpu_milli".
  static absl::StatusOr<Sheet> Read(const std::string& path, const std::vector<std::string>& required,
                                    const std::vector<std::string>& optional);

  const std::vector<Row>& rows() const { return rows_; }
  bool Has(std::string_view column) const { return std::ranges::count(header_, column) > 0; }

  // Empty if there is no such column.
  std::string_view Text(const Row& row, std::string_view column) const;
  absl::StatusOr<int64_t> Number(const Row& row, std::string_view column, int64_t most) const;
  // "FILE:LINE: column NAME: problem".
  absl::Status Error(const Row& row, std::string_view column, const std::string& problem) const;

 private:
  absl::Status Take(std::vector<Row> rows, size_t header);

  std::string name_;
  std::vector<std::string> header_;
  std::vector<Row> rows_;
};

}  // namespace cardroom::simulate
