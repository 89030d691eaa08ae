#pragma once

#include <optional>

#include "culpa/numerics/error_bound.h"

namespace culpa {

/// The comparisons that a person would write, which a wrong result fails and rounding does not.
/// Each is unset if it would not show the error.
struct PlainTolerance {
  /// For all elements alike.
  std::optional<Tolerance> whole;
  /// The absolute error that the worst element may have.
  std::optional<double> element;
  /// How far from 1 a factor that is common to all elements may be.
  std::optional<double> factor;
};

/// `worst` is the row-major position of the element that is most wrong, and `score` is its error
/// over its noise. The figures have one or two digits.
PlainTolerance plain_tolerance(const Tensor& expected, const ErrorBound& bound, int64_t worst,
                               double score);

} // namespace culpa
