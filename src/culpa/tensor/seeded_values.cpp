#include "culpa/tensor/seeded_values.h"

#include <cmath>
#include <random>

#include "culpa/tensor/elements.h"
#include "culpa/tensor/gather.h"

namespace culpa {

Tensor SeededValues::in_place_of(const Tensor& like) const {
  // NumPy keeps this stream stable: a Mersenne twister, with 53 bits from each two draws.
  std::mt19937 twister(seed);
  std::vector<double> values(span_view(like).size());
  for (double& value : values) {
    const uint64_t upper = twister() >> 5, lower = twister() >> 6;
    value = low + (high - low) * std::ldexp(static_cast<double>(upper << 26 | lower), -53);
  }
  const Tensor memory = make_tensor(like.dtype(), {std::ssize(values)}, values);
  return {memory.storage(), 0, like.dtype(), like.shape(), like.strides()};
}

} // namespace culpa
