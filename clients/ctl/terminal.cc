#include "clients/ctl/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"

namespace cardroom::ctl {
namespace {

constexpr int kMinWidth = 60;
constexpr absl::Duration kFirstDraw = absl::Milliseconds(300);
constexpr absl::Duration kRedraw = absl::Milliseconds(100);
constexpr std::string_view kEraseLine = "\r\033[K";

std::string_view Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool TakesEscapes(int descriptor) { return isatty(descriptor) == 1 && Environment("TERM") != "dumb"; }

int Columns(int descriptor) {
  winsize size{};
  return ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col != 0 ? size.ws_col : kMaxWidth;
}

void Tell(const Text& label, const std::string& message) {
  Terminal terminal = Terminal::Detect(std::cerr, STDERR_FILENO);
  Text lead = label + " ";
  for (const std::string& line : std::vector<std::string>(absl::StrSplit(message, '\n'))) {
    terminal.Line(std::exchange(lead, {}) + line);
  }
}

}  // namespace

Terminal Terminal::Detect(std::ostream& out, int descriptor) {
  const bool color = TakesEscapes(descriptor) && Environment("NO_COLOR").empty();
  return {out, color, std::clamp(Columns(descriptor), kMinWidth, kMaxWidth)};
}

void Terminal::Line(const Text& text) {
  std::string line = text.Render(color_);
  out_ << line.erase(line.find_last_not_of(' ') + 1) << '\n';
}

void Terminal::Paragraph(const Text& text, const Text& lead) {
  Text before = lead;
  for (const Text& line : text.Wrap(width_ - lead.width())) {
    Line(before + line);
    before = Spaces(lead.width());
  }
}

void Terminal::Heading(const std::string& title) {
  Line();
  Line({title, Tone::kStrong});
}

void Note(const std::string& message) { Tell({"note:", Tone::kFaint}, message); }

void Warn(const std::string& message) { Tell({"warning:", Tone::kWarning}, message); }

void ReportError(const std::string& message) { Tell({"error:", Tone::kBad}, message); }

ProgressLine::ProgressLine()
    : next_draw_(TakesEscapes(STDERR_FILENO) ? absl::Now() + kFirstDraw : absl::InfiniteFuture()) {}

void ProgressLine::Show(std::string_view label, int64_t done, int64_t total) {
  const absl::Time now = absl::Now();
  if (now < next_draw_) return;
  next_draw_ = now + kRedraw;
  std::string line;
  if (total > 0) {
    const int64_t percent = std::clamp<int64_t>(done * 100 / total, 0, 100);
    line = absl::StrFormat("[%-20s] %3d%%  ", std::string(percent / 5, '='), percent);
  }
  line += label;
  // A line that wraps cannot be erased.
  std::cerr << kEraseLine << Text(line.substr(0, Columns(STDERR_FILENO) - 1)).Render(false) << std::flush;
  drawn_ = true;
}

void ProgressLine::Clear() {
  if (drawn_) std::cerr << kEraseLine << std::flush;
  drawn_ = false;
}

}  // namespace cardroom::ctl
