#include "culpa/graph/frontend.h"

#include <algorithm>

#include "culpa/support/error.h"

namespace culpa {

LoadedModel::Part& LoadedModel::only_part(std::string_view consequence) {
  if (parts.size() > 1)
    throw Error("the model is {} graphs, so {}{}", parts.size(), consequence,
                how_to_choose.empty() ? "" : ". To use one graph, " + how_to_choose);
  return parts.front();
}

void Frontends::add(Frontend frontend) {
  const auto same = std::ranges::find(all_, frontend.format, &Frontend::format);
  (same == all_.end() ? all_.emplace_back() : *same) = std::move(frontend);
}

const Frontend& Frontends::of_format(std::string_view format) const {
  const auto found = std::ranges::find(all_, format, &Frontend::format);
  if (found == all_.end())
    throw Error("no front end reads models of the format '{}'", format);
  return *found;
}

const Frontend& Frontends::for_model(std::string_view name) const {
  for (const Frontend& frontend : all_)
    if (frontend.recognises(lower_case(name)))
      return frontend;
  return all_.front();
}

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
