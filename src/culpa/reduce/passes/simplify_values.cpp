#include <cmath>

#include "culpa/numerics/judge.h"
#include "culpa/reduce/example.h"

namespace culpa::reduce {

void simplify_values(Driver<Example>& driver) {
  constexpr int64_t kLargestSimplified = 1 << 20;
  for (const ValueId id : std::vector(driver.best().data)) {
    const Tensor original = driver.best().tensor(id);
    if (original.size() < 2 || original.size() > kLargestSimplified || !original.is_contiguous())
      continue;
    const auto will_do = [&](const Tensor& plain) {
      return identical(plain, original) || driver.attempt(driver.best().with({{id, plain}}));
    };
    if (!will_do(filled(original, 1)) && !will_do(counting(original)) && is_float(original.dtype()))
      will_do(mapped(original, [](double value, size_t) { return std::round(value); }));
  }
}

} // namespace culpa::reduce
