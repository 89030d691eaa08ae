// The bit layouts of floating-point formats. Private to this layer.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "culpa/tensor/dtype.h"

namespace culpa {

/// Requires the exponent of a normal double.
constexpr double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52U);
}

/// Which codes of a format stand for something other than a finite number.
enum class Specials {
  Ieee,
  NanIsAllOnes,
  NanIsNegativeZero,
  None,
};

/// A format made of a sign, an exponent and a mantissa. Only those of up to 16 bits can be encoded
/// and decoded here; the hardware does the others.
struct FloatFormat {
  int bits = 0;
  int mantissa_bits = 0;
  int min_exponent = 0;
  Specials specials = Specials::Ieee;

  /// The exponent under which this format would hold `value`.
  constexpr int exponent_of(double value) const {
    const auto biased = static_cast<int>(std::bit_cast<uint64_t>(value) >> 52U & 0x7ffU);
    return std::max(biased - 1023, min_exponent);
  }

  constexpr uint32_t sign_bit() const { return 1U << static_cast<unsigned>(bits - 1); }
  constexpr uint32_t codes_per_binade() const { return 1U << static_cast<unsigned>(mantissa_bits); }

  constexpr uint32_t largest_code() const {
    if (specials == Specials::Ieee)
      return sign_bit() - codes_per_binade() - 1;
    return sign_bit() - (specials == Specials::NanIsAllOnes ? 2 : 1);
  }

  constexpr uint32_t nan_code() const {
    const bool uses_negative_zero =
        specials == Specials::NanIsNegativeZero || specials == Specials::None;
    return uses_negative_zero ? sign_bit() : sign_bit() - 1;
  }

  /// Counts the numbers of this format below `magnitude`, rounded to nearest, ties to even.
  constexpr uint32_t round_to_code(double magnitude) const {
    magnitude = std::min(magnitude, 0x1p200);
    const int exponent = exponent_of(magnitude);
    // Adding a number whose last place is this format's leaves the rounding to the hardware.
    const double aligned = magnitude + power_of_two(exponent - mantissa_bits + 52);
    const auto significand = static_cast<uint32_t>(std::bit_cast<uint64_t>(aligned));
    return static_cast<uint32_t>(exponent - min_exponent) * codes_per_binade() + significand;
  }

  /// Too large a value becomes infinite, else NaN, else the largest number, as the format allows.
  uint32_t encode(double value) const {
    if (std::isnan(value))
      return nan_code();
    const uint32_t overflow = largest_code() + (specials == Specials::None ? 0 : 1);
    const uint32_t code = std::min(round_to_code(std::abs(value)), overflow);
    if (specials == Specials::NanIsNegativeZero && code == 0)
      return 0;
    return code | (std::signbit(value) ? sign_bit() : 0);
  }

  double decode(uint32_t code) const {
    using Limits = std::numeric_limits<double>;
    if (specials == Specials::NanIsNegativeZero && code == sign_bit())
      return Limits::quiet_NaN();
    const uint32_t magnitude = code & (sign_bit() - 1);
    // Read from a table, since a branch on the sign is a coin toss.
    constexpr double signs[] = {1, -1};
    const double sign = signs[code / sign_bit() % 2];
    if (magnitude > largest_code()) {
      const bool is_infinite = specials == Specials::Ieee && magnitude == largest_code() + 1;
      return is_infinite ? sign * Limits::infinity() : Limits::quiet_NaN();
    }
    const uint32_t binade = std::max(magnitude / codes_per_binade(), 1U) - 1;
    const uint32_t significand = magnitude - binade * codes_per_binade();
    return sign * significand *
           power_of_two(min_exponent + static_cast<int>(binade) - mantissa_bits);
  }
};

/// The layout of a float, or of a complex number's parts.
constexpr FloatFormat float_format(DType dtype) {
  switch (dtype) {
  case DType::Float4E2M1:
    return {4, 1, 0, Specials::None};
  case DType::Float8E4M3FN:
    return {8, 3, -6, Specials::NanIsAllOnes};
  case DType::Float8E4M3FNUZ:
    return {8, 3, -7, Specials::NanIsNegativeZero};
  case DType::Float8E5M2:
    return {8, 2, -14};
  case DType::Float8E5M2FNUZ:
    return {8, 2, -15, Specials::NanIsNegativeZero};
  case DType::Float8E8M0:
    return {8, 0, -127, Specials::NanIsAllOnes};
  case DType::Float16:
    return {16, 10, -14};
  case DType::BFloat16:
    return {16, 7, -126};
  case DType::TFloat32:
    return {19, 10, -126};
  case DType::Float32:
  case DType::Complex64:
    return {32, 23, -126};
  case DType::Float64:
  case DType::Complex128:
    return {64, 52, -1022};
  default:
    return {};
  }
}

} // namespace culpa
