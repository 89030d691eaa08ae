#include "culpa/graph/input_hints.h"

#include "culpa/support/text.h"

namespace culpa {

InputHint hint_for_input(std::string_view name) {
  const std::string lower = lower_case(name);
  return {.is_mask = contains(lower, "mask"), .is_length = contains(lower, "len")};
}

Tokens tokens_along(const Dimension& axis) {
  const std::string symbol = lower_case(axis.symbol);
  if (contains(symbol, "total"))
    return Tokens::CachedAndNew;
  if (contains(symbol, "past"))
    return contains(symbol, "+") ? Tokens::CachedAndNew : Tokens::Cached;
  return contains(symbol, "seq") && !contains(symbol, "encoder") ? Tokens::New : Tokens::None;
}

bool is_batch_axis(const std::vector<Dimension>& shape, size_t axis) {
  const std::string symbol = lower_case(shape[axis].symbol);
  return contains(symbol, "batch") || (axis == 0 && shape.size() > 1 && !contains(symbol, "seq"));
}

} // namespace culpa
