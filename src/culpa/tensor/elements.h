// Reads and writes elements of any format and layout. Positions count in row-major order.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "culpa/tensor/tensor.h"

namespace culpa {

/// How many real numbers the tensor holds: a complex element counts as two, real part first.
int64_t real_count(const Tensor& tensor);

/// Reads real numbers from position `first` on. 64-bit integers beyond 2^53 are rounded.
void load(const Tensor& tensor, int64_t first, std::span<double> values);
/// Reads an integral tensor exactly; a uint64 keeps its bits.
void load(const Tensor& tensor, int64_t first, std::span<int64_t> values);

/// Writes real numbers into a contiguous, writable tensor. Floats round to nearest, ties to even;
/// integers truncate and saturate.
void store(Tensor& tensor, int64_t first, std::span<const double> values);
/// Writes into a contiguous, writable, integral tensor, keeping the low bits.
void store(Tensor& tensor, int64_t first, std::span<const int64_t> values);

/// All real numbers, or all integers, of a tensor that is small enough to copy.
std::vector<double> to_doubles(const Tensor& tensor);
std::vector<int64_t> to_integers(const Tensor& tensor);
Tensor make_tensor(DType dtype, Shape shape, const std::vector<double>& values);

/// A contiguous copy in another format, exact between integral formats that hold the values.
/// Requires that both formats are complex or neither is.
Tensor cast(const Tensor& tensor, DType dtype);

/// The shortest text that identifies the element at `index` in its own format.
std::string format_element(const Tensor& tensor, int64_t index);

} // namespace culpa
