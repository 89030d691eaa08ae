#include "culpa/numerics/plain_tolerance.h"

#include <algorithm>

#include "culpa/numerics/precision.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

double rounded_up(double value, int digits) {
  if (value <= 0 || !std::isfinite(value))
    return std::max(value, 0.0);
  const double step = std::pow(10, std::floor(std::log10(value)) + 1 - digits);
  return std::ceil(value / step - 1e-9) * step;
}

/// The tolerance that allows each element its noise times `multiple`. Its rtol suits the median
/// element, and its atol makes up for the rest.
Tolerance covering(const std::vector<double>& values, const std::vector<double>& noise,
                   double multiple) {
  std::vector<double> shares;
  for (size_t k = 0; k < values.size(); ++k)
    if (std::isnormal(values[k]))
      shares.push_back(noise[k] / std::abs(values[k]));
  Tolerance tolerance;
  if (!shares.empty()) {
    const auto median = shares.begin() + std::ssize(shares) / 2;
    std::ranges::nth_element(shares, median);
    tolerance.rtol = rounded_up(multiple * *median, 1);
  }
  double rest = 0;
  for (size_t k = 0; k < values.size(); ++k)
    if (noise[k] == kInfinity)
      rest = kInfinity;
    else if (std::isfinite(values[k]))
      rest = std::max(rest, multiple * noise[k] - tolerance.rtol * std::abs(values[k]));
  tolerance.atol = rounded_up(rest, 1);
  return tolerance;
}

} // namespace

PlainTolerance plain_tolerance(const Tensor& expected, const ErrorBound& bound, int64_t worst,
                               double score) {
  const Limits& limits = bound.limits();
  PlainTolerance plain;
  if (std::isfinite(limits.factor))
    plain.factor = rounded_up(limits.factor, 2);
  // A result can fail by its RMS alone. Then its worst element is held to half of its own error.
  const double multiple = std::min(limits.failing.worst, std::max(limits.failing.rms, score / 2));
  if (!(score > multiple))
    return plain;

  const std::vector<double> values = to_doubles(expected),
                            noise = to_doubles(bound.noise(expected));
  const int64_t position = worst * (is_complex(expected.dtype()) ? 2 : 1);
  const double value = values[position], own_noise = noise[position];
  plain.element = std::isfinite(own_noise) ? rounded_up(multiple * own_noise, 2) : 0;

  Tolerance whole = covering(values, noise, multiple);
  if (limits.strays > 0)
    whole.atol = std::max(whole.atol, rounded_up(limits.largest_stray, 1));
  const bool is_exact = whole.rtol == 0 && whole.atol == 0;
  const double error = own_noise > 0 ? score * own_noise : 0;
  const double allowed = whole.atol + (std::isfinite(value) ? whole.rtol * std::abs(value) : 0);
  if (is_exact || error > allowed)
    plain.whole = whole;
  return plain;
}

} // namespace culpa
