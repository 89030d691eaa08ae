// Tensors of strings. Every 64-bit code stands for some text, so whatever can be done to a tensor
// of integers can be done to one of strings.
#pragma once

#include "culpa/support/text.h"
#include "culpa/tensor/tensor.h"

namespace culpa {

/// A whole number is its own code. Any other text is coded by its hash, and is remembered for as
/// long as the process lives. Both functions are thread-safe.
int64_t code_of_string(std::string_view text);
std::string string_of_code(int64_t code);

/// Throws `Error` unless there is a string for each element.
Tensor make_string_tensor(Shape shape, const Strings& strings);
/// In row-major order.
Strings to_strings(const Tensor& tensor);

} // namespace culpa
