#include "culpa/numerics/plain_tolerance.h"

#include <cmath>

#include <gtest/gtest.h>

#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

Tensor doubles(const std::vector<double>& values) {
  return make_tensor(DType::Float64, {std::ssize(values)}, values);
}

ErrorBound with_noise(const std::vector<double>& noise) {
  return ErrorBound::from_noise(doubles(noise), {.failing = {10, 100}});
}

TEST(PlainTolerance, AllowsEveryElementItsNoise) {
  const PlainTolerance plain =
      plain_tolerance(doubles({0, 1, 2}), with_noise({3e-7, 1.5e-7, 3e-7}), 1, 1e6);
  ASSERT_TRUE(plain.whole);
  EXPECT_DOUBLE_EQ(plain.whole->rtol, 2e-5);
  EXPECT_DOUBLE_EQ(plain.whole->atol, 3e-5);
}

TEST(PlainTolerance, HoldsOneElementWhereAnotherIsTooNoisy) {
  const PlainTolerance plain =
      plain_tolerance(doubles({0, 1, 2}), with_noise({INFINITY, 1e-7, 1e-7}), 1, 50);
  EXPECT_FALSE(plain.whole);
  EXPECT_NEAR(plain.element.value(), 25e-7, 1e-12);
}

} // namespace
} // namespace culpa
