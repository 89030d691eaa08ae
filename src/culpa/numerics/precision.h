#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "culpa/tensor/dtype.h"

namespace culpa {

/// Whether results in this format differ by rounding. In the others, which are the integers and the
/// floats of 8 bits or fewer, a difference is a whole step.
inline bool is_continuous(DType dtype) { return !is_integral(dtype) && bit_width(dtype) >= 16; }

/// The format with the shorter significand or, if they are as long, with the smaller range.
inline DType coarser(DType a, DType b) {
  const auto fineness = [](DType each) {
    return std::pair(mantissa_bits(each), -min_exponent(each));
  };
  return component_of(fineness(b) < fineness(a) ? b : a);
}

/// The power of two at or below a finite magnitude. It spares a loop the call of `ulp`.
inline double binade_of(double value) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) & uint64_t{0x7ff} << 52);
}

/// Equality under which NaN is NaN.
inline bool agree(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Infinite only where one is finite and the other is not, or they are different non-numbers.
inline double error_between(double a, double b) {
  if (std::isfinite(a) && std::isfinite(b))
    return std::min(std::abs(a - b), std::numeric_limits<double>::max());
  return agree(a, b) ? 0 : kInfinity;
}

/// Values this large stand in for infinity, as in an attention mask. They are not data.
inline constexpr double kSentinelMagnitude = 0x1p100;

/// Values this large may be a mask too, of the kind that fits in float16.
inline constexpr double kMaskMagnitude = 0x1p13;

/// How far off the tail of a sigmoid, a tanh or an erf may be. Fast kernels compute these to a few
/// units in the last place of 1, however small the result is, and in at least float32.
inline double tail_error(DType precision) {
  return 4 * std::min(ulp(precision, 1), ulp(DType::Float32, 1));
}

} // namespace culpa
