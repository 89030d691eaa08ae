#pragma once

#include "culpa/tensor/tensor.h"

namespace culpa {

/// What turns `expected` into `actual`, if it is one of the usual slips: axes in another order,
/// swapped channels or neighbours, a shift by one, or a scale and an offset. It reads on from "the
/// expected result", as in "transposed". Empty if it is none of them. The types may differ.
std::string diagnose_layout(const Tensor& actual, const Tensor& expected);

/// Whether `guess` accounts for nearly all of the difference between the other two.
bool explains(const Tensor& guess, const Tensor& actual, const Tensor& expected);

} // namespace culpa
