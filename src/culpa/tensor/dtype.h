#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace culpa {

enum class DType : uint8_t {
  Bool,
  Int4,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt4,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float4E2M1,
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  Float8E8M0,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
  /// Each element is a 64-bit code that stands for its text, so strings compare as integers do.
  String,
  /// NVIDIA's format for the operands of matrix products, with float32's range and float16's
  /// significand. It is only ever a precision: no tensor is stored in it.
  TFloat32,
};

/// The formats of tensors of numbers.
std::span<const DType> all_dtypes();

/// The name that NumPy and ml_dtypes use, such as "float32" or "float8_e4m3fn".
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);
/// A format that floats are computed in, as in "float16", "f16" or "tf32". Throws `Error`.
DType precision_named(std::string_view name);

int bit_width(DType dtype);
/// The bytes that an element takes when it shares none with a neighbour: one for 4-bit formats.
size_t item_size(DType dtype);
/// True for real floating-point formats.
bool is_float(DType dtype);
bool is_complex(DType dtype);
/// True for bool, the integers and strings, whose results are never rounded.
bool is_integral(DType dtype);
bool is_signed(DType dtype);

/// The format of one part of a complex number; any other format is its own component.
DType component_of(DType dtype);

/// The stored bits of a float's or complex component's significand: 23 for float32, 0 for integers.
int mantissa_bits(DType dtype);
/// The exponent of a float's or complex component's smallest normal number: -126 for float32.
int min_exponent(DType dtype);
/// The gap between neighbouring numbers of a float format at the magnitude of finite `value`.
double ulp(DType dtype, double value);

} // namespace culpa
