// Poison fills a buffer before a kernel writes it, so that what the kernel leaves can be seen.
#pragma once

#include "culpa/tensor/tensor.h"

namespace culpa {

/// One element of poison. For floats it is a signalling NaN, which arithmetic changes: so an
/// element that still holds it was left alone, not added to.
std::vector<std::byte> poison_of(DType dtype);

/// Requires writable storage.
void poison(Tensor& tensor);

/// How many elements hold poison in `actual`, and not in `expected`.
int64_t count_unwritten(const Tensor& actual, const Tensor& expected);

} // namespace culpa
