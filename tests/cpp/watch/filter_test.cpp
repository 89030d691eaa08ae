#include "culpa/watch/filter.h"

#include <gmock/gmock.h>

namespace culpa {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

/// The numbers of the checked calls, in a run that calls one name with these signatures.
std::vector<size_t> checked_calls(Filter::Rules rules, const Strings& signatures = Strings(6)) {
  const Filter filter(std::move(rules));
  Filter::History history;
  std::vector<size_t> checked;
  for (size_t number = 1; number <= signatures.size(); ++number)
    if (filter.reason_to_skip(number, "aten.conv2d", signatures[number - 1], history).empty())
      checked.push_back(number);
  return checked;
}

TEST(Filter, MatchesAPartOfANameOrAPatternForTheWhole) {
  EXPECT_EQ(checked_calls({.only = {"conv"}}).size(), 6);
  EXPECT_EQ(checked_calls({.only = {"relu", "aten.c*"}}).size(), 6);
  EXPECT_THAT(checked_calls({.only = {"conv*"}}), IsEmpty());
  EXPECT_THAT(checked_calls({.only = {"conv"}, .skip = {"2d"}}), IsEmpty());
}

TEST(Filter, SamplesFromTheFirstCallThatIsNotSkipped) {
  EXPECT_THAT(checked_calls({.skip_first = 1, .every = 2}), ElementsAre(2, 4, 6));
}

TEST(Filter, ChecksEachNameOrSignatureOnce) {
  const Strings signatures = {"a", "a", "b", "a"};
  EXPECT_THAT(checked_calls({.once = Filter::Once::PerName}, signatures), ElementsAre(1));
  EXPECT_THAT(checked_calls({.once = Filter::Once::PerSignature}, signatures), ElementsAre(1, 3));
}

} // namespace
} // namespace culpa
