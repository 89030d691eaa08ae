// Passes over any list: of nodes, of a compiler's passes, or of the steps to keep in float32.
#pragma once

#include <algorithm>

#include "culpa/reduce/driver.h"

namespace culpa::reduce {

/// Cuts items off the end, by binary search, and leaves at least one. If `growth` is
/// given, prefixes that grow by that factor are tried first, which is quicker when few are needed.
template <typename List>
void keep_shortest_prefix(Driver<List>& driver, size_t growth = 0) {
  const List all = driver.best();
  const auto suffices = [&](size_t count) {
    return driver.attempt(List(all.begin(), all.begin() + static_cast<ptrdiff_t>(count)));
  };
  size_t too_few = 0, enough = all.size();
  for (size_t count = 1; growth > 0 && count < enough; count *= growth)
    (suffices(count) ? enough : too_few) = count;
  least_interesting(too_few, enough, suffices);
}

/// Drops runs of items from the back to the front, halving their length down to one. The last item
/// stays, since `keep_shortest_prefix` has shown it to be needed.
template <typename List>
void drop_chunks(Driver<List>& driver) {
  for (auto chunk = std::ssize(driver.best()) / 2; chunk > 0; chunk /= 2)
    for (auto stop = std::ssize(driver.best()) - 1; stop > 0; stop -= chunk) {
      List fewer = driver.best();
      fewer.erase(fewer.begin() + std::max<ptrdiff_t>(stop - chunk, 0), fewer.begin() + stop);
      driver.attempt(std::move(fewer));
    }
}

/// Drops one item at a time, from the front, until none can go or one is left. It goes round again
/// after any change, since dropping one item can free another that was needed before.
template <typename List>
void drop_each(Driver<List>& driver) {
  for (size_t before = 0; std::exchange(before, driver.best().size()) != driver.best().size();)
    for (const auto& item : List(driver.best())) {
      List fewer = driver.best();
      std::erase(fewer, item);
      if (!fewer.empty())
        driver.attempt(std::move(fewer));
    }
}

} // namespace culpa::reduce
