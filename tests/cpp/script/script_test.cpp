#include <gmock/gmock.h>

#include "culpa/script/judge_event.h"
#include "culpa/script/stage.h"

namespace culpa::script {
namespace {

using testing::HasSubstr;

size_t differing_line(const PrintedText& expected, std::string_view actual, double rounding = 0) {
  return expected.first_difference(actual, rounding).value_or(PrintedText::Difference()).line;
}

TEST(PrintedText, AllowsForRoundingInFractionsOnly) {
  const PrintedText text("step 3\nloss 0.12345 1.5000e-03\n");
  EXPECT_EQ(differing_line(text, "step 3\nloss 0.12346 1.5001e-03\n"), 0);
  EXPECT_EQ(differing_line(text, "step 3\nloss 0.12348 1.5000e-03\n"), 2);
  EXPECT_EQ(differing_line(text, "step 3\nloss 0.12348 1.5000e-03\n", 1e-3), 0);
  EXPECT_EQ(differing_line(text, "step 4\nloss 0.12345 1.5000e-03\n", 0.5), 1);
  EXPECT_EQ(differing_line(text, "step 3\nloss nan 1.5000e-03\n"), 2);
  EXPECT_EQ(differing_line(PrintedText("tensor(3.)"), "tensor(2.)"), 1);
}

TEST(PrintedText, IgnoresAutogradNodesAndAddresses) {
  const PrintedText text("tensor([1.5], grad_fn=<TanhBackward0>)\n<Net at 0x7f3a>");
  EXPECT_EQ(
      differing_line(text, "tensor([1.5],\n   grad_fn=<CompiledFunctionBackward>)\n<Net at 0x55>"),
      0);
}

TEST(PrintedText, SeesMissingAndExtraLines) {
  const PrintedText text("a\nb\n");
  EXPECT_EQ(differing_line(text, "a\n"), 2);
  EXPECT_EQ(differing_line(text, "a\nb\nc\n"), 3);
}

TEST(PrintedText, ExcusesOnlyWhatVariesInEager) {
  PrintedText text("1 took 5 ms\n2 took 5 ms\nrun abc\n");
  text.allow_variation("1 took 6 ms\n2 took 5 ms\nrun xyz\n");
  EXPECT_TRUE(text.varies());
  EXPECT_EQ(differing_line(text, "1 took 900 ms\n2 took 1 ms\nrun q\n"), 0);
  EXPECT_EQ(differing_line(text, "1 took 5 ms\n3 took 5 ms\nrun abc\n"), 2);
}

Finding judged(const Event& actual, const Event& expected) {
  Coverage coverage;
  const NoiseServer none = []() -> ScriptRun& { throw std::logic_error("no noise is needed"); };
  return judge_event(actual, expected, none, {}, coverage).value_or(Difference()).finding;
}

TEST(JudgeEvent, ComparesMemoryWritesAndCourse) {
  const Event expected{.call = 1, .name = "f", .aliases = {{"result", ""}}};
  EXPECT_EQ(judged(expected, expected).message, "");
  EXPECT_EQ(judged({.name = "f", .aliases = {{"result", "x"}}}, expected).kind, Kind::Aliasing);
  EXPECT_THAT(judged({.name = "f", .written = {"x"}}, expected).message, HasSubstr("changes 'x'"));
  EXPECT_THAT(judged({.name = "f", .facts = {{"result", "None"}}}, expected).message,
              HasSubstr("'result' is None"));
  EXPECT_THAT(judged({.type = Event::Type::End}, expected).message, HasSubstr("call 1 of f"));
}

TEST(JudgeEvent, AnExceptionDiffersUnlessBothRaise) {
  const Event returns, raises{.failure = Call::Failure{Kind::Crash, "KeyError: 1"}};
  EXPECT_EQ(judged(raises, returns).kind, Kind::Crash);
  EXPECT_THAT(judged(returns, raises).message, HasSubstr("raises nothing"));
  EXPECT_EQ(judged(raises, raises).message, "");
}

TEST(Stage, IsTheFirstBackEndThatShowsTheBug) {
  const auto from_aot = [](const std::string& stage) { return stage != "eager"; };
  const auto never = [](const std::string&) { return false; };
  EXPECT_EQ(find_stage("inductor", from_aot).substitute(), "aot_eager");
  EXPECT_EQ(find_stage("inductor", from_aot).last_right, "eager");
  EXPECT_EQ(find_stage("inductor", never).name, "inductor");
  EXPECT_EQ(find_stage("aot_eager", never).name, "aot_eager");
  EXPECT_EQ(find_stage("my_backend", never).name, "");
}

} // namespace
} // namespace culpa::script
