#include <algorithm>
#include <cmath>

#include "culpa/reduce/example.h"
#include "culpa/support/random.h"
#include "culpa/tensor/elements.h"

namespace culpa::reduce {
namespace {

/// Random numbers that share only their sign, and their size to a power of two, with the original.
Tensor scrambled(const Tensor& like, uint64_t seed) {
  double low = 0, high = 0;
  for (const double value : to_doubles(like))
    if (std::isfinite(value)) {
      low = std::min(low, value);
      high = std::max(high, value);
    }
  const auto rounded = [](double size) {
    return size > 0 ? std::exp2(std::floor(std::log2(size))) : 0;
  };
  Random random(seed);
  const double slack = is_integral(like.dtype()) ? 1 : 0;
  return mapped(like, [&](double value, size_t) {
    return std::isfinite(value) ? random.between(-rounded(-low), rounded(high) + slack) : value;
  });
}

bool replace(Driver<Example>& driver, ValueId id) {
  constexpr uint64_t kDraws = 4;
  const Tensor original = driver.best().tensor(id);
  const auto will_do = [&](const Tensor& other) {
    return driver.attempt(driver.best().with({{id, other}}));
  };
  if (original.size() == 0 || is_plain(original))
    return true;
  for (uint64_t draw = 0; draw < kDraws; ++draw)
    if (will_do(scrambled(original, uint64_t{id} * kDraws + draw)))
      return true;
  return will_do(counting(original)) || will_do(filled(original, 0));
}

} // namespace

std::vector<ValueId> anonymize_values(Driver<Example>& driver) {
  std::vector<ValueId> kept = driver.best().data;
  std::erase_if(kept, [&](ValueId id) { return replace(driver, id); });
  return kept;
}

} // namespace culpa::reduce
