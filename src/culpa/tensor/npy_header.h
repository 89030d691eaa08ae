// The header of a .npy file. Private to this layer.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "culpa/tensor/npy.h"

namespace culpa {

struct NpyHeader {
  DType dtype = DType::Float32;
  Shape shape;
  bool is_column_major = false;
  bool is_big_endian = false;
  /// Where the data starts in the file.
  size_t size = 0;
};

/// `raw_dtype` gives the format to assume for raw bytes that the header does not name.
NpyHeader parse_npy_header(std::string_view file, const RawDType& raw_dtype);

/// The header of a row-major, little-endian array.
std::string format_npy_header(DType dtype, const Shape& shape);

} // namespace culpa
