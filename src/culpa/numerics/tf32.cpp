#include "culpa/numerics/tf32.h"

#include <cmath>

#include "culpa/numerics/blocks.h"

namespace culpa {
namespace {

double to_whole(double number, Tf32Rounding rounding) {
  if (rounding == Tf32Rounding::TowardZero)
    return std::trunc(number);
  return rounding == Tf32Rounding::TiesAway ? std::round(number) : std::nearbyint(number);
}

} // namespace

bool is_float32_matrix(const Tensor& tensor) {
  return !tensor.is_nested() && tensor.dtype() == DType::Float32 && tensor.rank() >= 2;
}

Tensor rounded_to_tf32(const Tensor& tensor, Tf32Rounding rounding) {
  Tensor rounded(tensor.dtype(), tensor.shape());
  for_each_block(tensor, [&](Block block) {
    Block::Buffer numbers = block.read(tensor);
    for (double& number : std::span(numbers).first(block.size))
      if (std::isfinite(number)) {
        const double step = ulp(DType::TFloat32, number);
        number = to_whole(number / step, rounding) * step;
      }
    block.write(rounded, numbers);
  });
  return rounded;
}

} // namespace culpa
