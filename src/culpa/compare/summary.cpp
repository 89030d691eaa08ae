#include "culpa/compare/summary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <limits>

#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

bool is_nan(auto value) { return std::isnan(std::real(value)) || std::isnan(std::imag(value)); }

bool is_finite(auto value) {
  return std::isfinite(std::real(value)) && std::isfinite(std::imag(value));
}

/// Integers are subtracted before any conversion, which could round their difference away.
template <typename Number>
double distance(Number a, Number b) {
  if constexpr (std::is_integral_v<Number>)
    return static_cast<double>(static_cast<uint64_t>(std::max(a, b)) -
                               static_cast<uint64_t>(std::min(a, b)));
  else
    return std::abs(a - b);
}

/// Kept finite, though a complex number's can lie beyond the largest double.
template <typename Number>
double magnitude_of(Number value) {
  return std::min(distance(value, Number{}), std::numeric_limits<double>::max());
}

long double dot(auto a, auto b) {
  return static_cast<long double>(std::real(a)) * std::real(b) +
         static_cast<long double>(std::imag(a)) * std::imag(b);
}

/// Reads each element as `Parts` values of type `Loaded`, and builds a `Number` from them.
template <typename Number, typename Loaded, int64_t Parts = 1>
void for_each_pair_as(const Block& block, const auto& action) {
  std::array<Loaded, Parts * block_size> actual, expected;
  load(block.actual, Parts * block.first, std::span(actual).first(Parts * block.size));
  load(block.expected, Parts * block.first, std::span(expected).first(Parts * block.size));
  const auto number_at = [](const auto& values, int64_t i) {
    if constexpr (Parts == 2)
      return Number(values[2 * i], values[2 * i + 1]);
    else
      return static_cast<Number>(values[i]);
  };
  for (int64_t i = 0; i < block.size; ++i)
    action(block.first + i, number_at(actual, i), number_at(expected, i));
}

/// Calls `action(position, actual, expected)`, with numbers of a type that holds them exactly.
void for_each_pair(const Block& block, const auto& action) {
  const DType dtype = block.expected.dtype();
  if (is_complex(dtype))
    for_each_pair_as<std::complex<double>, double, 2>(block, action);
  else if (is_float(dtype))
    for_each_pair_as<double, double>(block, action);
  else if (is_signed(dtype))
    for_each_pair_as<int64_t, int64_t>(block, action);
  else
    for_each_pair_as<uint64_t, int64_t>(block, action);
}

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

Summary find_errors(const Block& block, Tolerance tolerance) {
  const DType dtype = block.expected.dtype();
  const bool is_exact = is_integral(dtype);
  Summary summary;
  const auto add_error = [&](int64_t position, double error, double magnitude) {
    // An infinite rtol times zero would be NaN.
    const double limit = tolerance.atol + (magnitude > 0 ? tolerance.rtol * magnitude : 0);
    summary.beyond_tolerance += error > limit;
    keep_worse(summary.absolute, {error, position});
    keep_worse(summary.relative, {error / magnitude, position});
    keep_worse(summary.ulps, {is_exact ? error : error / ulp(dtype, magnitude), position});
  };
  for_each_pair(block, [&](int64_t position, auto actual, auto expected) {
    if (is_nan(actual) || is_nan(expected))
      summary.nan_disagreements += is_nan(actual) != is_nan(expected);
    else if (!is_finite(actual) || !is_finite(expected))
      summary.infinity_disagreements += actual != expected;
    else if (actual != expected)
      add_error(position, distance(actual, expected), magnitude_of(expected));
    if (summary.first_mismatch < 0 && summary.mismatches() > 0)
      summary.first_mismatch = position;
  });
  return summary;
}

Summary summarize_scalar(const Block& block, Tolerance tolerance) {
  Summary summary = find_errors(block, tolerance);
  for_each_pair(block, [&](int64_t, auto actual, auto expected) {
    if (!is_finite(actual) || !is_finite(expected))
      return;
    const double error = distance(actual, expected);
    summary.finite += 1;
    summary.error_squares += dot(error, error);
    summary.actual_squares += dot(actual, actual);
    summary.expected_squares += dot(expected, expected);
    summary.products += dot(actual, expected);
  });
  return summary;
}

} // namespace culpa
