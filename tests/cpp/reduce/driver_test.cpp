#include <gmock/gmock.h>
#include <numeric>

#include "culpa/reduce/list_passes.h"

namespace culpa::reduce {
namespace {

using testing::ElementsAre;
using List = std::vector<int>;

class Reducing : public testing::Test {
protected:
  /// Over the numbers below 100, of which `needed` make a list interesting.
  Driver<List> driver_for(const List& needed, size_t most_tests = kUnlimited,
                          Driver<List>::Test is_valid = {}) {
    List all(100);
    std::iota(all.begin(), all.end(), 0);
    const auto test = [this, needed](const List& list) {
      ++tests;
      return std::ranges::includes(list, needed);
    };
    return {all, test, most_tests, std::move(is_valid)};
  }

  size_t tests = 0;
};

TEST_F(Reducing, FindsTheShortestPrefixByHalving) {
  Driver<List> driver = driver_for({3, 60});
  keep_shortest_prefix(driver);
  EXPECT_EQ(driver.best().size(), 61);
  EXPECT_LE(tests, 7);
}

TEST_F(Reducing, FindsAShortPrefixSoonerByGrowing) {
  Driver<List> driver = driver_for({1});
  keep_shortest_prefix(driver, /*growth=*/2);
  EXPECT_THAT(driver.best(), ElementsAre(0, 1));
  EXPECT_EQ(tests, 2);
}

TEST_F(Reducing, RunsPassesInOrderDownToWhatIsNeeded) {
  Driver<List> driver = driver_for({3, 40, 60});
  driver.run(
      {[](Driver<List>& own) { keep_shortest_prefix(own); }, drop_chunks<List>, drop_each<List>});
  EXPECT_THAT(driver.best(), ElementsAre(3, 40, 60));
  EXPECT_FALSE(driver.is_spent());
}

TEST_F(Reducing, StopsAtItsBudgetWithAnInterestingCandidate) {
  Driver<List> driver = driver_for({0, 50}, 5);
  driver.run({drop_each<List>});
  EXPECT_EQ(tests, 5);
  EXPECT_TRUE(driver.is_spent());
  EXPECT_EQ(driver.best().size(), 96);
}

TEST_F(Reducing, SpendsNothingOnAnInvalidCandidate) {
  Driver<List> driver = driver_for({}, 1, [](const List& list) { return list.size() == 1; });
  EXPECT_FALSE(driver.attempt({1, 2}));
  EXPECT_FALSE(driver.has_changed());
  EXPECT_TRUE(driver.attempt({1}));
  EXPECT_EQ(tests, 1);
}

} // namespace
} // namespace culpa::reduce
