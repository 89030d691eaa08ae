#pragma once

#include "culpa/compare/compare.h"

namespace culpa {

/// True if the tensors are small, real, of one type, and match. It takes no statistics, which cost
/// more than so few elements do. False says nothing.
bool quickly_matches(const Tensor& actual, const Tensor& expected, Tolerance tolerance);

} // namespace culpa
