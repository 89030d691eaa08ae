// The vector loop of the comparison. Highway includes this file once for each target.
#if defined(CULPA_COMPARE_KERNEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CULPA_COMPARE_KERNEL_INL_H
#undef CULPA_COMPARE_KERNEL_INL_H
#else
#define CULPA_COMPARE_KERNEL_INL_H
#endif

#include <algorithm>
#include <limits>
#include <type_traits>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "culpa/compare/summary.h"

HWY_BEFORE_NAMESPACE();
namespace culpa::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Converts a vector's worth of items to the lanes of `d`.
template <typename D, typename Item>
HWY_INLINE hn::Vec<D> load_lanes(D d, const Item* items) {
  const auto loaded = hn::LoadU(hn::Rebind<Item, D>(), items);
  if constexpr (std::is_same_v<Item, hn::TFromD<D>>) {
    return loaded;
  } else if constexpr (std::is_integral_v<Item>) {
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), loaded));
  } else if constexpr (std::is_same_v<Item, hwy::float16_t> && HWY_TARGET > HWY_AVX2) {
    // Where Highway emulates float16, infinities and NaNs come out as numbers from 2^16 on.
    // Scaling makes those, and only those, overflow.
    const auto scaled = hn::Mul(hn::PromoteTo(d, loaded), hn::Set(d, 0x1p112F));
    return hn::Mul(scaled, hn::Set(d, 0x1p-112F));
  } else {
    return hn::PromoteTo(d, loaded);
  }
}

/// The loop does too much per byte for the CPU's own prefetching to keep memory busy.
HWY_INLINE void prefetch_ahead(const void* address) {
  // An integer, because a pointer may not be moved past the end of its array.
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(address) + 1024;
  hwy::Prefetch(reinterpret_cast<const char*>(ahead)); // NOLINT(performance-no-int-to-ptr)
}

/// A tolerance moved past any rounding error of `Lane` arithmetic, down or up by `direction`.
template <typename Lane>
struct Bound {
  Bound(Tolerance tolerance, double direction)
      : rtol(moved(tolerance.rtol, direction)), atol(moved(tolerance.atol, direction)) {}

  static Lane moved(double value, double direction) {
    using Limits = std::numeric_limits<Lane>;
    const double scaled = value * (1 + direction * 4 * Limits::epsilon());
    // Kept finite, since infinity times an expected zero would be NaN.
    return static_cast<Lane>(std::min<double>(scaled + direction * Limits::min(), Limits::max()));
  }

  Lane rtol;
  Lane atol;
};

/// What one pass over a block yields, before anyone has checked it for overflow or underflow.
template <typename Lane>
struct Totals {
  int64_t surely_beyond;
  int64_t maybe_beyond;
  Lane absolute;
  Lane relative;
  /// The worst error in halves of the power of two at or below the expected value.
  Lane half_binades;
  Lane error_squares;
  Lane actual_squares;
  Lane expected_squares;
  Lane products;
};

/// Requires that `size` is a multiple of the vector length.
template <typename Lane, typename Item>
HWY_NOINLINE Totals<Lane> measure(const Item* actual_items, const Item* expected_items,
                                  int64_t size, Tolerance tolerance, Lane smallest_normal) {
  const hn::ScalableTag<Lane> d;
  const hn::RebindToSigned<decltype(d)> di;
  const Bound<Lane> lower(tolerance, -1), upper(tolerance, +1);
  const auto zero = hn::Zero(d);
  const auto exponent_bits = hn::Set(d, std::numeric_limits<Lane>::infinity());

  auto surely_beyond = hn::Zero(di), maybe_beyond = hn::Zero(di);
  auto absolute = zero, relative = zero, half_binades = zero;
  auto error_squares = zero, actual_squares = zero, expected_squares = zero, products = zero;
  for (int64_t i = 0; i < size; i += static_cast<int64_t>(hn::Lanes(d))) {
    prefetch_ahead(actual_items + i);
    prefetch_ahead(expected_items + i);
    const auto actual = load_lanes(d, actual_items + i);
    const auto expected = load_lanes(d, expected_items + i);
    const auto error = hn::Abs(hn::Sub(actual, expected));
    const auto magnitude = hn::Abs(expected);
    const auto differs = hn::Gt(error, zero);

    const auto high = hn::MulAdd(magnitude, hn::Set(d, upper.rtol), hn::Set(d, upper.atol));
    const auto low = hn::MulAdd(magnitude, hn::Set(d, lower.rtol), hn::Set(d, lower.atol));
    // A true lane reads as minus one.
    surely_beyond =
        hn::Sub(surely_beyond, hn::BitCast(di, hn::VecFromMask(d, hn::Gt(error, high))));
    maybe_beyond = hn::Sub(
        maybe_beyond, hn::BitCast(di, hn::VecFromMask(d, hn::And(differs, hn::Gt(error, low)))));

    absolute = hn::Max(absolute, error);
    relative = hn::Max(relative, hn::IfThenElseZero(differs, hn::Div(error, magnitude)));
    if constexpr (!std::is_integral_v<Item>) {
      // Inverting the exponent's bits turns 2^k into 2^(1 - k), which saves a division.
      const auto scale = hn::AndNot(hn::Max(magnitude, hn::Set(d, smallest_normal)), exponent_bits);
      half_binades = hn::Max(half_binades, hn::Mul(error, scale));
    }

    error_squares = hn::MulAdd(error, error, error_squares);
    actual_squares = hn::MulAdd(actual, actual, actual_squares);
    expected_squares = hn::MulAdd(expected, expected, expected_squares);
    products = hn::MulAdd(actual, expected, products);
  }
  return {.surely_beyond = hn::GetLane(hn::SumOfLanes(di, surely_beyond)),
          .maybe_beyond = hn::GetLane(hn::SumOfLanes(di, maybe_beyond)),
          .absolute = hn::GetLane(hn::MaxOfLanes(d, absolute)),
          .relative = hn::GetLane(hn::MaxOfLanes(d, relative)),
          .half_binades = hn::GetLane(hn::MaxOfLanes(d, half_binades)),
          .error_squares = hn::GetLane(hn::SumOfLanes(d, error_squares)),
          .actual_squares = hn::GetLane(hn::SumOfLanes(d, actual_squares)),
          .expected_squares = hn::GetLane(hn::SumOfLanes(d, expected_squares)),
          .products = hn::GetLane(hn::SumOfLanes(d, products))};
}

#if HWY_TARGET != HWY_SCALAR // Its one lane cannot be split.
/// What one pass over a block of 8-bit integers yields. All of it is exact.
struct ByteTotals {
  int64_t beyond;
  int64_t absolute;
  /// Whether an element is wrong where zero is expected, so that its relative error is infinite.
  bool errs_at_zero;
  int64_t actual_squares;
  int64_t expected_squares;
  int64_t products;
};

/// Takes four times as many items a step as `measure`. Requires a multiple of the vector length.
template <typename Item>
HWY_NOINLINE ByteTotals measure_bytes(const Item* actual_items, const Item* expected_items,
                                      int64_t size, uint8_t limit) {
  const hn::ScalableTag<Item> d;
  const hn::ScalableTag<uint8_t> bytes;
  const hn::ScalableTag<int16_t> words;
  const hn::ScalableTag<int32_t> sums;
  const hn::RepartitionToWide<decltype(d)> pairs;
  const auto zero = hn::Zero(bytes);

  auto absolute = zero, at_zero = zero;
  auto actual_squares = hn::Zero(sums), expected_squares = hn::Zero(sums);
  auto products = hn::Zero(sums);
  auto actual_rest = hn::Zero(sums), expected_rest = hn::Zero(sums), products_rest = hn::Zero(sums);
  int64_t beyond = 0;
  for (int64_t i = 0; i < size; i += static_cast<int64_t>(hn::Lanes(d))) {
    prefetch_ahead(actual_items + i);
    prefetch_ahead(expected_items + i);
    const auto actual = hn::LoadU(d, actual_items + i), expected = hn::LoadU(d, expected_items + i);
    const auto error =
        hn::BitCast(bytes, hn::Sub(hn::Max(actual, expected), hn::Min(actual, expected)));
    absolute = hn::Max(absolute, error);
    at_zero =
        hn::Or(at_zero, hn::IfThenElseZero(hn::Eq(hn::BitCast(bytes, expected), zero), error));
    beyond += hn::CountTrue(bytes, hn::Ne(hn::SaturatedSub(error, hn::Set(bytes, limit)), zero));

    // Shifting down widens the odd items. The even ones are shifted up first.
    auto a = hn::BitCast(pairs, actual), e = hn::BitCast(pairs, expected);
    for (int half = 0; half < 2; ++half, a = hn::ShiftLeft<8>(a), e = hn::ShiftLeft<8>(e)) {
      const auto x = hn::BitCast(words, hn::ShiftRight<8>(a));
      const auto y = hn::BitCast(words, hn::ShiftRight<8>(e));
      actual_squares = hn::ReorderWidenMulAccumulate(sums, x, x, actual_squares, actual_rest);
      expected_squares = hn::ReorderWidenMulAccumulate(sums, y, y, expected_squares, expected_rest);
      products = hn::ReorderWidenMulAccumulate(sums, x, y, products, products_rest);
    }
  }
  const auto wide = hn::BitCast(words, absolute);
  const auto larger = hn::Max(hn::And(wide, hn::Set(words, 0xff)),
                              hn::And(hn::ShiftRight<8>(wide), hn::Set(words, 0xff)));
  return {.beyond = beyond,
          .absolute = hn::GetLane(hn::MaxOfLanes(words, larger)),
          .errs_at_zero = !hn::AllTrue(bytes, hn::Eq(at_zero, zero)),
          .actual_squares = hn::GetLane(hn::SumOfLanes(sums, hn::Add(actual_squares, actual_rest))),
          .expected_squares =
              hn::GetLane(hn::SumOfLanes(sums, hn::Add(expected_squares, expected_rest))),
          .products = hn::GetLane(hn::SumOfLanes(sums, hn::Add(products, products_rest)))};
}

/// Requires that no element is wrong where zero is expected.
template <typename Item>
float worst_relative_error(const Item* actual_items, const Item* expected_items, int64_t size) {
  const hn::ScalableTag<float> d;
  auto relative = hn::Zero(d);
  for (int64_t i = 0; i < size; i += static_cast<int64_t>(hn::Lanes(d))) {
    const auto expected = load_lanes(d, expected_items + i);
    const auto error = hn::Abs(hn::Sub(load_lanes(d, actual_items + i), expected));
    relative = hn::Max(relative, hn::Div(error, hn::Max(hn::Abs(expected), hn::Set(d, 1))));
  }
  return hn::GetLane(hn::MaxOfLanes(d, relative));
}
#endif

template <typename Lane, typename Item>
bool is_all_zeros(const Item* items, int64_t size) {
  const hn::ScalableTag<Lane> d;
  auto bits = hn::Zero(d);
  for (int64_t i = 0; i < size; i += static_cast<int64_t>(hn::Lanes(d)))
    bits = hn::Or(bits, load_lanes(d, items + i));
  return hn::AllTrue(d, hn::Eq(bits, hn::Zero(d)));
}

/// Counts in `summary` the positions where a side is not finite, and makes both sides zero there.
inline void set_aside_non_finite(double* actual_values, double* expected_values, int64_t size,
                                 Summary& summary) {
  const hn::ScalableTag<double> d;
  for (int64_t i = 0; i < size; i += static_cast<int64_t>(hn::Lanes(d))) {
    const auto actual = hn::LoadU(d, actual_values + i);
    const auto expected = hn::LoadU(d, expected_values + i);
    const auto finite = hn::And(hn::IsFinite(actual), hn::IsFinite(expected));
    if (hn::AllTrue(d, finite))
      continue;
    const auto actual_nan = hn::IsNaN(actual), expected_nan = hn::IsNaN(expected);
    const auto not_about_infinity =
        hn::Or(hn::Or(actual_nan, expected_nan), hn::Or(finite, hn::Eq(actual, expected)));
    summary.finite -= hn::CountTrue(d, hn::Not(finite));
    summary.nan_disagreements += hn::CountTrue(d, hn::Xor(actual_nan, expected_nan));
    summary.infinity_disagreements += hn::CountTrue(d, hn::Not(not_about_infinity));
    hn::StoreU(hn::IfThenElseZero(finite, actual), d, actual_values + i);
    hn::StoreU(hn::IfThenElseZero(finite, expected), d, expected_values + i);
  }
}

} // namespace culpa::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
