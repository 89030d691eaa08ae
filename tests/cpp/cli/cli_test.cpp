#include "culpa/cli/cli.h"

#include <gmock/gmock.h>

#include "culpa/commands/options.h"
#include "culpa/support/error.h"
#include "culpa/support/scratch.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Job parse(Strings words) { return std::get<Job>(parse_arguments(std::move(words))); }

TEST(Arguments, FillTheJob) {
  const Job job = parse({"check", "m.onnx", "--target=tvm:opt=1", "-j", "3", "--no-cache", "--json",
                         "--load-inputs", "a.npz", "b.npz", "--attempts", "5", "--out", ""});
  EXPECT_EQ(job.command, Command::Check);
  EXPECT_EQ(job.model, "m.onnx");
  EXPECT_EQ(job.options.target.option("opt"), "1");
  EXPECT_EQ(job.options.jobs, 3);
  EXPECT_EQ(job.options.attempts, 5);
  EXPECT_THAT(job.input_files, ElementsAre("a.npz", "b.npz"));
  EXPECT_TRUE(job.no_cache && job.json && job.options.out.empty());
}

TEST(Arguments, KeepARangeInOnePiece) {
  const Job job = parse({"hunt", "m", "--target", "t", "--val-range", "[-1,2]", "ids:[3,4]"});
  EXPECT_EQ(job.options.inputs.ranges.at("").low, -1);
  EXPECT_EQ(job.options.inputs.ranges.at("ids").high, 4);
  EXPECT_EQ(parse({"hunt", "m", "--target=t", "--val-range=[5,6]"}).options.inputs.ranges[""].low,
            5);
}

TEST(Arguments, LeaveACheckItsOwnFlags) {
  const Job rest = parse({"hunt", "m", "--check", "--", "tool", "--json", "[a b]"});
  EXPECT_EQ(rest.options.target.option("cmd"), "tool --json '[a b]'");
  EXPECT_FALSE(rest.json);

  const Job quoted =
      parse({"hunt", "m", "--check", "tool --out x", "--fail-regex", "bad", "--json"});
  EXPECT_EQ(quoted.options.target.option("cmd"), "tool --out x");
  EXPECT_EQ(quoted.options.target.option("fail_regex"), "bad");
  EXPECT_TRUE(quoted.json);
}

TEST(Arguments, LeaveAScriptItsOwnFlags) {
  const Job job = parse({"watch", "--lockstep", "iree", "--no-cache", "--flow", "target", "--",
                         "run.py", "--json", "[1,2]", "--check", "hunt", ""});
  EXPECT_THAT(job.watch.command, ElementsAre("run.py", "--json", "[1,2]", "--check", "hunt", ""));
  EXPECT_EQ(job.watch.lockstep, "iree");
  EXPECT_TRUE(job.watch.target_flows && job.no_cache);
  EXPECT_FALSE(job.json);
}

TEST(Arguments, NameWhatIsWrong) {
  const std::vector<std::pair<Strings, std::string>> cases = {
      {{}, "expected a command"},
      {{"hunt", "--target", "t"}, "model is required"},
      {{"hunt", "m"}, "either --target SPEC or --check CMD"},
      {{"hunt", "m", "--check"}, "--check has no command"},
      {{"hunt", "m", "--target", "t", "--target", "u"}, "--target"},
      {{"hunt", "m", "--target", "t", "--attempts", "0"}, "--attempts is '0'"},
      {{"hunt", "m", "--target", "t", "--timeout", "nan"}, "--timeout is 'nan'"},
      {{"hunt", "m", "--target", "t", "--fail-regex", "x"}, "expected --check too"},
      {{"hunt", "m", "--target", "t", "--inputs", "i", "--seed", "2"}, "--seed excludes --inputs"},
      {{"hunt", "m", "--reference-model", "r", "--backward"}, "--backward"},
      {{"hunt", "m", "--target", "t", "--depth", "run"}, "--depth"},
      {{"diff", "a", "b", "--check", "x"}, "--check"},
      {{"watch", "--kernels"}, "script is required"},
      {{"watch", "--kernels", "--on-mismatch", "cry", "s.py"}, "one of warn, raise, fallback"}};
  for (const auto& each : cases)
    EXPECT_THAT([&] { parse(each.first); }, ThrowsMessage<Error>(HasSubstr(each.second)));
}

TEST(Help, ListsEveryOptionOfTheCommand) {
  for (const auto& [name, command] :
       {std::pair("hunt", Command::Hunt), {"watch", Command::Watch}}) {
    const std::string text = std::get<Help>(parse_arguments({name, "--help"})).text;
    Job job{.command = command};
    for (const Option& option : options_of(job))
      EXPECT_THAT(text, HasSubstr(std::string(option.name)));
  }
}

TEST(CommandLine, ExitsWithTheVerdict) {
  Scratch scratch;
  const auto save = [&](const std::string& name, double value) {
    const fs::path path = scratch.new_path(".npz");
    write_samples(path, Role::Outputs,
                  {{{name, make_tensor(DType::Float32, {1}, {value})},
                    {"same", make_tensor(DType::Float32, {1}, {1.0})}}});
    return path.string();
  };
  const std::string expected = save("y", 1), wrong = save("y", 2);
  const fs::path out = scratch.folder() / "out";
  EXPECT_EQ(run_command_line({"diff", expected, expected}, {}), 0);
  EXPECT_EQ(run_command_line({"diff", expected, wrong, "--out", out}, {}), 1);
  EXPECT_EQ(run_command_line({"diff", expected, wrong, "--baseline", out / "report.json"}, {}), 0);
  EXPECT_EQ(run_command_line({"diff", expected, "missing.npz"}, {}), 2);
  EXPECT_EQ(run_command_line({"diff", expected, save("other", 1)}, {}), 3);
}

TEST(CommandLine, HandsAScriptAndItsOptionsToTheHost) {
  Scratch scratch;
  const fs::path script = scratch.new_path(".py");
  write_file(script, "");
  std::optional<WatchJob> seen;
  const Host host{.run_script = [&](const WatchJob& job, const auto&) { seen = job; }};
  EXPECT_EQ(run_command_line({"watch", "--lockstep=x", "--no-cache", "--rtol=0.5", script}, host),
            3);
  ASSERT_TRUE(seen);
  EXPECT_FALSE(seen->cache);
  EXPECT_EQ(seen->options.recorder.tolerances.rtol.overall, 0.5);
}

} // namespace
} // namespace culpa
