#include "compare/oracle.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <complex>

#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

/// Holds every 64-bit integer and the square of every double.
using Number = std::complex<long double>;
static_assert(LDBL_MANT_DIG >= 64);

std::vector<Number> numbers_of(const Tensor& tensor) {
  std::vector<Number> numbers;
  if (is_integral(tensor.dtype())) {
    for (const int64_t value : to_integers(tensor))
      numbers.emplace_back(value < 0 && !is_signed(tensor.dtype()) ? value + 0x1p64L : value);
    return numbers;
  }
  const std::vector<double> parts = to_doubles(tensor);
  const bool paired = is_complex(tensor.dtype());
  for (size_t i = 0; i < parts.size(); i += paired ? 2 : 1)
    numbers.emplace_back(parts[i], paired ? parts[i + 1] : 0);
  return numbers;
}

double length(Number value) { return std::abs(std::complex<double>(value)); }
bool is_nan(Number value) { return std::isnan(value.real()) || std::isnan(value.imag()); }
bool is_infinite(Number value) { return std::isinf(value.real()) || std::isinf(value.imag()); }

} // namespace

Oracle::Oracle(const Tensor& actual, const Tensor& expected, Tolerance tolerance)
    : absolute(actual.size()), relative(actual.size()), ulps(actual.size()) {
  const DType dtype = expected.dtype();
  const std::vector<Number> actuals = numbers_of(actual), expecteds = numbers_of(expected);
  long double error_squares = 0, actual_squares = 0, expected_squares = 0, products = 0;
  comparison.elements = actual.size();
  for (int64_t i = 0; i < actual.size(); ++i) {
    const Number a = actuals[i], e = expecteds[i];
    bool is_mismatch = false;
    if (is_nan(a) || is_nan(e)) {
      is_mismatch = is_nan(a) != is_nan(e);
      comparison.nan_disagreements += is_mismatch;
    } else if (is_infinite(a) || is_infinite(e)) {
      is_mismatch = a != e;
      comparison.infinity_disagreements += is_mismatch;
    } else {
      const auto error = length(a - e);
      const double magnitude = std::min(length(e), DBL_MAX);
      is_mismatch = error > tolerance.atol + tolerance.rtol * magnitude;
      absolute[i] = error;
      relative[i] = error > 0 ? error / magnitude : 0;
      ulps[i] = is_integral(dtype) ? error : error / ulp(dtype, magnitude);
      comparison.finite += 1;
      error_squares += std::norm(Number(error));
      actual_squares += std::norm(a);
      expected_squares += std::norm(e);
      products += (a * std::conj(e)).real();
    }
    if (is_mismatch && comparison.mismatches++ == 0)
      comparison.first_mismatch = i;
  }

  const auto rms = [&](long double squares) {
    return static_cast<double>(std::sqrt(squares / std::max<int64_t>(comparison.finite, 1)));
  };
  comparison.rms_error = rms(error_squares);
  comparison.rms_actual = rms(actual_squares);
  comparison.rms_expected = rms(expected_squares);
  const long double norms = std::sqrt(actual_squares * expected_squares);
  comparison.cosine =
      static_cast<double>(norms > 0 ? products / norms : actual_squares == expected_squares);
}

} // namespace culpa
