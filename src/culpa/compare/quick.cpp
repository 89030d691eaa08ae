#include "culpa/compare/quick.h"

#include <array>
#include <cmath>

#include "culpa/tensor/elements.h"

namespace culpa {

bool quickly_matches(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  constexpr int64_t kMostElements = 1024;
  const DType dtype = expected.dtype();
  const bool fits_double = is_float(dtype) || (is_integral(dtype) && bit_width(dtype) < 64);
  if (actual.dtype() != dtype || actual.shape() != expected.shape() || !fits_double ||
      expected.size() > kMostElements || !(tolerance.rtol >= 0) || !(tolerance.atol >= 0))
    return false;
  std::array<double, kMostElements> got, want;
  load(actual, 0, std::span(got).first(actual.size()));
  load(expected, 0, std::span(want).first(expected.size()));
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double error = std::abs(got[i] - want[i]);
    if (!std::isfinite(error) || !(error <= tolerance.atol + tolerance.rtol * std::abs(want[i])))
      return false;
  }
  return true;
}

} // namespace culpa
