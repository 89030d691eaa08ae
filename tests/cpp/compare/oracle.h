#pragma once

#include <vector>

#include "culpa/compare/compare.h"

namespace culpa {

/// The comparison by its definition, with no regard for speed and no code shared with the real one.
struct Oracle {
  Oracle(const Tensor& actual, const Tensor& expected, Tolerance tolerance);

  /// Without the worst errors. The errors at every position follow instead.
  Comparison comparison;
  std::vector<double> absolute;
  std::vector<double> relative;
  std::vector<double> ulps;
};

} // namespace culpa
