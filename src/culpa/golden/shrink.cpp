#include "culpa/golden/shrink.h"

#include <algorithm>

#include "culpa/reduce/driver.h"

namespace culpa::golden {
namespace {

constexpr size_t kMostAttempts = 60;

using Reduction = reduce::Driver<Point>;

bool try_size(Reduction& driver, size_t k, int64_t value) {
  Point smaller = driver.best();
  smaller.sizes[k].value = value;
  return value < driver.best().sizes[k].value && driver.attempt(smaller);
}

void shrink_sizes(std::span<const Size> sizes, Reduction& driver) {
  // Every size is tried at its least first, which makes the searches after that cheap.
  for (size_t k = 0; k < sizes.size(); ++k)
    try_size(driver, k, round_up(sizes[k], 1));
  for (size_t k = 0; k < sizes.size(); ++k) {
    const int64_t step = sizes[k].step, least = round_up(sizes[k], 1);
    const int64_t failing = std::max(least, driver.best().sizes[k].value);
    reduce::least_interesting(least / step, failing / step, [&](size_t steps) {
      return try_size(driver, k, static_cast<int64_t>(steps) * step);
    });
  }
}

/// Simpler values may fail at smaller sizes.
void simplify_values(std::span<const Size> sizes, Reduction& driver) {
  if (driver.best().backward) // Their ties would leave a gradient open.
    return;
  for (const Values values : {Values::Ones, Values::WholeNumbers}) {
    Point simpler = driver.best();
    simpler.values = values;
    if (driver.attempt(simpler))
      return shrink_sizes(sizes, driver);
  }
}

} // namespace

std::unique_ptr<LaunchCheck> shrink(KernelTester& tester, const LaunchCheck& failure) {
  const Kind kind = failure.grading.finding().kind;
  std::unique_ptr<LaunchCheck> smallest;
  const auto still_fails = [&](const Point& point) {
    std::unique_ptr<LaunchCheck> checked = tester.check(point);
    if (!checked || !checked->fails() || checked->grading.finding().kind != kind)
      return false;
    smallest = std::move(checked);
    return true;
  };
  // If the user declared no sizes, the kernel may be written for fixed ones. It would then crash
  // or overrun at any other size, which is not the failure that is being shrunk.
  std::span<const Size> sizes = tester.plan().test.sizes;
  if (tester.plan().sizes_are_inferred && (kind == Kind::Crash || kind == Kind::Overrun))
    sizes = {};

  Reduction driver(failure.data.point, still_fails, kMostAttempts);
  driver.run({std::bind_front(shrink_sizes, sizes), std::bind_front(simplify_values, sizes)});
  return smallest;
}

} // namespace culpa::golden
