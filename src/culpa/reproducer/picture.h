#pragma once

#include <span>

#include "culpa/finding/finding.h"
#include "culpa/tensor/tensor.h"

namespace culpa {

/// Reads the tensors once, and gives a picture of a size that does not grow with theirs. Its pairs
/// include the elements at the row-major positions `worst`. Requires tensors of one type.
Picture picture_of(const Tensor& actual, const Tensor& expected, std::span<const int64_t> worst);

} // namespace culpa
