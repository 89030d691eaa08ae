#include <algorithm>
#include <array>
#include <cmath>

#include "culpa/report/figures.h"
#include "culpa/report/plot.h"

namespace culpa {
namespace {

constexpr double kWidth = 360;
constexpr double kHeight = 270;

/// Errors are shaded from 1 to `kDarkest`, each shade four times the last. Those that fall below
/// get shade 0, so that rounding does not cloud the bug.
class Shades {
public:
  static constexpr int kDarkest = 5;
  static constexpr int kNonFinite = kDarkest + 1;

  explicit Shades(const Picture& picture) {
    for (const double error : picture.errors)
      if (std::isfinite(error))
        largest_ = std::max(largest_, error);
  }

  double largest() const { return largest_; }
  double faintest() const { return largest_ / std::pow(4, kDarkest); }

  int of(double error) const {
    if (!std::isfinite(error))
      return kNonFinite;
    if (error <= faintest())
      return 0;
    return std::clamp(static_cast<int>(std::ceil(std::log2(error / largest_) / 2)) + kDarkest, 1,
                      kDarkest);
  }

private:
  double largest_ = 0;
};

Markup legend_of(const Shades& shades, bool has_non_finite) {
  Markup legend;
  if (shades.largest() > 0) {
    Markup ramp;
    for (int shade = 1; shade <= Shades::kDarkest; ++shade)
      ramp += markup(R"(<i class="shade-{}"></i>)", shade);
    legend += markup(R"(<span class="key">{:.2g}<span class="ramp">{}</span>{:.3g}</span>)",
                     shades.faintest(), ramp, shades.largest());
  }
  if (has_non_finite)
    legend += legend_key(fmt::format("shade-{}", Shades::kNonFinite), "NaN or infinity");
  return legend;
}

} // namespace

Markup draw_error_map(const Picture& picture) {
  if (picture.errors.empty())
    return {};
  Plot plot{kWidth, kHeight, index_axis("last axis", picture.width, 0),
            index_axis(picture.height > 1 ? "the other axes, flattened" : "", picture.height, 0)};
  std::swap(plot.up.low, plot.up.high); // Rows count downwards, as a matrix is written.
  const Shades shades(picture);
  std::array<Markup, Shades::kNonFinite + 1> outlines;
  for (size_t row = 0; row < picture.rows; ++row) {
    const auto shade_at = [&](size_t column) {
      return shades.of(picture.errors[row * picture.columns + column]);
    };
    for (size_t start = 0, end = 0; start < picture.columns; start = end) {
      while (end < picture.columns && shade_at(end) == shade_at(start))
        ++end;
      outlines.at(shade_at(start)) += markup("M{0} {1}H{2}v1H{0}z", start, row, end);
    }
  }

  Markup cells;
  for (size_t shade = 0; shade < outlines.size(); ++shade)
    if (!outlines.at(shade).empty())
      cells += markup(R"(<path class="shade-{}" d="{}"/>)", shade, outlines.at(shade));
  const Markup map =
      markup(R"(<svg class="cells" x="{}" y="{}" width="{}" height="{}" viewBox="0 0 {} {}" )"
             R"(preserveAspectRatio="none">{}</svg>)",
             plot.x(0), plot.y(0), plot.x(plot.across.high) - plot.x(0),
             plot.y(plot.up.low) - plot.y(0), picture.columns, picture.rows, cells);
  return markup(R"(<figure class="error-map"><figcaption>Where the errors lie</figcaption>{})"
                R"(<div class="legend">{}</div></figure>)",
                plot.around(map, "The largest absolute error in each part of the tensor"),
                legend_of(shades, !outlines.back().empty()));
}

Markup draw_errors_by_value(const Picture& picture) {
  std::vector<std::pair<double, double>> pairs = picture.pairs;
  std::erase_if(pairs, [](const auto& pair) { return !std::isfinite(pair.first); });
  if (pairs.empty())
    return {};
  const double least = std::ranges::min(pairs, {}, &std::pair<double, double>::first).first;
  const double most = std::ranges::max(pairs, {}, &std::pair<double, double>::first).first;
  double low = 0, high = 0;
  for (const auto& [expected, actual] : pairs)
    if (std::isfinite(actual)) {
      low = std::min(low, actual - expected);
      high = std::max(high, actual - expected);
    }
  const Plot plot{kWidth, kHeight, linear_axis("expected", least, most),
                  linear_axis("actual - expected", low, high)};

  const Shades shades(picture);
  Markup close, off, non_finite;
  for (const auto& [expected, actual] : pairs) {
    Markup& dots = !std::isfinite(actual)                       ? non_finite
                   : shades.of(std::abs(actual - expected)) > 0 ? off
                                                                : close;
    dots += markup("M{:.1f} {:.1f}h0", plot.x(expected),
                   plot.y(std::isnan(actual) ? plot.up.high : actual - expected));
  }

  Markup marks = markup(R"(<path class="guide" d="M{:.1f} {:.1f}H{:.1f}"/>)",
                        plot.x(plot.across.low), plot.y(0), plot.x(plot.across.high));
  Markup legend = legend_key("guide", "no error");
  const std::string within = fmt::format("within {:.2g}", shades.faintest());
  for (const auto& [dots, look, meaning] : {std::tuple(&close, "close", within.c_str()),
                                            {&off, "off", "further"},
                                            {&non_finite, "non-finite", "NaN or infinity"}})
    if (!dots->empty()) {
      marks += markup(R"(<path class="dots {}" d="{}"/>)", look, *dots);
      legend += legend_key(fmt::format("dots {}", look), meaning);
    }
  return markup(
      R"(<figure class="scatter"><figcaption>The error against the expected value</figcaption>{})"
      R"(<div class="legend">{}</div></figure>)",
      plot.around(marks, "The errors of a sample of elements, by their expected values"), legend);
}

} // namespace culpa
