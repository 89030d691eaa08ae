#pragma once

#include <cstdint>

#include "culpa/tensor/tensor.h"

namespace culpa {

/// One rerun of the reference.
struct NudgePlan {
  uint64_t seed = 0;
  /// 0 moves each element by -1, 0 or 1 units in the last place. Any other number moves each by
  /// that many, up or down, so a plan and its negation cross every threshold within that reach.
  double amplitude = 0;
};

/// Whether a value of this format is moved between reruns.
bool can_nudge(DType dtype);

/// What to add to `value` so that it moves as if it had been rounded to `precision` another way.
/// Exact elements stay: their significand's low half is zero, so no rounding made them.
/// The result is float64 for a float64 value, and otherwise float32.
Tensor make_nudge(const Tensor& value, DType precision, NudgePlan plan);

} // namespace culpa
