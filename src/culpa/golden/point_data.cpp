#include "culpa/golden/point_data.h"

#include <algorithm>
#include <cmath>

#include "culpa/numerics/judge.h"
#include "culpa/numerics/precision.h"
#include "culpa/support/cancellation.h"
#include "culpa/support/random.h"

namespace culpa::golden {
namespace {

/// exp overflows float32 from 89 on.
constexpr int kLargeExponent = 8;

/// Products of two tiny numbers stay normal.
int tiny_exponent(DType dtype) { return dtype == DType::Float16 ? -6 : -20; }

/// A one-pass variance loses twice as many bits as an offset has, and rounding only as many. Three
/// bits are always left to the data.
int offset_exponent(DType dtype) { return std::min(mantissa_bits(dtype) - 3, 10); }

/// By a power of two, which rounds nothing, so that the largest is just under 2^`exponent`.
void scale_to(std::vector<double>& numbers, int exponent) {
  double peak = 0;
  for (const double number : numbers)
    if (std::abs(number) < kSentinelMagnitude)
      peak = std::max(peak, std::abs(number));
  const int shift = peak > 0 ? exponent - 1 - std::ilogb(peak) : 0;
  for (double& number : numbers)
    if (std::abs(number) < kSentinelMagnitude)
      number = std::ldexp(number, shift);
}

Tensor transformed(const Tensor& input, Values values, int back_off, Random& random) {
  if (values == Values::AsMade || !is_continuous(input.dtype()) || input.size() == 0)
    return input;
  std::vector<double> numbers = to_doubles(input);
  const auto any = [&]() -> double& { return numbers[random.bits() % numbers.size()]; };
  switch (values) {
  case Values::Large:
    scale_to(numbers, kLargeExponent - back_off);
    break;
  case Values::Tiny:
    scale_to(numbers, tiny_exponent(input.dtype()));
    break;
  case Values::SignedZeros:
    for (double& number : numbers)
      if (const uint64_t draw = random.bits(); draw & 1)
        number = draw & 2 ? 0.0 : -0.0;
    break;
  // So few, or every sum would be NaN and show nothing.
  case Values::Nan:
    any() = NAN;
    break;
  case Values::Infinity:
    any() = -HUGE_VAL;
    any() = HUGE_VAL;
    break;
  case Values::WholeNumbers:
    scale_to(numbers, 2);
    for (double& number : numbers)
      number = std::round(number) + 0.0;
    break;
  case Values::Ones:
    std::ranges::fill(numbers, 1);
    break;
  case Values::Offset:
    scale_to(numbers, 1);
    for (double& number : numbers)
      number += std::exp2(std::max(offset_exponent(input.dtype()) - back_off, 1));
    break;
  case Values::AsMade:
    break;
  }
  return make_tensor(input.dtype(), input.shape(), numbers);
}

/// Past overflow or out of its domain, a golden's result depends on its order of operations.
bool is_in_range(const PointData& made) {
  const Values values = made.point.values;
  if (values == Values::AsMade || values == Values::Nan || values == Values::Infinity)
    return true;
  const NonFinite barred = values == Values::SignedZeros ? NonFinite::Nan : NonFinite::Either;
  const auto holds = [=](const Tensor& tensor) { return has(tensor, barred); };
  return std::ranges::none_of(made.expected, holds) || std::ranges::any_of(made.inputs, holds);
}

} // namespace

PointData make_data(const Test& test, Point point) {
  const uint64_t seed = point.seed;
  const Tensors originals = test.inputs(point);
  point.seed = seed;
  PointData made{std::move(point)};
  const bool can_back_off =
      made.point.values == Values::Large || made.point.values == Values::Offset;
  for (int back_off = 0;; back_off += 2) {
    Random random(~seed);
    made.inputs.clear();
    for (const Tensor& input : originals)
      made.inputs.push_back(transformed(input, made.point.values, back_off, random));
    made.expected = test.golden(made.inputs, made.point);
    if (made.expected.empty())
      throw Error("the golden of '{}' gives no result; expected at least one tensor", test.name);
    if (test.labels)
      made.labels = test.labels(made.point);
    if (is_in_range(made))
      return made;
    if (!can_back_off || back_off + 2 >= kLargeExponent)
      throw Error("the golden gives NaN or infinity on these values");
  }
}

std::optional<PointData> try_make_data(const Test& test, Point point, std::string* reason) {
  try {
    return make_data(test, std::move(point));
  } catch (const Cancelled&) {
    throw;
  } catch (const std::exception& error) {
    if (reason)
      *reason = split(trim(error.what()), '\n').back();
    return std::nullopt;
  }
}

} // namespace culpa::golden
