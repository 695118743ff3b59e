// Where the output goes, and what it can show.
#pragma once

#include <ostream>
#include <string_view>

#include "absl/time/time.h"
#include "clients/ctl/text.h"

namespace cardroom::ctl {

// The widest that output gets, on a terminal or not.
inline constexpr int kMaxWidth = 100;

class Terminal {
 public:
  Terminal(std::ostream& out, bool color, int width) : out_(out), color_(color), width_(width) {}

  // Colour only if `descriptor` is a terminal that is not dumb, and NO_COLOR is unset or empty.
  static Terminal Detect(std::ostream& out, int descriptor);

  int width() const { return width_; }

  // As it is.
  void Line(const Text& text = {});
  // Wrapped, with `lead` before the first line and as many spaces before the others.
  void Paragraph(const Text& text, const Text& lead = {});
  // After an empty line.
  void Heading(const std::string& title);
  void Flush() { out_.flush(); }

 private:
  std::ostream& out_;
  bool color_;
  int width_;
};

// On standard error. They are not wrapped, so that a message can be searched for and a command in it copied.
void Note(const std::string& message);
void Warn(const std::string& message);
void ReportError(const std::string& message);

// One line on standard error that is redrawn in place and leaves no trace. It appears only on a
// terminal, and only once the work has taken a while.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { Clear(); }

  // With a bar if `total` is positive.
  void Show(std::string_view label, int64_t done = 0, int64_t total = 0);
  void Clear();

 private:
  absl::Time next_draw_;
  bool drawn_ = false;
};

}  // namespace cardroom::ctl
