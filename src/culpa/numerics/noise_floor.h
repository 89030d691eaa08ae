#pragma once

#include "culpa/numerics/error_bound.h"

namespace culpa {

/// Raises each element's noise to the median of its row. An element near zero is often a difference
/// of large terms and carries their rounding, and a few reruns may have left it in place by chance.
/// Unlike a mean, the median does not let a few large elements excuse the others.
NoiseSource with_floor(NoiseSource noise, const Tensor& expected, DType precision);

} // namespace culpa
