// The frame that the figures with axes share.
#pragma once

#include <vector>

#include "culpa/report/markup.h"

namespace culpa {

struct Axis {
  struct Tick {
    double value = 0;
    std::string label;
  };

  std::string title;
  double low = 0;
  double high = 1;
  std::vector<Tick> ticks;

  /// From 0 at `low` to 1 at `high`. Values beyond them stay at the ends.
  double share(double value) const;
};

/// An axis that holds finite `low` to `high` with a margin, and has ticks at round numbers.
Axis linear_axis(std::string title, double low, double high);
/// An axis over the positions 0 to `count`, with ticks at whole numbers counted from `first`.
Axis index_axis(std::string title, int64_t count, int64_t first);

struct Plot {
  double width = 0;
  double height = 0;
  Axis across;
  Axis up;

  /// From values to the SVG's coordinates.
  double x(double value) const;
  double y(double value) const;

  /// The SVG: axes and grid, with `marks` on top.
  Markup around(const Markup& marks, std::string_view description) const;
};

/// One entry of a legend. `look` is a class of the style sheet.
Markup legend_key(std::string_view look, std::string_view meaning);

} // namespace culpa
