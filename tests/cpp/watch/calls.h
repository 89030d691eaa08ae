#pragma once

#include "culpa/tensor/elements.h"
#include "culpa/watch/call.h"

namespace culpa {

inline Tensor floats(const std::vector<double>& numbers) {
  return make_tensor(DType::Float32, {std::ssize(numbers)}, numbers);
}

inline Call call_giving(const std::vector<double>& actual, const std::vector<double>& expected) {
  return {.number = 1, .name = "add", .actual = {floats(actual)}, .expected = {floats(expected)}};
}

inline Call right_call() { return call_giving({1, 2, 3}, {1, 2, 3}); }
inline Call wrong_call() { return call_giving({1, 2, 4}, {1, 2, 3}); }

} // namespace culpa
