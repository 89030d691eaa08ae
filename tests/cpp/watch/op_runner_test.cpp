#include "culpa/watch/op_runner.h"

#include <map>

#include <gmock/gmock.h>

#include "watch/calls.h"

namespace culpa {
namespace {

/// Compiles any source to the identity, unless it is told to fail.
class FakeTarget : public Backend {
public:
  const BackendInfo& info() override { return info_; }

  /// For a source, the message with which its compile fails.
  std::map<std::string, std::string> errors;
  /// So many of the next runs crash.
  size_t crashes = 0;
  size_t builds = 0;

private:
  class Process : public Library {
  public:
    explicit Process(FakeTarget& target) : target_(target) {}

    void build(std::span<const Member> members) override {
      ++target_.builds;
      for (const Member& member : members)
        if (const std::string source = read_file(member.program.file);
            target_.errors.contains(source))
          throw Fault(Fault::Phase::Compile, Fault::Cause::Exception, target_.errors.at(source));
      for (const Member& member : members)
        write_file(member.build, "");
    }

    Results run(const Member&, std::span<const Tensor> inputs) override {
      if (target_.crashes == 0)
        return {inputs.begin(), inputs.end()};
      --target_.crashes;
      throw Fault(Fault::Phase::Run, Fault::Cause::Crash, "SIGSEGV");
    }

  private:
    FakeTarget& target_;
  };

  std::unique_ptr<Executable> compile(const Program&, const Budget&) override { return nullptr; }
  std::unique_ptr<Library> open_library(const Budget&) override {
    return std::make_unique<Process>(*this);
  }

  BackendInfo info_{.keeps_builds = true, .batches = true};
};

OpRunner::Op op(std::string source) { return {std::move(source), {floats({1, 2})}}; }

class OpRunnerTest : public testing::Test {
protected:
  /// As a new run of the user's program would make.
  OpRunner new_run() { return {Runner(target, Runner::Role::Target), cache.folder()}; }

  std::shared_ptr<FakeTarget> target = std::make_shared<FakeTarget>();
  Scratch cache;
};

TEST_F(OpRunnerTest, CompilesAnOpOnceForEachShapeAcrossRuns) {
  EXPECT_EQ(new_run().run(op("sin")).size(), 1);
  new_run().run(op("sin"));
  EXPECT_EQ(target->builds, 1);
  new_run().run({"sin", {floats({1})}});
  EXPECT_EQ(target->builds, 2);
}

TEST_F(OpRunnerTest, AFailingOpDoesNotSpoilItsBatch) {
  target->errors["cos"] = "internal error";
  OpRunner runner = new_run();
  EXPECT_EQ(runner.prepare(std::vector{op("sin"), op("cos"), op("tan"), op("sin")}), 3);
  const size_t builds = target->builds;
  EXPECT_EQ(runner.run(op("sin")).size(), 1);
  EXPECT_EQ(runner.run(op("tan")).size(), 1);
  EXPECT_THROW(runner.run(op("cos")), Fault);
  EXPECT_EQ(target->builds, builds);
}

TEST_F(OpRunnerTest, ACompileErrorIsTriedAgainInTheNextRun) {
  target->errors["sin"] = "ld: final link failed: No space left on device";
  EXPECT_THROW(new_run().run(op("sin")), Fault);
  target->errors.clear();
  EXPECT_NO_THROW(new_run().run(op("sin")));
}

TEST_F(OpRunnerTest, AnUnsupportedOpIsNotTriedAgain) {
  target->errors["sin"] = "NotImplementedError: sin";
  EXPECT_THROW(new_run().run(op("sin")), Fault);
  EXPECT_THROW(new_run().run(op("sin")), Fault);
  EXPECT_EQ(target->builds, 1);
}

TEST_F(OpRunnerTest, ACompileErrorThatAnOlderVersionKeptIsTriedAgain) {
  new_run().run(op("sin"));
  const fs::path folder = *fs::directory_iterator(cache.folder() / "ops-1");
  const fs::path build = *fs::directory_iterator(folder);
  fs::remove(build);
  write_file(fs::path(build).replace_extension(".refused"), "No space left on device");
  EXPECT_NO_THROW(new_run().run(op("sin")));
}

TEST_F(OpRunnerTest, ACrashCountsOnlyIfAFreshProcessHasItToo) {
  OpRunner runner = new_run();
  target->crashes = 1;
  EXPECT_NO_THROW(runner.run(op("sin")));
  target->crashes = 2;
  EXPECT_THROW(runner.run(op("sin")), Fault);
  EXPECT_THROW(runner.run(op("sin")), Fault);
}

} // namespace
} // namespace culpa
