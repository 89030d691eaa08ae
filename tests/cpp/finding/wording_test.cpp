#include <cmath>

#include <gmock/gmock.h>

#include "culpa/finding/wording.h"

namespace culpa {
namespace {

Mismatch one_percent_off() {
  return {.expected_type = "float32[100]",
          .actual_type = "float32[100]",
          .elements = 100,
          .mismatches = 98,
          .max_absolute_error = 0.03,
          .relative_rms_error = 0.01,
          .rms_score = 5080,
          .worst_score = 67800,
          .rms_limit = 68.9,
          .worst_limit = 512};
}

TEST(ErrorSize, HasTwoDigitsAndNoExponentThatCanBeAvoided) {
  for (const auto& [share, text] : {std::pair(0.0, "0%"),
                                    {0.015, "1.5%"},
                                    {0.999, "100%"},
                                    {12.34, "1200%"},
                                    {2.04e-7, "0.00002%"},
                                    {1.2e-9, "0.00000012%"},
                                    {6.2e-15, "6.2e-13%"},
                                    {1e30, "1e+32%"},
                                    {HUGE_VAL, "inf"}})
    EXPECT_EQ(percent(share), text);
}

TEST(ErrorSize, LeadsWhereMuchIsWrong) {
  EXPECT_EQ(summary(one_percent_off()), "about 1% off, where rounding explains 0.0002%; 98 of 100 "
                                        "elements of float32[100] differ, by up to 0.03");
}

TEST(ErrorSize, GivesWayToTheCountWhereLittleIsWrong) {
  Mismatch mismatch = one_percent_off();
  mismatch.mismatches = 1;
  EXPECT_EQ(summary(mismatch), "1 of 100 elements of float32[100] differs, by up to 0.03; the "
                               "worst error is 68000 times what rounding explains");
}

TEST(ErrorSize, SaysNothingOfRoundingWhereItWasNotMeasured) {
  Mismatch mismatch = one_percent_off();
  mismatch.rms_limit = HUGE_VAL;
  EXPECT_EQ(summary(mismatch), "about 1% off; 98 of 100 elements of float32[100] differ, by up to "
                               "0.03; the worst error is 68000 times the tolerance");
  mismatch.worst_score = HUGE_VAL;
  EXPECT_EQ(summary(mismatch), "98 of 100 elements of float32[100] differ, by up to 0.03");
  mismatch.non_finite_disagreements = 90;
  EXPECT_EQ(summary(mismatch), "90 of 100 elements of float32[100] differ in being NaN or "
                               "infinite, and 8 more by up to 0.03");
}

TEST(Problem, TellsADtypeFromAShape) {
  Finding finding{.kind = Kind::WrongShape, .mismatch = Mismatch{"y", "float32[2]", "int64[2]"}};
  EXPECT_EQ(problem_of(finding), "a wrong dtype");
  finding.mismatch->actual_type = "int64[3]";
  EXPECT_EQ(problem_of(finding), "a wrong shape");
}

TEST(Gist, IsTheLineThatMatters) {
  EXPECT_EQ(gist_of("CppCompileError\n\nCommand:\ng++ a.cpp\nOutput:\na.cpp:3: error: no x\n  x;\n"
                    "a.cpp:4: error: no y"),
            "CppCompileError\na.cpp:3: error: no x");
  EXPECT_EQ(
      gist_of("it exited with 1\nTraceback (most recent call last):\n  File f\nKeyError: 3\n"),
      "it exited with 1\nKeyError: 3");
  EXPECT_EQ(gist_of("lowering failed:\n\nno rule for Cos\ntarget: aten.cos\nargs: x"),
            "lowering failed:\nno rule for Cos");
}

} // namespace
} // namespace culpa
