#include "clients/simulate/plot.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "adapters/documents/printable.h"

namespace cardroom::simulate {
namespace {

constexpr int kWidth = 900;
// Okabe and Ito's, which stay apart for the colour-blind.
constexpr std::array<const char*, 5> kColors = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"};
constexpr const char* kGrid = "#e2e2e2";
constexpr const char* kFaint = "#666666";

const char* ColorOf(size_t series) { return kColors[series % kColors.size()]; }

class Svg {
 public:
  Svg(int height, std::string_view title, std::string_view caption) {
    text_ = absl::StrFormat(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%1$d\" height=\"%2$d\" viewBox=\"0 0 %1$d %2$d\" "
        "font-family=\"sans-serif\" font-size=\"13\" role=\"img\">\n<title>%3$s</title>\n"
        "<rect width=\"%1$d\" height=\"%2$d\" fill=\"white\"/>\n"
        "<text x=\"20\" y=\"28\" font-size=\"17\" font-weight=\"bold\">%3$s</text>\n",
        kWidth, height, Escaped(title));
    Label(20, 49, caption, "start", kFaint);
  }

  void Label(double x, double y, std::string_view text, const char* anchor, const char* color = "black") {
    absl::StrAppendFormat(&text_, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\" fill=\"%s\">%s</text>\n", x,
                          y, anchor, color, Escaped(text));
  }
  void Line(const std::vector<std::pair<double, double>>& points, const char* color, double width) {
    absl::StrAppendFormat(&text_, "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"%g\" points=\"",
                          color, width);
    for (const auto& [x, y] : points) absl::StrAppendFormat(&text_, "%.1f,%.1f ", x, y);
    text_ += "\"/>\n";
  }
  void Box(double x, double y, double width, double height, const char* color) {
    absl::StrAppendFormat(&text_,
                          "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"%s\"/>\n", x, y,
                          width, height, color);
  }
  std::string Finish() const { return text_ + "</svg>\n"; }

 private:
  // A caption holds file names. XML has no way to write U+FFFE and U+FFFF.
  static std::string Escaped(std::string_view text) {
    return absl::StrReplaceAll(
        documents::Printable(text, 130),
        {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\xEF\xBF\xBE", "?"}, {"\xEF\xBF\xBF", "?"}});
  }

  std::string text_;
};

struct Axis {
  int from = 0;
  int to = 0;
  double first_pixel = 0;
  double last_pixel = 0;

  double At(double value) const {
    return first_pixel + (last_pixel - first_pixel) * (value - from) / (to - from);
  }
  std::vector<int> Ticks() const {
    const int span = to - from;
    const int step = span > 70 ? 20 : span > 30 ? 10 : span > 16 ? 5 : 2;
    std::vector<int> ticks;
    for (int tick = (from + step - 1) / step * step; tick <= to; tick += step) ticks.push_back(tick);
    return ticks;
  }
};

void DrawCurves(const std::vector<PackingResult>& results, const Axis& x, const Axis& y, const char* heading,
                Svg& svg) {
  svg.Label(x.first_pixel, y.last_pixel - 12, heading, "start");
  svg.Label((x.first_pixel + x.last_pixel) / 2, y.first_pixel + 40, "GPU asked for so far, % of the cluster",
            "middle");
  for (const int tick : x.Ticks()) {
    svg.Line({{x.At(tick), y.first_pixel}, {x.At(tick), y.last_pixel}}, kGrid, 1);
    svg.Label(x.At(tick), y.first_pixel + 18, std::to_string(tick), "middle", kFaint);
  }
  for (const int tick : y.Ticks()) {
    svg.Line({{x.first_pixel, y.At(tick)}, {x.last_pixel, y.At(tick)}}, kGrid, 1);
    svg.Label(x.first_pixel - 8, y.At(tick) + 4, std::to_string(tick), "end", kFaint);
  }
  for (size_t i = results.size(); i-- > 0;) {
    std::vector<std::pair<double, double>> points;
    for (int load = x.from; load <= x.to; ++load)
      points.emplace_back(x.At(load), y.At(results[i].allocated[load].Mean()));
    svg.Line(points, ColorOf(i), 2);
  }
}

}  // namespace

std::string PlotPacking(const std::vector<PackingResult>& results, std::string_view caption) {
  constexpr int kCloseUpFrom = 85;
  Svg svg(450, "GPU allocated against arrived load", caption);
  double least = 100;
  double most = 0;
  for (const PackingResult& result : results) {
    least = std::min(least, result.allocated[kCloseUpFrom].Mean());
    most = std::max(most, result.allocated[kFinalLoad].Mean());
  }
  const int bottom = std::min(static_cast<int>(least / 2) * 2, 98);
  const int top = std::clamp(static_cast<int>(std::ceil(most / 2)) * 2, bottom + 2, 100);
  DrawCurves(results, {0, kFinalLoad, 55, 370}, {0, 100, 390, 95}, "GPU allocated, %", svg);
  DrawCurves(results, {kCloseUpFrom, kFinalLoad, 430, 730}, {bottom, top, 390, 95}, "The end, enlarged", svg);
  svg.Label(880, 83, "At 100% arrived", "end");
  for (size_t i = 0; i < results.size(); ++i) {
    const double y = 110 + 22 * static_cast<double>(i);
    svg.Line({{750, y - 4}, {768, y - 4}}, ColorOf(i), 3);
    svg.Label(774, y, results[i].policy, "start");
    svg.Label(880, y, absl::StrFormat("%.2f", results[i].allocated[100].Mean()), "end");
  }
  return svg.Finish();
}

std::string PlotPreemption(const std::vector<PreemptionResult>& results, std::string_view caption) {
  struct Panel {
    const char* heading;
    Sample PreemptionResult::*figure;
    int decimals;
  };
  constexpr std::array<Panel, 3> kPanels = {
      {{"GPU-hours lost to eviction", &PreemptionResult::lost_gpu_hours, 0},
       {"Victims", &PreemptionResult::victims, 0},
       {"Mean wait of urgent jobs, s", &PreemptionResult::urgent_wait_mean_seconds, 1}}};
  constexpr double kLongestBar = 180;
  const auto top_of = [](size_t row) { return 98 + 30 * static_cast<double>(row); };
  Svg svg(static_cast<int>(top_of(results.size())) + 14, "What preemption costs (less is better)", caption);
  for (size_t i = 0; i < results.size(); ++i) svg.Label(125, top_of(i) + 15, results[i].policy, "end");
  double left = 137;
  for (const Panel& panel : kPanels) {
    svg.Label(left, 86, panel.heading, "start");
    double most = 1;
    for (const PreemptionResult& result : results) most = std::max(most, (result.*panel.figure).Mean());
    for (size_t i = 0; i < results.size(); ++i) {
      const double value = (results[i].*panel.figure).Mean();
      svg.Box(left, top_of(i), kLongestBar * value / most, 21, ColorOf(i));
      svg.Label(left + kLongestBar * value / most + 6, top_of(i) + 15,
                absl::StrFormat("%.*f", panel.decimals, value), "start");
    }
    left += 252;
  }
  return svg.Finish();
}

}  // namespace cardroom::simulate
