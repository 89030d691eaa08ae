#pragma once

#include "culpa/tensor/tensor.h"

namespace culpa {

/// Values that a script can make in one line: NumPy's `RandomState(seed).uniform(low, high)`.
struct SeededValues {
  uint32_t seed = 0;
  double low = 0;
  double high = 1;

  /// A tensor with the type and strides of `like`, whose memory they fill in order. Requires real
  /// numbers of whole bytes, and that no stride is negative.
  Tensor in_place_of(const Tensor& like) const;
};

} // namespace culpa
