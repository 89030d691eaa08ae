// A GPU may multiply float32 matrices in TF32: it drops 13 bits of each operand, and sums in
// float32.
#pragma once

#include <array>

#include "culpa/tensor/tensor.h"

namespace culpa {

/// Libraries differ in how they drop the bits.
enum class Tf32Rounding : uint8_t { TiesAway, TiesToEven, TowardZero };
inline constexpr std::array kTf32Roundings = {Tf32Rounding::TiesAway, Tf32Rounding::TiesToEven,
                                              Tf32Rounding::TowardZero};

/// Whether it could be an operand of such a product. A bias or a scale has fewer axes.
bool is_float32_matrix(const Tensor& tensor);

/// Requires a float32 tensor, and gives one.
Tensor rounded_to_tf32(const Tensor& tensor, Tf32Rounding rounding = Tf32Rounding::TiesAway);

} // namespace culpa
