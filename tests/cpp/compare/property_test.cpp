#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <rapidcheck.h>

#include "compare/oracle.h"
#include "culpa/compare/summary.h"
#include "culpa/tensor/elements.h"
#include "culpa/tensor/storage.h"

namespace culpa {
namespace {

using Random = std::mt19937_64;

/// RapidCheck picks and shrinks the traits of a case. Its many values come from a seeded stream.
template <typename Value>
Value pick(std::initializer_list<Value> choices) {
  return *rc::gen::elementOf(std::vector(choices));
}

Shape pick_shape() {
  const auto size_below = [](int64_t limit) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<int64_t>(0, limit));
  };
  // Whole vectors and ragged tails take different paths.
  return {1 + size_below(3), size_below(pick<int64_t>({4, block_size / 16})),
          pick<int64_t>({1, 3, 16, 17})};
}

std::vector<double> draw_values(DType dtype, int64_t count, Random& random) {
  const int extreme = is_integral(dtype) ? bit_width(dtype) - 2 : -min_exponent(dtype);
  const int exponent = pick({0, 0, 2, 2, extreme / 2, -extreme / 2, extreme - 2, -extreme});
  std::normal_distribution<double> normal(0, std::ldexp(1, exponent));
  std::vector<double> values(count);
  for (double& value : values)
    value = is_signed(dtype) ? normal(random) : std::abs(normal(random));
  return values;
}

std::vector<double> disturb(std::vector<double> values, Random& random) {
  const double gain = pick({1.0, 1.0, 1.0, 1.5, 0.0, -1.0});
  std::uniform_real_distribution<double> noise(0, pick({0.0, 1e-6, 1e-2, 1.0}));
  for (double& value : values)
    value *= gain + noise(random);
  return values;
}

/// Puts special values on one side or both, and flips a low bit that no double could carry.
void plant_oddities(Tensor& actual, Tensor& expected, Random& random) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  constexpr double inf = std::numeric_limits<double>::infinity();
  constexpr auto specials = std::to_array<double>({nan, inf, -inf, 0, -0.0, 3e38, 1e-44});
  for (int left = pick({0, 0, 1, 8}); left > 0 && actual.size() > 0; --left) {
    const auto position = static_cast<int64_t>(random() % real_count(actual));
    const auto special = std::span(specials).subspan(random() % specials.size(), 1);
    for (Tensor* side : {&actual, &expected})
      if (random() % 2)
        store(*side, position, special);
    actual.mutable_data()[random() % actual.size() * bit_width(actual.dtype()) / 8] ^= std::byte{1};
  }
}

/// The same elements under other strides, and perhaps at an odd address.
Tensor rearrange(const Tensor& tensor) {
  // Each of these orders is its own inverse.
  const auto order = pick<std::array<size_t, 3>>({{0, 1, 2}, {0, 1, 2}, {0, 2, 1}, {2, 1, 0}});
  const Tensor moved = tensor.permute(order).contiguous();
  const auto offset = pick<size_t>({0, 1, 16});
  const auto storage = Storage::allocate(offset + moved.byte_size());
  std::memcpy(storage->mutable_data() + offset, moved.data(), moved.byte_size());
  return Tensor(storage, offset, moved.dtype(), moved.shape()).permute(order);
}

bool is_near(double value, double wanted, double precision) {
  return value == wanted || std::abs(value - wanted) <= precision * wanted;
}

void check_worst(WorstError worst, const std::vector<double>& errors) {
  const double largest = errors.empty() ? 0 : std::ranges::max(errors);
  RC_ASSERT(is_near(worst.error, largest, 0x1p-22));
  RC_ASSERT((worst.index < 0) == (largest == 0));
  if (worst.index < 0)
    return;
  RC_ASSERT(is_near(worst.error, errors[worst.index], 1e-14));
  RC_ASSERT(std::ranges::find(errors, errors[worst.index]) - errors.begin() == worst.index);
}

void check(const Comparison& result, const Oracle& oracle) {
  const Comparison& wanted = oracle.comparison;
  RC_ASSERT(result.elements == wanted.elements);
  RC_ASSERT(result.finite == wanted.finite);
  RC_ASSERT(result.mismatches == wanted.mismatches);
  RC_ASSERT(result.first_mismatch == wanted.first_mismatch);
  RC_ASSERT(result.nan_disagreements == wanted.nan_disagreements);
  RC_ASSERT(result.infinity_disagreements == wanted.infinity_disagreements);
  check_worst(result.absolute, oracle.absolute);
  check_worst(result.relative, oracle.relative);
  check_worst(result.ulps, oracle.ulps);
  RC_ASSERT(is_near(result.rms_error, wanted.rms_error, 1e-4));
  RC_ASSERT(is_near(result.rms_actual, wanted.rms_actual, 1e-4));
  RC_ASSERT(is_near(result.rms_expected, wanted.rms_expected, 1e-4));
  RC_ASSERT(std::abs(result.cosine - wanted.cosine) < 1e-4);
}

class EveryTarget : public testing::TestWithParam<DType> {
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

TEST_P(EveryTarget, AgreesWithTheOracle) {
  const DType dtype = GetParam();
  const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  EXPECT_TRUE(rc::check([&] {
    Random random(*rc::gen::noShrink(rc::gen::arbitrary<uint64_t>()));
    const Shape shape = pick_shape();
    const std::vector<double> values = draw_values(dtype, real_count({dtype, shape}), random);
    Tensor expected = make_tensor(dtype, shape, values);
    Tensor actual = make_tensor(dtype, shape, disturb(values, random));
    plant_oddities(actual, expected, random);
    const auto tolerance = pick<Tolerance>({default_tolerance(dtype), {}, {0.5, 0}, {0, 1}});

    const Oracle oracle(actual, expected, tolerance);
    actual = rearrange(actual);
    expected = rearrange(expected);
    for (const int64_t target : targets) {
      RC_LOG() << hwy::TargetName(target) << '\n';
      hwy::SetSupportedTargetsForTest(target);
      hwy::GetChosenTarget().Update(target);
      check(compare(actual, expected, tolerance), oracle);
    }
  }));
}

INSTANTIATE_TEST_SUITE_P(, EveryTarget, testing::ValuesIn(all_dtypes().begin(), all_dtypes().end()),
                         [](const auto& test) { return std::string(name_of(test.param)); });

} // namespace
} // namespace culpa
