// Converts between numbers and their stored form. Private to this layer.
//
// Items lie side by side, `item_size` bytes each, and need not be aligned. The dtype is not
// complex, and is integral for the int64_t overloads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "culpa/tensor/dtype.h"

namespace culpa {

void decode(DType dtype, const std::byte* items, std::span<double> values);
void decode(DType dtype, const std::byte* items, std::span<int64_t> values);

void encode(DType dtype, std::span<const double> values, std::byte* items);
void encode(DType dtype, std::span<const int64_t> values, std::byte* items);

} // namespace culpa
