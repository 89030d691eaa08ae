#include "culpa/tensor/elements.h"

#include <cmath>
#include <limits>

#include <gmock/gmock.h>

#include "culpa/tensor/storage.h"

namespace culpa {
namespace {

using testing::ElementsAre;

constexpr double infinity = std::numeric_limits<double>::infinity();

double round_to(DType dtype, double value) {
  return to_doubles(make_tensor(dtype, {}, {value}))[0];
}

double value_of(DType dtype, uint16_t code) {
  return to_doubles(Tensor(Storage::borrow(&code, sizeof code), 0, dtype, {}))[0];
}

class SmallFloat : public testing::TestWithParam<DType> {};

TEST_P(SmallFloat, RoundsToNearestWithTiesToEven) {
  const DType dtype = GetParam();
  for (uint16_t code = 0; code + 1 < std::exp2(bit_width(dtype) - 1); ++code) {
    const double low = value_of(dtype, code), high = value_of(dtype, code + 1);
    if (!std::isfinite(high))
      break;
    const double middle = (low + high) / 2;
    ASSERT_EQ(ulp(dtype, low), high - low);
    ASSERT_EQ(round_to(dtype, -high), -high);
    ASSERT_EQ(round_to(dtype, std::nextafter(middle, low)), low);
    ASSERT_EQ(round_to(dtype, std::nextafter(middle, high)), high);
    ASSERT_EQ(round_to(dtype, middle), code % 2 ? high : low);
  }
}

INSTANTIATE_TEST_SUITE_P(, SmallFloat,
                         testing::Values(DType::Float4E2M1, DType::Float8E4M3FN,
                                         DType::Float8E4M3FNUZ, DType::Float8E5M2,
                                         DType::Float8E5M2FNUZ, DType::Float16, DType::BFloat16),
                         [](const auto& test) { return std::string(name_of(test.param)); });

TEST(Elements, OverflowGivesWhatTheFormatHas) {
  EXPECT_EQ(round_to(DType::Float16, 65520), infinity);
  EXPECT_EQ(round_to(DType::BFloat16, -1e300), -infinity);
  EXPECT_EQ(round_to(DType::Float8E4M3FN, 464), 448);
  EXPECT_TRUE(std::isnan(round_to(DType::Float8E4M3FN, 465)));
  EXPECT_TRUE(std::isnan(round_to(DType::Float8E5M2FNUZ, infinity)));
  EXPECT_EQ(round_to(DType::Float4E2M1, -infinity), -6);
}

TEST(Elements, E8M0HoldsPositivePowersOfTwo) {
  EXPECT_EQ(round_to(DType::Float8E8M0, 5), 4);
  EXPECT_EQ(round_to(DType::Float8E8M0, 1e-300), 0x1p-127);
  EXPECT_EQ(round_to(DType::Float8E8M0, 0x1p127), 0x1p127);
  for (const double value : {0.0, -1.0, 0x1p128})
    EXPECT_TRUE(std::isnan(round_to(DType::Float8E8M0, value)));
}

TEST(Elements, IntegersTruncateAndSaturate) {
  const auto stored = [](DType dtype) {
    return to_integers(make_tensor(dtype, {4}, {-infinity, -1.9, NAN, 1e30}));
  };
  EXPECT_THAT(stored(DType::Int4), ElementsAre(-8, -1, 0, 7));
  EXPECT_THAT(stored(DType::UInt4), ElementsAre(0, 0, 0, 15));
  EXPECT_THAT(stored(DType::Int64), ElementsAre(INT64_MIN, -1, 0, INT64_MAX));
  EXPECT_THAT(stored(DType::UInt64), ElementsAre(0, 0, 0, -1));
}

TEST(Elements, CastIsExactBetweenIntegers) {
  Tensor tensor(DType::Int64, {1});
  store(tensor, 0, std::vector<int64_t>{INT64_MAX - 1});
  EXPECT_THAT(to_integers(cast(tensor, DType::UInt64)), ElementsAre(INT64_MAX - 1));
}

TEST(Elements, ALoadMayStartInsideAComplexElement) {
  const Tensor tensor = make_tensor(DType::Complex64, {3}, {0, 1, 2, 3, 4, 5});
  const Tensor reversed(tensor.storage(), 16, DType::Complex64, {3}, {-1});
  std::vector<double> values(4);
  load(reversed, 1, std::span(values));
  EXPECT_THAT(values, ElementsAre(5, 2, 3, 0));
}

TEST(Elements, FormatsWithTheFewestDigits) {
  const auto text = [](DType dtype, const std::vector<double>& parts) {
    return format_element(make_tensor(dtype, {}, parts), 0);
  };
  EXPECT_EQ(text(DType::Float16, {0.1}), "0.1");
  EXPECT_EQ(text(DType::Float32, {1 + 0x1p-23}), "1.0000001");
  EXPECT_EQ(text(DType::BFloat16, {-infinity}), "-inf");
  EXPECT_EQ(text(DType::Complex64, {1.5, -2}), "1.5-2j");
  EXPECT_EQ(text(DType::UInt64, {infinity}), "18446744073709551615");
  EXPECT_EQ(text(DType::Bool, {2}), "true");
}

} // namespace
} // namespace culpa
