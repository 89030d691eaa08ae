#include <algorithm>
#include <cmath>
#include <limits>

#include "culpa/report/figures.h"
#include "culpa/report/plot.h"
#include "culpa/report/table.h"

namespace culpa {
namespace {

constexpr double kTrendWidth = 1000;
constexpr double kTrendHeight = 230;
/// Past this many rows, neighbours share a mark, which shows the worst of them.
constexpr size_t kMostMarks = 240;
constexpr int kMostDecadeTicks = 5;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Point {
  size_t row = 0;
  double value = 0;
};

/// A run of neighbouring rows.
struct Bucket {
  size_t begin = 0;
  size_t end = 0;
  std::optional<Point> local;
  std::optional<Point> accumulated;
  /// The worst of those that fail alone, which need not be the worst of all.
  std::optional<Point> failing;
};

using Reading = std::optional<double> (*)(const Row::Measure&);

std::optional<double> noise_score(const Row::Measure& measure) {
  return is_measured(measure) && measure.verdict != "measured" ? std::optional(measure.rms_score)
                                                               : std::nullopt;
}

std::optional<double> relative_error(const Row::Measure& measure) {
  return is_measured(measure) ? std::optional(measure.relative_rms_error) : std::nullopt;
}

void keep_worst(std::optional<Point>& kept, size_t row, std::optional<double> value) {
  if (value && std::isnan(*value))
    value = kInfinity;
  if (value && (!kept || *value > kept->value))
    kept = {row, *value};
}

std::vector<Bucket> buckets_of(const Report& report, Reading read) {
  const size_t rows = report.rows.size(), count = std::min(rows, kMostMarks);
  std::vector<Bucket> buckets;
  for (size_t k = 0; k < count; ++k) {
    Bucket& bucket = buckets.emplace_back(Bucket{k * rows / count, (k + 1) * rows / count});
    for (size_t at = bucket.begin; at < bucket.end; ++at) {
      const Row& row = report.rows[at];
      keep_worst(bucket.local, at, read(row.local));
      keep_worst(bucket.accumulated, at, read(row.accumulated));
      if (const Row::Measure& judged = report.diff ? row.accumulated : row.local;
          judged.verdict == "fail")
        keep_worst(bucket.failing, at, read(judged));
    }
  }
  return buckets;
}

/// Over the values' logarithms, with zero at the bottom and, if it occurs, infinity at the top.
Axis decade_axis(std::string title, const std::vector<double>& values) {
  std::vector<double> exponents;
  for (const double value : values)
    if (value > 0 && value < kInfinity)
      exponents.push_back(std::log10(value));
  const int low = exponents.empty() ? 0 : static_cast<int>(std::floor(std::ranges::min(exponents)));
  const int high = exponents.empty() ? 0 : static_cast<int>(std::ceil(std::ranges::max(exponents)));
  const int step = (high - low) / kMostDecadeTicks + 1;

  Axis axis{std::move(title), static_cast<double>(low - step), high + step / 4.};
  axis.ticks.push_back({axis.low, "0"});
  for (int exponent = low; exponent <= high; ++exponent)
    if (exponent % step == 0)
      axis.ticks.push_back({static_cast<double>(exponent),
                            std::abs(exponent) <= 3 ? fmt::format("{:g}", std::pow(10, exponent))
                                                    : fmt::format("1e{}", exponent)});
  if (std::ranges::find(values, kInfinity) != values.end()) {
    axis.high = high + step;
    axis.ticks.push_back({axis.high, "inf"});
  }
  return axis;
}

/// The strip that names a bucket's worst row when pointed at, and leads to it in the table.
Markup draw_strip(const Report& report, const Plot& plot, const Bucket& bucket) {
  Markup tip;
  for (const auto& [side, point] :
       {std::pair("added here", bucket.local), {"so far", bucket.accumulated}})
    if (point)
      tip +=
          markup("{}: {:.3g} {}\n", shorten(report.rows[point->row].name, 120), point->value, side);
  if (tip.empty())
    return {};
  const Point& worst = bucket.failing ? *bucket.failing
                       : bucket.local ? *bucket.local
                                      : *bucket.accumulated;
  const double left = plot.x(static_cast<double>(bucket.begin)), top = plot.y(kInfinity);
  return markup(R"(<rect class="strip" data-row="{}" x="{:.1f}" y="{}" width="{:.1f}" )"
                R"(height="{}"><title>{}</title></rect>)",
                worst.row, left, top, plot.x(static_cast<double>(bucket.end)) - left,
                plot.y(-kInfinity) - top, tip);
}

Markup draw_trend(const Report& report, Reading read, std::string_view caption,
                  std::string axis_title) {
  const std::vector<Bucket> buckets = buckets_of(report, read);
  std::vector<double> values;
  for (const Bucket& bucket : buckets)
    for (const std::optional<Point>& point : {bucket.local, bucket.accumulated, bucket.failing})
      if (point)
        values.push_back(point->value);
  if (values.empty())
    return {};
  const bool shows_noise = read == noise_score;
  if (shows_noise)
    values.push_back(1);
  const Plot plot{kTrendWidth, kTrendHeight,
                  index_axis(row_unit(report), static_cast<int64_t>(report.rows.size()), 1),
                  decade_axis(std::move(axis_title), values)};

  const auto at = [&](const Point& point) {
    return markup("{:.1f} {:.1f}", plot.x(static_cast<double>(point.row) + 0.5),
                  plot.y(std::log10(point.value)));
  };
  Markup line, local, failing, strips;
  for (const Bucket& bucket : buckets) {
    if (bucket.accumulated)
      line += markup("{}{}h0", line.empty() ? "M" : "L", at(*bucket.accumulated));
    if (bucket.local)
      local += markup("M{}h0", at(*bucket.local));
    if (bucket.failing)
      failing += markup("M{}h0", at(*bucket.failing));
    strips += draw_strip(report, plot, bucket);
  }
  Markup noise =
      shows_noise ? markup("M{} {:.1f}H{}", plot.x(0), plot.y(0), plot.x(kInfinity)) : Markup();

  Markup marks, legend;
  for (const auto& [path, look, meaning] : {std::tuple(&noise, "guide", "rounding noise"),
                                            {&line, "accumulated", "error so far"},
                                            {&local, "dots close", "error added here"},
                                            {&failing, "dots failing", "fails"}})
    if (!path->empty()) {
      marks += markup(R"(<path class="{}" d="{}"/>)", look, *path);
      legend += legend_key(look, meaning);
    }
  marks += strips;
  return markup(R"(<figure class="trend"><figcaption>{}</figcaption><div class="scrolls">{}</div>)"
                R"(<div class="legend">{}</div></figure>)",
                caption, plot.around(marks, caption), legend);
}

} // namespace

Markup draw_trends(const Report& report) {
  Markup figures;
  if (!report.diff && !report.conversion && !report.alignment) // These measure no inner noise.
    figures += draw_trend(report, noise_score, "Error against noise", "RMS error / noise");
  figures += draw_trend(report, relative_error, "Relative error", "RMS error / RMS value");
  return figures;
}

} // namespace culpa
