#pragma once

#include "culpa/golden/golden.h"

namespace culpa::golden {

/// The inputs at one point, and the golden's results for them.
struct PointData {
  Point point;
  Tensors inputs;
  Tensors expected;
  /// Empty, or the name of each result.
  std::vector<std::string> labels;
};

/// Passes on what the test's functions throw. Throws `Error` if the point's values take the golden
/// out of its range.
PointData make_data(const Test& test, Point point);

/// As `make_data`, for a point that the user did not choose. If there is no data, `reason` says
/// why.
std::optional<PointData> try_make_data(const Test& test, Point point,
                                       std::string* reason = nullptr);

} // namespace culpa::golden
