#include "culpa/commands/options.h"

#include <set>

#include <gmock/gmock.h>

#include "culpa/support/error.h"

namespace culpa {
namespace {

using testing::Contains;
using testing::IsEmpty;

std::string key_with(Arguments arguments) {
  arguments.try_emplace("--target", Strings{"t"});
  return make_job(Command::Hunt, arguments).options.cache_key;
}

TEST(OptionTable, IsConsistent) {
  for (const Command command : {Command::Hunt, Command::Check, Command::Watch, Command::Diff,
                                Command::Replay, Command::Backends, Command::FindCulprits}) {
    Job job{.command = command};
    const std::vector<Option> options = options_of(job);
    std::set<std::string_view> names;
    for (const Option& option : options)
      EXPECT_TRUE(names.insert(option.name).second) << option.name;
    for (const Option& option : options) {
      EXPECT_TRUE(option.traits.needs.empty() || names.contains(option.traits.needs))
          << option.name;
      EXPECT_THAT(option.traits.excludes, testing::IsSubsetOf(names)) << option.name;
      if (const std::string& shown = option.parser.default_value; !shown.empty()) {
        EXPECT_NO_THROW(option.parser.parse({shown}, option.name)) << option.name;
      }
    }
  }
}

TEST(OptionTable, TakesItsDefaultsFromTheJob) {
  Job job;
  job.options.inputs.seed = 42;
  const std::vector<Option> options = options_of(job);
  EXPECT_EQ(std::ranges::find(options, "--seed", &Option::name)->parser.default_value, "42");
}

TEST(OptionTable, SaysWhatTheTargetIsComparedWith) {
  const auto against = [](const Arguments& given) {
    return make_job(Command::Check, given).against;
  };
  EXPECT_EQ(against({{"--target", {"t"}}}), Job::Against::Reference);
  EXPECT_EQ(against({{"--target", {"t"}}, {"--load-outputs", {"o"}}}), Job::Against::SavedOutputs);
  EXPECT_EQ(against({{"--reference-model", {"m"}}}), Job::Against::ReferenceModel);
  EXPECT_THROW(against({{"--reference-model", {"m"}}, {"--load-outputs", {"o"}}}), Error);
}

TEST(CacheKey, ChangesOnlyWithWhatCanChangeAProbe) {
  std::set<std::string> keys = {key_with({})};
  for (const char* flag :
       {"--target", "--reference", "--rtol", "--atol", "--timeout", "--max-memory"})
    for (const char* value : {"2000000", "3000000"})
      EXPECT_TRUE(keys.insert(key_with({{flag, {value}}})).second) << flag;
  for (const char* flag : {"--out", "--jobs", "--max-seconds", "--junit", "--baseline"})
    EXPECT_EQ(key_with({{flag, {"2"}}}), key_with({})) << flag;
  EXPECT_NE(make_job(Command::FindCulprits, {{"--depth", {"run"}}}).options.cache_key,
            make_job(Command::FindCulprits, {{"--depth", {"compile"}}}).options.cache_key);
}

TEST(Keywords, ReachEveryFlag) {
  Job job;
  for (const Option& option : options_of(job)) {
    if (option.is_positional())
      continue;
    std::string keyword(option.name.substr(2));
    std::ranges::replace(keyword, '-', '_');
    EXPECT_THAT(keywords_of(Command::Hunt), Contains(keyword));
    EXPECT_TRUE(from_keywords(Command::Hunt, {{keyword, {"True"}}}).contains(option.name));
  }
}

TEST(Keywords, TurnSwitchesOnAndOff) {
  EXPECT_THAT(from_keywords(Command::Hunt, {{"cache", {"True"}}, {"json", {"False"}}}), IsEmpty());
  EXPECT_TRUE(from_keywords(Command::Hunt, {{"cache", {"False"}}}).contains("--no-cache"));
  EXPECT_THROW(from_keywords(Command::Hunt, {{"cache", {"perhaps"}}}), Error);
  EXPECT_THROW(from_keywords(Command::Hunt, {{"iters", {"1"}}, {"iterations", {"2"}}}), Error);
}

TEST(Keywords, ReplaceFlagsInMessagesButNotInTheUsersText) {
  EXPECT_EQ(with_keywords(Command::Hunt, "--input-shapes  is --odd; see --max-memory.", {}),
            "input_shapes  is --odd; see max_memory.");
  EXPECT_EQ(with_keywords(Command::Hunt, "tool: no --seed here", {{"check", {"tool", "--seed"}}}),
            "tool: no --seed here");
}

} // namespace
} // namespace culpa
