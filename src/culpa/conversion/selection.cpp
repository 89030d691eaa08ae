#include "culpa/conversion/selection.h"

#include <algorithm>

namespace culpa {
namespace {

constexpr size_t kMostRemovals = 64;

Selection first(const Selection& items, size_t count) {
  return {items.begin(), items.begin() + static_cast<ptrdiff_t>(count)};
}

} // namespace

std::optional<Selection> select_few(const Selection& ranked,
                                    const std::function<bool(const Selection&)>& suffices) {
  size_t too_few = 0, enough = 0;
  while (!suffices(first(ranked, enough))) {
    if (enough == ranked.size())
      return std::nullopt;
    too_few = enough;
    enough = std::min(std::max<size_t>(2 * enough, 1), ranked.size());
  }
  while (enough > too_few + 1) {
    const size_t middle = (too_few + enough) / 2;
    (suffices(first(ranked, middle)) ? enough : too_few) = middle;
  }

  // An item's own error says little of what reaches the output, so most of these may be spare.
  Selection kept = first(ranked, enough);
  size_t removals = 0;
  for (auto chunk = std::ssize(kept) / 2; chunk > 0; chunk /= 2)
    for (auto stop = std::ssize(kept) - 1; stop > 0 && removals++ < kMostRemovals; stop -= chunk) {
      Selection fewer = kept;
      fewer.erase(fewer.begin() + std::max<ptrdiff_t>(stop - chunk, 0), fewer.begin() + stop);
      if (suffices(fewer))
        kept = std::move(fewer);
    }
  return kept;
}

} // namespace culpa
