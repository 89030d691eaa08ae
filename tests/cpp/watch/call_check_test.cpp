#include "culpa/watch/call_check.h"

#include <cmath>

#include <gmock/gmock.h>

#include "culpa/watch/poison.h"
#include "watch/calls.h"

namespace culpa {
namespace {

const Tolerances kNoTolerances;

/// The kind of what is wrong with a call that must fail.
Kind failure_of(const Call& call) {
  const CallCheck check(call, kNoTolerances);
  EXPECT_EQ(check.grade(), Grade::Fail);
  return check.finding().kind;
}

/// Subtracts two close vectors, which magnifies their rounding, and is off by `error`.
Call cancelling_call(double error) {
  std::vector<double> left, right;
  for (int k = 0; k < 64; ++k) {
    left.push_back(1000.1 + 0.37 * k);
    right.push_back(left.back() - 1.3);
  }
  Call call{.inputs = {floats(left), floats(right)}};
  call.rerun = [](std::span<const Tensor> inputs) {
    std::vector<double> difference = to_doubles(inputs[0]);
    std::ranges::transform(difference, to_doubles(inputs[1]), difference.begin(), std::minus());
    return std::vector{make_tensor(inputs[0].dtype(), inputs[0].shape(), difference)};
  };
  call.expected = call.rerun(call.inputs).value_or(call.expected);
  std::vector<double> actual = to_doubles(call.expected.at(0));
  for (double& number : actual)
    number += error;
  call.actual = {floats(actual)};
  return call;
}

TEST(CallCheck, PassesWhatRoundingExplainsWithoutARerun) {
  Call call = call_giving({1, 2, std::nextafter(3.0F, 4.0F)}, {1, 2, 3});
  size_t reruns = 0;
  call.rerun = [&](std::span<const Tensor>) {
    ++reruns;
    return std::nullopt;
  };
  EXPECT_EQ(CallCheck(call, kNoTolerances).grade(), Grade::Pass);
  EXPECT_EQ(reruns, 0);
}

TEST(CallCheck, AllowsForTheNoiseThatRerunsMeasure) {
  EXPECT_EQ(CallCheck(cancelling_call(1e-4), kNoTolerances).grade(), Grade::Pass);
  EXPECT_EQ(failure_of(cancelling_call(0.1)), Kind::WrongValue);
}

TEST(CallCheck, AGivenToleranceReplacesTheNoise) {
  const Tolerances tight{.rtol = {0}, .atol = {1e-5}};
  EXPECT_EQ(CallCheck(cancelling_call(1e-4), tight).grade(), Grade::Fail);
}

TEST(CallCheck, NamesEachKindOfFailure) {
  EXPECT_EQ(failure_of(call_giving({1, NAN}, {1, 2})), Kind::Nan);
  EXPECT_EQ(failure_of(call_giving({1}, {1, 2})), Kind::WrongShape);
  EXPECT_EQ(failure_of({.expected = {floats({1})}}), Kind::WrongShape);
  EXPECT_EQ(failure_of({.failure = Call::Failure{Kind::Crash, "SIGSEGV"}}), Kind::Crash);

  Call untouched = right_call();
  poison(untouched.actual[0]);
  untouched.poisoned = {true};
  EXPECT_EQ(failure_of(untouched), Kind::Unwritten);
}

TEST(CallCheck, ResultsThatShowNothingAreNoPass) {
  EXPECT_EQ(CallCheck(Call(), kNoTolerances).grade(), Grade::Unchecked);
  EXPECT_EQ(CallCheck(call_giving({NAN}, {NAN}), kNoTolerances).grade(), Grade::Unchecked);
}

} // namespace
} // namespace culpa
