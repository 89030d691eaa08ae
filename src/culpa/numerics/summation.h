#pragma once

#include "culpa/tensor/tensor.h"

namespace culpa {

/// How many times more than its usual rounding error the order of summing can change a sum of
/// `terms` numbers like those in `operand`. It is at least 1.
double summation_gain(int64_t terms, const Tensor& operand);

/// No sum of this many terms has a gain.
inline constexpr int64_t kLongestShortSum = 128;

} // namespace culpa
