#include "culpa/numerics/matching.h"

#include <cmath>

#include <gtest/gtest.h>

#include "culpa/numerics/judge.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

Tensor waves(const Shape& shape, double scale = 1) {
  std::vector<double> numbers(element_count(shape));
  for (size_t k = 0; k < numbers.size(); ++k)
    numbers[k] = scale * std::sin(static_cast<double>(k * k));
  return make_tensor(DType::Float32, shape, numbers);
}

std::optional<Match> look_up(const Tensor& sought, const std::vector<Tensor>& among) {
  TensorIndex index;
  for (size_t k = 0; k < among.size(); ++k)
    index.add(k, among[k], Fingerprint(among[k]));
  return index.find(sought, Fingerprint(sought), match_tolerance(DType::Float32));
}

TEST(Matching, FindsATensorInEveryLayoutAndUndoesThat) {
  const Tensor heads = waves({1, 3, 5, 8});
  for (const Shape& shape : {Shape{5, 24}, Shape{5, 3, 8}, Shape{2, 3, 4, 5}})
    for (const Layout& layout : Layout::all_between(heads.shape(), shape)) {
      const Tensor arranged = layout.apply(heads);
      const std::optional<Match> match = look_up(arranged, {waves({120}, 2), heads});

      ASSERT_TRUE(match && match->key == 1);
      EXPECT_TRUE(identical(match->layout.apply(heads), arranged));
      EXPECT_TRUE(identical(match->layout.inverse().apply(arranged), heads));
    }
}

TEST(Matching, TakesTheNearestAndNothingBeyondTheTolerance) {
  EXPECT_EQ(look_up(waves({99}), {waves({99}, 1.0001), waves({99}, 1.00001)}).value().key, 1);
  EXPECT_FALSE(look_up(waves({99}), {waves({99}, 1.001)}));
}

TEST(Matching, TakesNoUniformTensorForEvidence) {
  const Tensor ones = make_tensor(DType::Float32, {3}, {1, 1, 1});
  EXPECT_FALSE(look_up(ones, {ones}));
}

TEST(Matching, TakesAllSpellingsOfAMaskAsEqual) {
  const auto mask = [](double masked) { return make_tensor(DType::Float32, {2}, {1, masked}); };
  EXPECT_EQ(distance(mask(-INFINITY), mask(-1e4)), 0);
  EXPECT_EQ(distance(mask(-INFINITY), mask(0)), INFINITY);
}

} // namespace
} // namespace culpa
