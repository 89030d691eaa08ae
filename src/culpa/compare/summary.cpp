#include "culpa/compare/summary.h"

#include <algorithm>
#include <cmath>

namespace culpa {
namespace {

double root_mean(long double squares, int64_t count) {
  return count ? static_cast<double>(std::sqrt(squares / count)) : 0;
}

long double cosine_of(const Summary& summary) {
  const long double actual = std::sqrt(summary.actual_squares);
  const long double expected = std::sqrt(summary.expected_squares);
  if (actual == 0 || expected == 0)
    return actual == expected ? 1 : 0;
  if (summary.error_squares > summary.expected_squares / 4)
    return summary.products / (actual * expected);
  // Near one, the rounding of the products would drown the angle. The law of cosines keeps it.
  const long double stretch = actual - expected;
  return 1 - (summary.error_squares - stretch * stretch) / (2 * actual * expected);
}

} // namespace

void Summary::append(const Summary& next) {
  beyond_tolerance += next.beyond_tolerance;
  nan_disagreements += next.nan_disagreements;
  infinity_disagreements += next.infinity_disagreements;
  if (first_mismatch < 0)
    first_mismatch = next.first_mismatch;
  finite += next.finite;
  keep_worse(absolute, next.absolute);
  keep_worse(relative, next.relative);
  keep_worse(ulps, next.ulps);
  error_squares += next.error_squares;
  actual_squares += next.actual_squares;
  expected_squares += next.expected_squares;
  products += next.products;
}

Comparison Summary::to_comparison(int64_t elements) const {
  return {.elements = elements,
          .mismatches = mismatches(),
          .nan_disagreements = nan_disagreements,
          .infinity_disagreements = infinity_disagreements,
          .first_mismatch = first_mismatch,
          .finite = finite,
          .absolute = absolute,
          .relative = relative,
          .ulps = ulps,
          .rms_error = root_mean(error_squares, finite),
          .rms_actual = root_mean(actual_squares, finite),
          .rms_expected = root_mean(expected_squares, finite),
          .cosine = std::clamp(static_cast<double>(cosine_of(*this)), -1.0, 1.0)};
}

} // namespace culpa
