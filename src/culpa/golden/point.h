#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "culpa/tensor/tensor.h"

namespace culpa::golden {

using Tensors = std::vector<Tensor>;

/// What is made of a test's float inputs.
enum class Values : uint8_t {
  AsMade,
  Large,
  Tiny,
  SignedZeros,
  Nan,
  Infinity,
  WholeNumbers,
  Ones,
  Offset,
};

/// How a test's inputs lie in memory.
enum class Layout : uint8_t { AsMade, PaddedRows, Gaps, ColumnMajor, Misaligned, Contiguous };

/// The spellings of a point's id.
std::string_view name_of(Values values);
std::string_view name_of(Layout layout);

/// One point of a sweep.
struct Point {
  struct Extent {
    std::string name;
    int64_t value = 0;
    /// Zero if the size has no tiles.
    int64_t tile = 0;
  };

  /// The value of a size. Throws `Error` if the test has none of that name.
  int64_t operator[](std::string_view size) const;
  /// The tile that is being tried for a size. Throws `Error` if it has no tiles.
  int64_t tile(std::string_view size) const;
  /// Floats are uniform in [-1, 1), and integers cover their format, up to 8 bits of it. Each call
  /// moves `seed` on.
  Tensor random(DType dtype, Shape shape);
  /// As in "m=17/16-n=8-large", where 16 is the tile.
  std::string id() const;

  /// In the test's order.
  std::vector<Extent> sizes;
  Values values = Values::AsMade;
  Layout layout = Layout::AsMade;
  uint64_t seed = 0;
  /// Whatever the making of the inputs wants the kernel and the golden to know.
  std::string attachment;
  /// Whether the golden and the kernel are to give gradients after their results.
  bool backward = false;
};

} // namespace culpa::golden
