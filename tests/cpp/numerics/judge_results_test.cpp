#include "culpa/numerics/judge_results.h"

#include <cmath>

#include <gmock/gmock.h>

#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using enum PerturbationSize;

const ComparePolicy kHunt, kCall = ComparePolicy::for_call(DType::Float64, {});

/// A thousand float32 numbers that are each so many units in the last place above `base`.
Tensor off_by(double ulps, double base = 1) {
  return make_tensor(DType::Float32, {1000}, std::vector(1000, base * (1 + ulps * 0x1p-23)));
}

class JudgeResults : public testing::Test {
protected:
  /// Has each small rerun move the result by so many units in the last place.
  void set_noise(double ulps) { reruns().small.assign(4, off_by(ulps)); }
  Reruns& reruns() { return reading.outputs.front(); }

  std::vector<std::vector<Assessment>> judge_all(const std::vector<ProgramResults>& programs,
                                                 const ComparePolicy& policy = kHunt) {
    sizes.clear();
    return judge_results(programs, policy, [&](auto size, std::span<const NoiseRequest> wanted) {
      sizes.push_back(size);
      requests.assign(wanted.begin(), wanted.end());
      NoiseReading so_far = reading;
      if (size == Small)
        so_far.outputs.front().large.clear();
      return std::vector(wanted.size(), so_far);
    });
  }
  Assessment assess(const Tensor& actual, const ComparePolicy& policy = kHunt) {
    return judge_all({{{{&actual, &expected}}}}, policy).front().front();
  }
  Grade grade(const Tensor& actual, const ComparePolicy& policy = kHunt) {
    return assess(actual, policy).judgement.grade;
  }

  Tensor expected = off_by(0);
  NoiseReading reading{std::vector<Reruns>(2)};
  /// What the judge asked for.
  std::vector<PerturbationSize> sizes;
  std::vector<NoiseRequest> requests;
};

TEST_F(JudgeResults, AsksOnlyForTheRerunsThatItNeeds) {
  set_noise(10);
  for (const ComparePolicy& policy : {kHunt, kCall}) {
    EXPECT_EQ(grade(off_by(4), policy), Grade::Pass);
    EXPECT_THAT(sizes, IsEmpty());
    EXPECT_EQ(grade(off_by(100), policy), Grade::Pass);
    EXPECT_THAT(sizes, ElementsAre(Small));
    EXPECT_EQ(grade(off_by(500), policy), Grade::Suspect);
    EXPECT_THAT(sizes, ElementsAre(Small));
    EXPECT_EQ(grade(off_by(1000), policy), Grade::Fail);
    EXPECT_THAT(sizes, ElementsAre(Small, Large));
  }
}

TEST_F(JudgeResults, AsksOnceForAllProgramsInDoubt) {
  const Tensor wrong = off_by(1000);
  const ResultPair good{&expected, &expected}, bad{&wrong, &expected};
  judge_all({{{bad}}, {{good}}, {{good, bad}}});

  EXPECT_THAT(sizes, ElementsAre(Small));
  EXPECT_THAT(requests, ElementsAre(FieldsAre(0, ElementsAre(0)), FieldsAre(2, ElementsAre(1))));
}

TEST_F(JudgeResults, AllowsAStepThatALargeRerunFlips) {
  set_noise(0);
  std::vector<double> numbers = to_doubles(expected);
  numbers[7] = 2;
  const Tensor flipped = make_tensor(DType::Float32, {1000}, numbers);
  EXPECT_EQ(grade(flipped), Grade::Fail);
  reruns().large = {flipped, expected};
  EXPECT_EQ(grade(flipped), Grade::Pass);
}

TEST_F(JudgeResults, AsksACopyToBeExact) {
  const Tensor actual = off_by(1);
  const auto assessments =
      judge_all({{{{.actual = &actual, .expected = &expected, .is_copy = true}}}});
  EXPECT_EQ(assessments.front().front().judgement.grade, Grade::Fail);
  EXPECT_THAT(sizes, IsEmpty());
}

TEST_F(JudgeResults, PassesWhatIsCloserToTheTruthThanTheReference) {
  set_noise(0);
  EXPECT_EQ(grade(off_by(1000), kCall), Grade::Fail);
  reruns().precise = off_by(1000);
  EXPECT_EQ(grade(off_by(1000), kCall), Grade::Pass);
  EXPECT_EQ(grade(off_by(100000), kCall), Grade::Fail);
}

TEST_F(JudgeResults, SkipsTheNoiseOfAScreenedProgramWithAGrossError) {
  const Tensor gross = off_by(0, 2), slight = off_by(1000);
  const auto assessments =
      judge_all({{.pairs = {{&gross, &expected}, {&slight, &expected}}, .is_screened = true}});

  EXPECT_THAT(sizes, IsEmpty());
  EXPECT_EQ(assessments[0][0].judgement.grade, Grade::Fail);
  EXPECT_EQ(assessments[0][1].judgement.grade, Grade::Unchecked);

  judge_all({{.pairs = {{&slight, &expected}}, .is_screened = true}});
  EXPECT_THAT(sizes, ElementsAre(Small));
}

TEST_F(JudgeResults, LetsThePolicyDecideWhereNoiseCannotBeMeasured) {
  reading.is_measurable = false;
  EXPECT_EQ(grade(off_by(60), kHunt), Grade::Pass);
  EXPECT_EQ(grade(off_by(60), kCall), Grade::Pass);
  EXPECT_EQ(grade(off_by(1000), kHunt), Grade::Unchecked);
  EXPECT_EQ(grade(off_by(1000), kCall), Grade::Fail);

  // Here the default tolerance allows less than half a unit in the last place does.
  expected = off_by(0, 1024);
  EXPECT_EQ(grade(off_by(24, 1024), kCall), Grade::Suspect);
}

TEST_F(JudgeResults, AllowsAnUnstableShapeOnlyInAHunt) {
  const Tensor reshaped = expected.reshape({10, 100});
  EXPECT_EQ(grade(reshaped, kHunt), Grade::Fail);
  reading.is_unstable = true;
  EXPECT_EQ(grade(reshaped, kHunt), Grade::Unchecked);
  EXPECT_EQ(grade(reshaped, kCall), Grade::Fail);
  EXPECT_EQ(grade(cast(expected, DType::Float64), kHunt), Grade::Fail);
}

TEST_F(JudgeResults, MeasuresNothingUnderTheUsersTolerance) {
  for (ComparePolicy policy : {kHunt, kCall, ComparePolicy::for_saved_values({})}) {
    policy.tolerances.rtol.overall = 0.01;
    EXPECT_EQ(grade(off_by(0, 1.005), policy), Grade::Pass);
    EXPECT_EQ(grade(off_by(0, 1.02), policy), Grade::Fail);
    EXPECT_THAT(sizes, IsEmpty());
    policy.tolerances.atol.overall = 2;
    EXPECT_THAT(assess(off_by(0, 1.02), policy).reason, HasSubstr("it would let any result pass"));
  }
}

TEST_F(JudgeResults, LeavesUncheckedWhatShowsNothing) {
  const Tensor nan = off_by(0, NAN);
  for (const ComparePolicy& policy : {kHunt, kCall, ComparePolicy::for_saved_values({})})
    for (const auto& [pair, reason] : std::vector<std::pair<ResultPair, std::string>>{
             {{&nan, &nan}, "all NaN"},
             {{nullptr, &expected}, "not a tensor"},
             {{.actual = &expected, .expected = &expected, .is_random = true}, "random"}}) {
      const Assessment assessment = judge_result(pair, policy);
      EXPECT_EQ(assessment.judgement.grade, Grade::Unchecked);
      EXPECT_THAT(assessment.reason, HasSubstr(reason));
    }
}

TEST_F(JudgeResults, GivesUpperBoundsOnAQuickPass) {
  const Score exact = assess(off_by(3), kHunt).judgement.score;
  const Assessment quick = assess(off_by(3), kCall);

  EXPECT_DOUBLE_EQ(exact.rms, 6);
  EXPECT_GE(quick.judgement.score.rms, exact.rms);
  EXPECT_GE(quick.judgement.score.worst, exact.worst);
  EXPECT_DOUBLE_EQ(quick.max_absolute_error, 3 * 0x1p-23);
}

TEST(NoiseSchedule, MovesValuesIndependentlyAndLargeOnesBothWays) {
  const Tensor value = off_by(0, 1.1);
  const auto moves = [&](RerunPlan plan, uint32_t id) {
    return to_doubles(plan.perturbation_for(value, id, DType::Float64));
  };
  const std::vector<RerunPlan> small = noise_schedule(Small), large = noise_schedule(Large);

  EXPECT_THAT(moves(noise_schedule(Unperturbed).at(0), 0), testing::Each(0.0));
  EXPECT_NE(moves(small.at(0), 0), moves(small.at(0), 1));
  EXPECT_NE(moves(small.at(0), 0), moves(small.at(1), 0));
  EXPECT_EQ(std::abs(moves(large.at(0), 0)[0]), 64 * 0x1p-23);
  EXPECT_EQ(moves(large.at(0), 0)[0], -moves(large.at(1), 0)[0]);
}

} // namespace
} // namespace culpa
