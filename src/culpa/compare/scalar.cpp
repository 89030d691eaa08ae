#include "culpa/compare/scalar.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <limits>

#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

using Wide = long double;
using Complex = std::complex<Wide>;

bool is_nan(Wide value) { return std::isnan(value); }
bool is_nan(Complex value) { return is_nan(value.real()) || is_nan(value.imag()); }
bool is_finite(Wide value) { return std::isfinite(value); }
bool is_finite(Complex value) { return is_finite(value.real()) && is_finite(value.imag()); }
Wide dot(Wide a, Wide b) { return a * b; }
Wide dot(Complex a, Complex b) { return a.real() * b.real() + a.imag() * b.imag(); }

class Accumulator {
public:
  Accumulator(DType dtype, Tolerance tolerance) : dtype_(dtype), tolerance_(tolerance) {}

  template <typename Number>
  void add(int64_t index, Number actual, Number expected) {
    add_pair(index, actual, expected);
    if (summary_.first_mismatch < 0 && summary_.mismatches() > 0)
      summary_.first_mismatch = index;
  }

  const Summary& summary() const { return summary_; }

private:
  /// The distance is taken before any conversion, which could round it away.
  template <std::integral Integer>
  void add_pair(int64_t index, Integer actual, Integer expected) {
    const uint64_t distance = static_cast<uint64_t>(std::max(actual, expected)) -
                              static_cast<uint64_t>(std::min(actual, expected));
    add_finite<Wide>(index, actual, expected, distance);
  }

  template <typename Number>
  void add_pair(int64_t index, Number actual, Number expected) {
    if (is_nan(actual) || is_nan(expected))
      summary_.nan_disagreements += is_nan(actual) != is_nan(expected);
    else if (!is_finite(actual) || !is_finite(expected))
      summary_.infinity_disagreements += actual != expected;
    else
      add_finite(index, actual, expected, std::abs(actual - expected));
  }

  template <typename Number>
  void add_finite(int64_t index, Number actual, Number expected, Wide error) {
    summary_.finite += 1;
    summary_.actual_squares += dot(actual, actual);
    summary_.expected_squares += dot(expected, expected);
    summary_.products += dot(actual, expected);
    if (error > 0)
      add_error(index, error, std::abs(expected));
  }

  void add_error(int64_t index, Wide error, Wide magnitude) {
    summary_.error_squares += error * error;
    summary_.beyond_tolerance += error > limit_at(magnitude);
    const Wide unit = is_integral(dtype_) ? 1 : ulp(dtype_, to_finite_double(magnitude));
    keep_worse(summary_.absolute, {static_cast<double>(error), index});
    keep_worse(summary_.relative, {static_cast<double>(error / magnitude), index});
    keep_worse(summary_.ulps, {static_cast<double>(error / unit), index});
  }

  /// In double precision, as a user would work it out: 0.1 times 10 is then 1.
  double limit_at(Wide magnitude) const {
    const double scaled = magnitude > 0 ? tolerance_.rtol * to_finite_double(magnitude) : 0;
    return tolerance_.atol + scaled;
  }

  /// A complex number's magnitude can be beyond the largest double.
  static double to_finite_double(Wide magnitude) {
    return static_cast<double>(std::min<Wide>(magnitude, std::numeric_limits<double>::max()));
  }

  DType dtype_;
  Tolerance tolerance_;
  Summary summary_;
};

/// Reads each element as `Parts` values of type `Loaded`, and builds a `Number` from them.
template <typename Number, typename Loaded, int64_t Parts = 1>
Summary summarize_as(const Block& block, Tolerance tolerance) {
  std::array<Loaded, Parts * block_size> actual, expected;
  load(block.actual, Parts * block.first, std::span(actual).first(Parts * block.size));
  load(block.expected, Parts * block.first, std::span(expected).first(Parts * block.size));
  const auto number_at = [](const auto& values, int64_t i) {
    if constexpr (Parts == 2)
      return Number(values[2 * i], values[2 * i + 1]);
    else
      return static_cast<Number>(values[i]);
  };

  Accumulator accumulator(block.expected.dtype(), tolerance);
  for (int64_t i = 0; i < block.size; ++i)
    accumulator.add(block.first + i, number_at(actual, i), number_at(expected, i));
  return accumulator.summary();
}

} // namespace

Summary summarize_scalar(const Block& block, Tolerance tolerance) {
  const DType dtype = block.expected.dtype();
  if (is_complex(dtype))
    return summarize_as<Complex, double, 2>(block, tolerance);
  if (is_float(dtype))
    return summarize_as<Wide, double>(block, tolerance);
  if (is_signed(dtype))
    return summarize_as<int64_t, int64_t>(block, tolerance);
  return summarize_as<uint64_t, int64_t>(block, tolerance);
}

} // namespace culpa
