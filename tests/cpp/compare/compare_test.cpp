#include "culpa/compare/compare.h"

#include <cmath>
#include <tuple>

#include <gtest/gtest.h>

#include "culpa/compare/explain.h"
#include "culpa/support/error.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

Tensor filled(DType dtype, int64_t size, double value) {
  return make_tensor(dtype, {size}, std::vector(size, value));
}

TEST(Compare, ThreadsDoNotChangeTheResult) {
  std::vector<double> values(2'000'003);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = std::sin(static_cast<double>(i));
  const Tensor expected = make_tensor(DType::Float32, {std::ssize(values)}, values);
  values[700'001] = values[1'900'000] = 0x1p40;
  const Tensor actual =
      cast(make_tensor(DType::BFloat16, expected.shape(), values), DType::Float32);

  const auto on_threads = [&](unsigned threads) {
    const Comparison result = compare(actual, expected, {.rtol = 1e-3}, threads);
    return std::tuple(result.absolute.index, result.relative.index, result.mismatches,
                      result.rms_error, result.rms_expected, result.cosine);
  };
  EXPECT_EQ(std::get<0>(on_threads(1)), 700'001);
  EXPECT_EQ(on_threads(2), on_threads(1));
  EXPECT_EQ(on_threads(7), on_threads(1));
}

TEST(Compare, IntegersAreExactAtFullWidth) {
  Tensor actual(DType::Int64, {2}), expected(DType::Int64, {2});
  store(actual, 0, std::vector<int64_t>{INT64_MAX - 1, INT64_MIN});
  store(expected, 0, std::vector<int64_t>{INT64_MAX, INT64_MAX});
  const Comparison result = compare(actual, expected, {});
  EXPECT_EQ(result.mismatches, 2);
  EXPECT_EQ(result.absolute.error, 0x1p64);
}

TEST(Compare, ExtremeValuesNeitherOverflowNorVanish) {
  for (const auto& [dtype, value] : {std::pair(DType::Float32, 0x1p127),
                                     {DType::Float32, 0x1p-149},
                                     {DType::Float64, 0x1p1000},
                                     {DType::Float64, 0x1p-1074}}) {
    const Comparison result = compare(filled(dtype, 64, -value), filled(dtype, 64, value), {});
    EXPECT_EQ(result.rms_error, 2 * value);
    EXPECT_EQ(result.relative.error, 2);
    EXPECT_EQ(result.cosine, -1);
  }
}

TEST(Compare, TheEdgeOfTheToleranceIsExact) {
  const Tensor tenth = filled(DType::Float32, 64, 0.1), zero = filled(DType::Float32, 64, 0);
  EXPECT_EQ(compare(tenth, zero, {.atol = 0.1F}).mismatches, 0);
  EXPECT_EQ(compare(tenth, zero, {.atol = 0.1}).mismatches, 64);
}

TEST(Compare, AnInfiniteToleranceAcceptsEveryFiniteError) {
  const Tensor one = filled(DType::Float32, 64, 1), zero = filled(DType::Float32, 64, 0);
  EXPECT_EQ(compare(one, zero, {.atol = INFINITY}).mismatches, 0);
  EXPECT_EQ(compare(zero, one, {.rtol = INFINITY}).mismatches, 0);
}

TEST(Compare, AnInfiniteRtolExcusesNothingAtZero) {
  const Tensor one = filled(DType::Float16, 64, 1), zero = filled(DType::Float16, 64, 0);
  EXPECT_EQ(compare(one, zero, {.rtol = INFINITY}).mismatches, 64);
}

TEST(Compare, RefusesWhatItCannotCompare) {
  const Tensor tensor(DType::Float32, {2});
  EXPECT_THROW(compare(tensor, {DType::Float32, {2, 1}}, {}), Error);
  EXPECT_THROW(compare(tensor, {DType::Int32, {2}}, {}), Error);
  EXPECT_THROW(compare(tensor, tensor, {.rtol = -1}), Error);
  EXPECT_THROW(compare(tensor, tensor, {.atol = NAN}), Error);
}

TEST(Explain, GivesCountsPositionsAndValues) {
  const Tensor actual = make_tensor(DType::Float16, {2, 2}, {3, NAN, 5, 1});
  const Tensor expected = make_tensor(DType::Float16, {2, 2}, {3, 1, 4, INFINITY});
  const Tolerance tolerance = default_tolerance(DType::Float16);
  EXPECT_EQ(explain(compare(actual, expected, tolerance), actual, expected, tolerance),
            "3 of 4 elements (75%) of float16[2, 2] differ beyond rtol=0.001, atol=1e-05\n"
            "  first mismatch          at [0, 1]: got nan, expected 1\n"
            "  NaN disagreements       1\n"
            "  infinity disagreements  1\n"
            "  worst absolute error    1 at [1, 0]: got 5, expected 4\n"
            "  worst relative error    0.25 at [1, 0]: got 5, expected 4\n"
            "  worst error in ULPs     256 at [1, 0]: got 5, expected 4\n"
            "  RMS error               0.707107\n"
            "  cosine                  0.994691794");
}

} // namespace
} // namespace culpa
