#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "culpa/numerics/judge.h"
#include "culpa/reduce/example.h"
#include "culpa/support/text.h"
#include "culpa/tensor/elements.h"
#include "culpa/tensor/gather.h"

namespace culpa::reduce {
namespace {

bool needs_a_generator(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  const bool is_real = dtype != DType::String && dtype != DType::Bool && !is_complex(dtype);
  return tensor.size() > kLargestListed && is_real && bit_width(dtype) >= 8 &&
         !has_negative_stride(tensor) && !has(tensor, NonFinite::Either) && !is_plain(tensor);
}

SeededValues in_range_of(const Tensor& tensor, ValueId id) {
  const auto [low, high] = std::ranges::minmax(to_doubles(tensor));
  if (is_integral(tensor.dtype()))
    return {id, low, high + 1};
  const auto rounded = [](double end) {
    return parse_number(fmt::format("{:.2g}", end)).value_or(end);
  };
  return {id, rounded(low), rounded(high)};
}

bool attempt_seeded(Driver<Example>& driver, std::span<const ValueId> ids) {
  Example::Edits edits;
  std::vector<SeededValues> generators = driver.best().generators;
  for (const ValueId id : ids) {
    const Tensor& tensor = driver.best().tensor(id);
    edits.emplace_back(id, generators.emplace_back(in_range_of(tensor, id)).in_place_of(tensor));
  }
  Example seeded = driver.best().with(edits);
  seeded.generators = std::move(generators);
  return driver.attempt(std::move(seeded));
}

} // namespace

void seed_values(Driver<Example>& driver) {
  std::vector<ValueId> large = driver.best().data;
  std::erase_if(large, [&](ValueId id) { return !needs_a_generator(driver.best().tensor(id)); });
  if (!large.empty() && !attempt_seeded(driver, large) && large.size() > 1)
    for (const ValueId& id : large)
      attempt_seeded(driver, {&id, 1});
}

} // namespace culpa::reduce
