// A block is first tried in float32 lanes, straight from its stored form. If it holds a NaN, an
// infinity, an extreme value or an error at the very edge of the tolerance, it is tried in doubles.
#include <algorithm>
#include <array>
#include <cmath>

#include "culpa/compare/summary.h"
#include "culpa/tensor/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "culpa/compare/kernel.cpp"
#include <hwy/foreach_target.h>

#include "culpa/compare/kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace culpa::HWY_NAMESPACE {
namespace {

/// Whether a sum of squares is clear of overflow, and of terms that underflow could have cost it.
template <typename Lane>
bool is_in_range(Lane squares) {
  using Limits = std::numeric_limits<Lane>;
  return squares >= Limits::min() * block_size / Limits::epsilon() && squares <= Limits::max() / 2;
}

template <typename Lane, typename Item>
bool is_sound(const Totals<Lane>& totals, const Item* actual, const Item* expected, int64_t size) {
  using Limits = std::numeric_limits<Lane>;
  // Below this, an infinite relative error comes from an expected zero, and not from overflow.
  constexpr Lane max_half_binades = Limits::max() * Limits::epsilon();
  return totals.surely_beyond == totals.maybe_beyond && totals.half_binades < max_half_binades &&
         (is_in_range(totals.error_squares) || totals.absolute == 0) &&
         (is_in_range(totals.actual_squares) || is_all_zeros<Lane>(actual, size)) &&
         (is_in_range(totals.expected_squares) || is_all_zeros<Lane>(expected, size));
}

template <typename Lane, typename Item>
std::optional<Summary> summarize_items(const Item* actual, const Item* expected, int64_t size,
                                       DType dtype, Tolerance tolerance) {
  const bool is_exact = is_integral(dtype);
  const double smallest_ulp = is_exact ? 1 : ulp(dtype, 0);
  const auto ulps_per_binade =
      static_cast<double>(uint64_t{1} << static_cast<unsigned>(mantissa_bits(dtype)));
  const Totals<Lane> totals =
      measure(actual, expected, size, tolerance, static_cast<Lane>(smallest_ulp * ulps_per_binade));
  if (!is_sound(totals, actual, expected, size))
    return std::nullopt;
  return Summary{.beyond_tolerance = totals.surely_beyond,
                 .finite = size,
                 .absolute = {totals.absolute},
                 .relative = {totals.relative},
                 .ulps = {is_exact ? totals.absolute : totals.half_binades * (ulps_per_binade / 2)},
                 .error_squares = totals.error_squares,
                 .actual_squares = totals.actual_squares,
                 .expected_squares = totals.expected_squares,
                 .products = totals.products};
}

template <typename Item>
std::optional<Summary> summarize_in_place(const Block& block, Tolerance tolerance) {
  return summarize_items<float>(reinterpret_cast<const Item*>(block.actual.data()) + block.first,
                                reinterpret_cast<const Item*>(block.expected.data()) + block.first,
                                block.size, block.expected.dtype(), tolerance);
}

template <typename Item>
std::optional<Summary> summarize_bytes(const Block& block, Tolerance tolerance) {
#if HWY_TARGET != HWY_SCALAR
  if (tolerance.rtol == 0 && block.size % hn::Lanes(hn::ScalableTag<Item>()) == 0) {
    const Item* actual = reinterpret_cast<const Item*>(block.actual.data()) + block.first;
    const Item* expected = reinterpret_cast<const Item*>(block.expected.data()) + block.first;
    const ByteTotals totals = measure_bytes(actual, expected, block.size,
                                            static_cast<uint8_t>(std::min(tolerance.atol, 255.0)));
    const auto absolute = static_cast<double>(totals.absolute);
    double relative = totals.errs_at_zero ? INFINITY : 0;
    if (absolute > 0 && !totals.errs_at_zero)
      relative = worst_relative_error(actual, expected, block.size);
    const auto wide = [](int64_t sum) { return static_cast<long double>(sum); };
    return Summary{.beyond_tolerance = totals.beyond,
                   .finite = block.size,
                   .absolute = {absolute},
                   .relative = {relative},
                   .ulps = {absolute},
                   .error_squares =
                       wide(totals.actual_squares + totals.expected_squares - 2 * totals.products),
                   .actual_squares = wide(totals.actual_squares),
                   .expected_squares = wide(totals.expected_squares),
                   .products = wide(totals.products)};
  }
#endif
  return summarize_in_place<Item>(block, tolerance);
}

std::optional<Summary> summarize_as_floats(const Block& block, Tolerance tolerance) {
  if (block.size % hn::Lanes(hn::ScalableTag<float>()) != 0)
    return std::nullopt;
  switch (block.expected.dtype()) {
  case DType::Float32:
    return summarize_in_place<float>(block, tolerance);
  case DType::Float16:
    return summarize_in_place<hwy::float16_t>(block, tolerance);
  case DType::BFloat16:
    return summarize_in_place<hwy::bfloat16_t>(block, tolerance);
  case DType::Int8:
    return summarize_bytes<int8_t>(block, tolerance);
  case DType::UInt8:
    return summarize_bytes<uint8_t>(block, tolerance);
  default:
    return std::nullopt;
  }
}

using Doubles = std::array<double, block_size>;

/// Zeros on both sides add to no statistic, so they can fill up the last vector.
void load_padded(const Tensor& tensor, const Block& block, int64_t padded_size, Doubles& values) {
  load(tensor, block.first, std::span(values).first(block.size));
  std::fill(values.begin() + block.size, values.begin() + padded_size, 0);
}

/// Whether doubles held every integer of the block, and every difference, exactly.
bool has_small_integers(const Summary& summary) {
  return std::max(summary.actual_squares, summary.expected_squares) < 0x1p104;
}

std::optional<Summary> summarize_as_doubles(const Block& block, Tolerance tolerance) {
  const DType dtype = block.expected.dtype();
  const auto padded_size =
      static_cast<int64_t>(hwy::RoundUpTo(block.size, hn::Lanes(hn::ScalableTag<double>())));
  HWY_ALIGN Doubles actual, expected;
  load_padded(block.actual, block, padded_size, actual);
  load_padded(block.expected, block, padded_size, expected);

  Summary summary{.finite = block.size - padded_size};
  set_aside_non_finite(actual.data(), expected.data(), padded_size, summary);
  const std::optional<Summary> rest =
      summarize_items<double>(actual.data(), expected.data(), padded_size, dtype, tolerance);
  if (!rest || (is_integral(dtype) && !has_small_integers(*rest)))
    return std::nullopt;
  summary.append(*rest);
  return summary;
}

std::optional<Summary> summarize(const Block& block, Tolerance tolerance) {
  if (is_complex(block.expected.dtype()))
    return std::nullopt;
  if (std::optional<Summary> summary = summarize_as_floats(block, tolerance))
    return summary;
  return summarize_as_doubles(block, tolerance);
}

} // namespace
} // namespace culpa::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace culpa {

HWY_EXPORT(summarize);

std::optional<Summary> summarize_simd(const Block& block, Tolerance tolerance) {
  return HWY_DYNAMIC_DISPATCH(summarize)(block, tolerance);
}

} // namespace culpa
#endif
