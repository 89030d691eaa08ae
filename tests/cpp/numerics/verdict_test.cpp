#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include <gmock/gmock.h>

#include "culpa/numerics/judge.h"
#include "culpa/numerics/perturbation.h"
#include "culpa/numerics/summation.h"
#include "culpa/support/random.h"

namespace culpa {
namespace {

using testing::Each;
using testing::ElementsAre;
using Numbers = std::vector<double>;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tensor vector_of(const Numbers& numbers, DType dtype = DType::Float32) {
  return make_tensor(dtype, {std::ssize(numbers)}, numbers);
}

Tensor random_vector(DType dtype, size_t size, uint64_t seed) {
  Random random(seed);
  Numbers numbers(size);
  std::ranges::generate(numbers, [&] { return random.between(-1, 1); });
  return vector_of(numbers, dtype);
}

Tensor perturbed(const Tensor& tensor, PerturbationPlan plan) {
  Numbers numbers = to_doubles(tensor);
  std::ranges::transform(numbers, to_doubles(make_perturbation(tensor, tensor.dtype(), plan)),
                         numbers.begin(), std::plus());
  return vector_of(numbers, tensor.dtype());
}

/// Calls `run` with the plan of each rerun.
template <typename Run>
Reruns rerun(DType precision, Run run) {
  Reruns reruns;
  for (uint64_t seed = 0; seed < 4; ++seed) {
    reruns.small.push_back(run(PerturbationPlan{seed}));
    reruns.large.push_back(
        run(PerturbationPlan{4 + seed / 2, (seed % 2 ? -1 : 1) * large_amplitude(precision)}));
  }
  return reruns;
}

Judgement by_rounding(const Tensor& actual, const Tensor& expected, const Reruns& reruns = {}) {
  return judge(actual, expected, ErrorBound::for_rounding(expected, DType::Float64, reruns));
}

class Matmul : public testing::TestWithParam<DType> {
protected:
  static constexpr size_t kTerms = 4096, kSide = 8, kElements = kSide * kTerms;

  /// Adds up in float32, in `lanes` partial sums.
  static Tensor multiply(const Tensor& rows, const Tensor& columns, size_t lanes = 1) {
    const Numbers a = to_doubles(rows), b = to_doubles(columns);
    Numbers product;
    for (size_t row = 0; row < a.size(); row += kTerms)
      for (size_t column = 0; column < b.size(); column += kTerms) {
        std::vector<float> sums(lanes);
        for (size_t k = 0; k < kTerms; ++k)
          sums[k % lanes] += static_cast<float>(a[row + k] * b[column + k]);
        product.push_back(std::accumulate(sums.begin(), sums.end(), 0.0F));
      }
    return vector_of(product, rows.dtype());
  }

  Judgement judge_numbers(const Numbers& numbers) const {
    return by_rounding(vector_of(numbers, GetParam()), expected, reruns);
  }

  Tensor left = random_vector(GetParam(), kElements, 1);
  Tensor right = random_vector(GetParam(), kElements, 2);
  Tensor expected = multiply(left, right);
  Reruns reruns = rerun(GetParam(), [&](PerturbationPlan plan) {
    return multiply(perturbed(left, plan), perturbed(right, {plan.seed + 100, plan.amplitude}));
  });
};

TEST_P(Matmul, PassesInAnotherOrder) {
  for (const size_t lanes : {2, 16, 64})
    EXPECT_EQ(judge_numbers(to_doubles(multiply(left, right, lanes))).grade, Grade::Pass) << lanes;
}

TEST_P(Matmul, FailsIfAllZeros) {
  EXPECT_EQ(judge_numbers(Numbers(kSide * kSide)).grade, Grade::Fail);
}

TEST_P(Matmul, FailsIfATenthTooLarge) {
  Numbers numbers = to_doubles(expected);
  for (double& number : numbers)
    number *= 1.1;
  const Judgement judgement = judge_numbers(numbers);
  EXPECT_EQ(judgement.grade, Grade::Fail);
  EXPECT_NEAR(judgement.relative_error, 0.1, 0.005);
  EXPECT_EQ(relative_error(make_tensor(expected.dtype(), expected.shape(), numbers), expected),
            judgement.relative_error);
}

TEST_P(Matmul, FailsIfOneElementIsWrong) {
  Numbers numbers = to_doubles(expected);
  numbers[37] += 10; // About half of a typical element.
  const Judgement judgement = judge_numbers(numbers);
  EXPECT_EQ(judgement.grade, Grade::Fail);
  EXPECT_EQ(judgement.mismatches, 1);
  EXPECT_THAT(judgement.worst, ElementsAre(37));
}

INSTANTIATE_TEST_SUITE_P(Formats, Matmul,
                         testing::Values(DType::Float32, DType::Float16, DType::BFloat16),
                         [](const auto& each) { return std::string(name_of(each.param)); });

TEST(Perturbation, LeavesExactValuesAndSentinels) {
  const Numbers common = {0, 1, -1, 0.5, 3, kInfinity, -kInfinity, kNan};
  const std::vector<Tensor> tensors = {vector_of(common), vector_of(common, DType::Float16),
                                       vector_of(common, DType::BFloat16),
                                       vector_of({std::numeric_limits<float>::lowest(), -1e38}),
                                       vector_of({-65504}, DType::Float16)};
  for (const Tensor& tensor : tensors)
    EXPECT_THAT(to_doubles(make_perturbation(tensor, tensor.dtype(), {1, 64})), Each(0.0));
}

TEST(Perturbation, MovesByOneUnitOfTheCoarserFormat) {
  const Tensor tensor = vector_of(Numbers(64, 1.1));
  for (const auto& [precision, unit] :
       {std::pair(DType::Float64, 0x1p-23), std::pair(DType::BFloat16, 0x1p-7)}) {
    const Numbers moves = to_doubles(make_perturbation(tensor, precision, {1}));
    EXPECT_THAT(std::set(moves.begin(), moves.end()), ElementsAre(-unit, 0, unit));
  }
}

TEST(Perturbation, ANegatedPlanMovesTheOtherWay) {
  const Tensor tensor = vector_of(Numbers(8, 1.1));
  const Numbers up = to_doubles(make_perturbation(tensor, DType::Float32, {1, 64}));
  const Numbers down = to_doubles(make_perturbation(tensor, DType::Float32, {1, -64}));
  for (size_t k = 0; k < up.size(); ++k) {
    EXPECT_EQ(std::abs(up[k]), 64 * 0x1p-23);
    EXPECT_EQ(down[k], -up[k]);
  }
}

TEST(Judge, ChecksShapeAndDtypeFirst) {
  const Tensor expected = vector_of({1, 2});
  for (const Tensor& actual : {expected.reshape({1, 2}), vector_of({1, 2}, DType::Float64)}) {
    EXPECT_EQ(by_rounding(actual, expected).grade, Grade::Fail);
    EXPECT_EQ(by_rounding(actual, expected).flaw, Flaw::Type);
  }
}

TEST(Judge, WantsNanAndInfinityInPlace) {
  const Tensor expected = vector_of({1, kNan, kInfinity});
  EXPECT_EQ(by_rounding(expected, expected).grade, Grade::Pass);
  for (const Numbers& numbers : std::vector<Numbers>{{kNan, kNan, kInfinity},
                                                     {1, 0, kInfinity},
                                                     {1, kInfinity, kInfinity},
                                                     {1, kNan, -kInfinity},
                                                     {1, kNan, 3e38}}) {
    const Judgement judgement = by_rounding(vector_of(numbers), expected);
    EXPECT_EQ(judgement.grade, Grade::Fail);
    EXPECT_EQ(judgement.flaw, Flaw::NonFinite);
  }
}

TEST(Judge, LetsNoSentinelHideAnError) {
  EXPECT_EQ(by_rounding(vector_of({-1e38, 1.01}), vector_of({-1e38, 1})).grade, Grade::Fail);
}

TEST(Judge, ComparesAll64BitsOfAnInteger) {
  for (const DType dtype : {DType::Int64, DType::UInt64}) {
    const auto scalar = [&](int64_t number) {
      Tensor tensor(dtype, {});
      store(tensor, 0, std::vector{number});
      return tensor;
    };
    constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
    EXPECT_EQ(by_rounding(scalar(kMost), scalar(kMost)).grade, Grade::Pass);
    EXPECT_EQ(by_rounding(scalar(kMost - 1), scalar(kMost)).grade, Grade::Fail);
    EXPECT_EQ(by_rounding(scalar(-kMost - 1), scalar(kMost)).grade, Grade::Fail);
  }
}

TEST(Judge, AllowsAFlipOnlyWhereRerunsFlip) {
  const Tensor input = random_vector(DType::Float32, 1000, 1);
  const double threshold = to_doubles(input)[0] + 2e-7;
  for (const DType dtype : {DType::Bool, DType::Float32}) {
    const auto greater = [&](const Tensor& tensor) {
      Numbers numbers = to_doubles(tensor);
      for (double& number : numbers)
        number = number > threshold;
      return vector_of(numbers, dtype);
    };
    const Reruns reruns = rerun(
        DType::Float32, [&](PerturbationPlan plan) { return greater(perturbed(input, plan)); });
    const auto grade_with_flip = [&](size_t index) {
      Numbers numbers = to_doubles(greater(input));
      numbers[index] = 1 - numbers[index];
      return by_rounding(vector_of(numbers, dtype), greater(input), reruns).grade;
    };
    EXPECT_EQ(grade_with_flip(0), Grade::Pass) << name_of(dtype);
    EXPECT_EQ(grade_with_flip(1), Grade::Fail) << name_of(dtype);
  }
}

TEST(Judge, ExcusesAnUnflippedIntegerOnlyByAStepThatRerunsMade) {
  const auto with = [](const std::vector<std::pair<size_t, double>>& changes) {
    Numbers numbers(100, 5);
    for (const auto& [index, number] : changes)
      numbers[index] = number;
    return vector_of(numbers, DType::Int8);
  };
  const Reruns reruns{.small = {with({}), with({})}, .large = {with({{0, 6}}), with({{1, 4}})}};
  EXPECT_EQ(by_rounding(with({{50, 6}}), with({}), reruns).grade, Grade::Suspect);
  EXPECT_EQ(by_rounding(with({{50, 7}}), with({}), reruns).grade, Grade::Fail);
  EXPECT_EQ(by_rounding(with({{50, 6}, {51, 6}}), with({}), reruns).grade, Grade::Fail);
}

TEST(Judge, AllowsMoreToAnIntegerThatEveryRerunMoves) {
  const auto all = [](double number) { return vector_of(Numbers(100, number), DType::Int32); };
  const Reruns every{.small = {all(0), all(0)}, .large = {all(10), all(-10), all(7), all(-7)}};
  const Reruns half{.small = every.small, .large = {all(10), all(0), all(7), all(0)}};
  EXPECT_EQ(by_rounding(all(15), all(0), every).grade, Grade::Pass);
  EXPECT_EQ(by_rounding(all(25), all(0), every).grade, Grade::Fail);
  EXPECT_EQ(by_rounding(all(15), all(0), half).grade, Grade::Fail);
}

TEST(Judge, TakesTheFloorFromAnElementsOwnRow) {
  constexpr int64_t kLength = 32;
  Numbers numbers(2 * kLength, 1000);
  std::fill(numbers.begin() + kLength, numbers.end(), 1);
  numbers.front() = numbers.back() = 0.001;
  const auto grade_with_error_at = [&](size_t index) {
    Numbers wrong = numbers;
    wrong[index] += 0.0005;
    return by_rounding(make_tensor(DType::Float32, {2, kLength}, wrong),
                       make_tensor(DType::Float32, {2, kLength}, numbers))
        .grade;
  };
  EXPECT_EQ(grade_with_error_at(0), Grade::Pass);
  EXPECT_EQ(grade_with_error_at(numbers.size() - 1), Grade::Fail);
}

TEST(Judge, TellsACommonFactorFromScatteredErrors) {
  const Tensor expected = vector_of(Numbers(1000, 1.75), DType::BFloat16);
  const Reruns reruns{.small = {vector_of(Numbers(1000, 1.75), DType::BFloat16)}};
  Numbers scaled(1000, 1.75 + 2 * 0x1p-7), scattered = scaled;
  for (size_t k = 0; k < scattered.size(); k += 2)
    scattered[k] = 1.75 - 2 * 0x1p-7;
  EXPECT_NEAR(by_rounding(vector_of(scaled, DType::BFloat16), expected, reruns).common_factor,
              2 * 0x1p-7 / 1.75, 1e-6);
  EXPECT_EQ(by_rounding(vector_of(scattered, DType::BFloat16), expected, reruns).common_factor, 0);
}

TEST(Summation, GainsWithLengthAndMoreSoWithEqualTerms) {
  const Tensor different = random_vector(DType::Float32, 1000, 1);
  const Tensor equal = vector_of(Numbers(1000, 0.3)), whole = vector_of(Numbers(1000, 3));
  EXPECT_EQ(summation_gain(128, equal), 1);
  EXPECT_EQ(summation_gain(4096, different), 1);
  EXPECT_EQ(summation_gain(65536, different), 4);
  EXPECT_EQ(summation_gain(65536, whole), 4);
  EXPECT_EQ(summation_gain(65536, equal), 512);

  Numbers offset = to_doubles(different);
  for (double& number : offset)
    number += 1000;
  EXPECT_LT(summation_gain(4096, vector_of(offset)), 2);
  EXPECT_EQ(summation_gain(65536, vector_of(offset)), 512);
}

TEST(Judge, GradesByTheSizeOfTheError) {
  const auto grade = [](double units) {
    return by_rounding(vector_of(Numbers(1000, 1 + units * 0x1p-23)), vector_of(Numbers(1000, 1)))
        .grade;
  };
  EXPECT_EQ(grade(4), Grade::Pass);
  EXPECT_EQ(grade(24), Grade::Suspect);
  EXPECT_EQ(grade(100), Grade::Fail);
}

TEST(Judge, LeavesUncheckedWhatZerosWouldPass) {
  const Reruns reruns{.small = {vector_of({2, -1}), vector_of({-1, 3})}};
  EXPECT_EQ(by_rounding(vector_of({1.5, 1}), vector_of({1, 1}), reruns).grade, Grade::Unchecked);
}

TEST(Judge, ScalesAToleranceWithTheReference) {
  const ErrorBound bound = ErrorBound::for_tolerance({.rtol = 0.1, .atol = 0.5});
  const Tensor expected = vector_of({100, 0});
  EXPECT_EQ(judge(vector_of({89.75, 0.5}), expected, bound).grade, Grade::Pass);
  EXPECT_EQ(judge(vector_of({111, 0}), expected, bound).grade, Grade::Fail);
  EXPECT_EQ(judge(vector_of({100, 0.6}), expected, bound).grade, Grade::Fail);
}

TEST(Rebased, KeepsOnlyTheMovementThatThePerturbationCaused) {
  for (const DType dtype : {DType::Float32, DType::Int32}) {
    const auto row = [&](const std::vector<double>& values) {
      return make_tensor(dtype, {3}, values);
    };
    const Tensor moved = rebased(row({9, 2, 4}), row({9, 2, 3}), row({1, 2, 3}));
    EXPECT_EQ(to_doubles(moved), (std::vector<double>{1, 2, 4}));
  }
}

} // namespace
} // namespace culpa
