#include <cmath>

#include <gmock/gmock.h>

#include "culpa/reproducer/reproducer.h"
#include "culpa/support/error.h"
#include "culpa/support/scratch.h"
#include "culpa/tensor/elements.h"
#include "reproducer/function_backends.h"

namespace culpa {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::ThrowsMessage;

Tensor row(const std::vector<double>& numbers, DType dtype = DType::Float32) {
  return make_tensor(dtype, {std::ssize(numbers)}, numbers);
}

class Replay : public testing::Test {
protected:
  /// Saves the reproducer, and replays it on its target.
  Report save_and_replay() {
    write_file(folder() / reproducer.program, "");
    save(reproducer, {.blame = Blame::Target, .nodes = {{.name = "n0", .op = "Neg"}}}, folder(),
         nullptr);
    return replay(folder(), std::nullopt, backends);
  }
  Report replay_giving(const Results& results) {
    target.function = [=](auto&&...) { return results; };
    return save_and_replay();
  }
  const fs::path& folder() const { return scratch.folder(); }

  Scratch scratch;
  fake::FunctionBackends backends;
  fake::FunctionBackend& target = backends.add("target", {});
  Tensor expected = row({-1.1, -2.3, -3.7});
  Reproducer reproducer{
      .format = "onnx",
      .program = "model.onnx",
      .target = target.about,
      .inputs = {{"x", row({1.1, 2.3, 3.7})}},
      .outputs = {{"y", expected, ErrorBound::for_rounding(expected, DType::Float32)}},
      .budget = {.compile_seconds = 7, .run_seconds = 3}};
};

TEST_F(Replay, PassesOnceTheBugIsFixed) {
  target.function = [](const Program& /*program*/, std::span<const Tensor> inputs) {
    std::vector<double> numbers = to_doubles(inputs.front());
    std::ranges::transform(numbers, numbers.begin(), std::negate());
    return Results{row(numbers)};
  };
  EXPECT_EQ(save_and_replay().verdict, Verdict::Pass);
  EXPECT_THAT(target.budgets, ElementsAre(AllOf(Field(&Budget::compile_seconds, 7),
                                                Field(&Budget::run_seconds, 3))));
}

TEST_F(Replay, NamesTheSavedNodesWhileTheBugIsThere) {
  const Report report = replay_giving({row({-1.1, 2.3, -3.7})});

  EXPECT_EQ(report.verdict, Verdict::Fail);
  ASSERT_EQ(report.culprits.size(), 1);
  EXPECT_EQ(report.culprits[0].kind, Kind::WrongValue);
  EXPECT_EQ(report.culprits[0].mismatch->mismatches, 1);
  EXPECT_THAT(report.culprits[0].nodes, ElementsAre(Field(&NodeRecord::name, "n0")));
}

TEST_F(Replay, TriesAsOftenAsTheReproducerSays) {
  reproducer.attempts = 5;
  reproducer.calls = 2;
  target.function = [&, runs = std::make_shared<int>(0)](auto&&...) {
    if (++*runs == 6)
      throw Fault(Fault::Phase::Run, Fault::Cause::Crash, "killed by SIGSEGV");
    return Results{expected};
  };
  const Report report = save_and_replay();

  ASSERT_EQ(report.culprits.size(), 1);
  EXPECT_EQ(report.culprits[0].kind, Kind::Crash);
  EXPECT_EQ(report.culprits[0].call, 2);
  EXPECT_EQ(report.compiles, 3);
}

TEST_F(Replay, AllowsForABackEndThatDeclaresLessPrecision) {
  const Tensor rounded = cast(cast(expected, DType::Float16), DType::Float32);
  EXPECT_EQ(replay_giving({rounded}).verdict, Verdict::Fail);

  target.about.precision = DType::Float16;
  EXPECT_EQ(replay_giving({rounded}).verdict, Verdict::Pass);
  EXPECT_EQ(replay_giving({row({-1.1, -2.3, -3.9})}).verdict, Verdict::Fail);
}

TEST_F(Replay, PassesOnAnExpectedNan) {
  const Tensor nan = row({NAN});
  reproducer.outputs = {{"y", nan, ErrorBound::for_rounding(nan, DType::Float32)}};
  EXPECT_EQ(replay_giving({nan}).verdict, Verdict::Pass);
  EXPECT_EQ(replay_giving({row({0})}).verdict, Verdict::Fail);
}

TEST_F(Replay, IsInconclusiveIfNothingWasCompared) {
  EXPECT_EQ(replay_giving({std::nullopt}).verdict, Verdict::Inconclusive);
  reproducer.outputs[0].bound.reset();
  EXPECT_EQ(replay_giving({expected}).verdict, Verdict::Inconclusive);
}

TEST_F(Replay, FailsIfAResultIsMissing) {
  reproducer.outputs.push_back({"z", expected, reproducer.outputs[0].bound});
  const Report report = replay_giving({expected});

  ASSERT_EQ(report.culprits.size(), 1);
  EXPECT_THAT(report.culprits[0].message, HasSubstr("1 result for 2 outputs"));
}

TEST_F(Replay, RefusesADamagedFolder) {
  const auto replay_again = [&] { replay(folder(), std::nullopt, backends); };
  EXPECT_THAT(replay_again, ThrowsMessage<Error>(HasSubstr("holds no culprit.json")));
  replay_giving({expected});
  write_file(folder() / "culprit.json", R"({"format": 1})");
  EXPECT_THAT(replay_again, ThrowsMessage<Error>(HasSubstr("is damaged")));
}

} // namespace
} // namespace culpa
