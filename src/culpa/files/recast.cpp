#include <algorithm>
#include <cmath>
#include <limits>

#include "culpa/files/files.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

/// Holds every number of every format.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

std::vector<Exact> load_exactly(const Tensor& tensor, int64_t first, int64_t count) {
  if (!is_integral(tensor.dtype())) {
    std::vector<double> floats(count);
    load(tensor, first, floats);
    return {floats.begin(), floats.end()};
  }
  std::vector<int64_t> integers(count);
  load(tensor, first, integers);
  if (is_signed(tensor.dtype()))
    return {integers.begin(), integers.end()};
  const std::vector<uint64_t> naturals(integers.begin(), integers.end());
  return {naturals.begin(), naturals.end()};
}

bool may_recast(DType from, DType to) {
  if (from == DType::String || to == DType::String)
    return false;
  // Truth values where measurements belong are the wrong tensor, however well they fit.
  return is_complex(from) == is_complex(to) && (from != DType::Bool || is_integral(to));
}

} // namespace

std::optional<Tensor> recast(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype)
    return tensor;
  if (!may_recast(tensor.dtype(), dtype))
    return std::nullopt;

  const bool may_round = component_of(tensor.dtype()) == DType::Float64 && !is_integral(dtype);
  const auto is_kept = [&](Exact before, Exact after) {
    if (!std::isfinite(before))
      return std::isnan(before) ? std::isnan(after) : before == after;
    return before == after ||
           (may_round &&
            std::abs(before - after) <= ulp(component_of(dtype), static_cast<double>(before)) / 2);
  };
  constexpr int64_t kBlock = 4096;
  Tensor result = cast(tensor, dtype);
  for (int64_t first = 0; first < real_count(tensor); first += kBlock) {
    const int64_t count = std::min(kBlock, real_count(tensor) - first);
    if (!std::ranges::equal(load_exactly(tensor, first, count), load_exactly(result, first, count),
                            is_kept))
      return std::nullopt;
  }
  return result.with_nesting(std::string(tensor.nesting()));
}

} // namespace culpa
