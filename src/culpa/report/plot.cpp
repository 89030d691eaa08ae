#include "culpa/report/plot.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace culpa {
namespace {

constexpr double kLeft = 62;
constexpr double kRight = 14;
constexpr double kTop = 10;
constexpr double kBottom = 42;
constexpr int kMostTicks = 6;

/// The smallest of 1, 2 and 5 times a power of ten that is at least `least`.
double round_step(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5})
    if (factor * power >= least)
      return factor * power;
  return 10 * power;
}

} // namespace

double Axis::share(double value) const { return std::clamp((value - low) / (high - low), 0., 1.); }

Axis linear_axis(std::string title, double low, double high) {
  // Within these bounds no difference overflows, and no step underflows.
  constexpr double kLargest = std::numeric_limits<double>::max() / 4;
  constexpr double kSmallest = 1e-300;
  low = std::clamp(low, -kLargest, kLargest);
  high = std::clamp(high, -kLargest, kLargest);
  const double magnitude = std::max(std::abs(low), std::abs(high));
  // Ticks on a narrower range than this would all read the same.
  const double margin = magnitude < kSmallest ? 1 : std::max(0.06 * (high - low), 5e-3 * magnitude);

  Axis axis{std::move(title), low - margin, high + margin};
  const double step = round_step((axis.high - axis.low) / kMostTicks);
  for (auto k = static_cast<int64_t>(std::ceil(axis.low / step));
       static_cast<double>(k) * step <= axis.high; ++k) {
    const double value = static_cast<double>(k) * step;
    axis.ticks.push_back({value, fmt::format("{:.4g}", value)});
  }
  return axis;
}

Axis index_axis(std::string title, int64_t count, int64_t first) {
  Axis axis{std::move(title), 0, static_cast<double>(count)};
  const auto step = static_cast<int64_t>(round_step(std::max(1., axis.high / kMostTicks)));
  for (int64_t number = 0; number < first + count; number += step)
    if (number >= first)
      axis.ticks.push_back({static_cast<double>(number - first) + 0.5, std::to_string(number)});
  return axis;
}

double Plot::x(double value) const {
  return kLeft + across.share(value) * (width - kLeft - kRight);
}

double Plot::y(double value) const {
  return height - kBottom - up.share(value) * (height - kTop - kBottom);
}

Markup Plot::around(const Markup& marks, std::string_view description) const {
  const double right = width - kRight, bottom = height - kBottom;
  Markup grid, labels;
  for (const auto& [value, label] : up.ticks) {
    grid += markup("M{} {:.1f}H{}", kLeft, y(value), right);
    labels +=
        markup(R"(<text class="end" x="{}" y="{:.1f}">{}</text>)", kLeft - 6, y(value) + 4, label);
  }
  for (const auto& [value, label] : across.ticks) {
    grid += markup("M{:.1f} {}V{}", x(value), kTop, bottom);
    labels += markup(R"(<text x="{:.1f}" y="{}">{}</text>)", x(value), bottom + 16, label);
  }
  labels +=
      markup(R"(<text x="{}" y="{}">{}</text>)", (kLeft + right) / 2, height - 6, across.title);
  labels += markup(R"svg(<text transform="translate(11 {}) rotate(-90)">{}</text>)svg",
                   (kTop + bottom) / 2, up.title);
  return markup(R"(<svg class="plot" viewBox="0 0 {} {}" role="img" aria-label="{}">)"
                R"(<path class="grid" d="{}"/><path d="M{} {}H{}V{}H{}z"/>{}{}</svg>)",
                width, height, description, grid, kLeft, kTop, right, bottom, kLeft, labels, marks);
}

Markup legend_key(std::string_view look, std::string_view meaning) {
  return markup(R"(<span class="key"><i class="{}"></i>{}</span>)", look, meaning);
}

} // namespace culpa
