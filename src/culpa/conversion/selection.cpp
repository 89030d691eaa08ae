#include "culpa/conversion/selection.h"

#include "culpa/reduce/list_passes.h"

namespace culpa {

std::optional<Selection> select_few(const Selection& ranked,
                                    const std::function<bool(const Selection&)>& suffices) {
  constexpr size_t kMostRemovals = 64;
  if (suffices({}))
    return Selection();
  if (ranked.empty())
    return std::nullopt;

  // The whole list is tried last, and only if no part of it will do.
  reduce::Driver<Selection> prefix(ranked, suffices);
  reduce::keep_shortest_prefix(prefix, /*growth=*/2);
  if (!prefix.has_changed() && !suffices(ranked))
    return std::nullopt;

  // An item's own error says little of what reaches the output, so most of these may be spare.
  reduce::Driver<Selection> driver(prefix.best(), suffices, kMostRemovals);
  reduce::drop_chunks(driver);
  return driver.best();
}

} // namespace culpa
