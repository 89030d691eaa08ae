// Kernels that are given as OpenCL or CUDA source. Both load their libraries when first used.
#pragma once

#include <array>
#include <variant>

#include "culpa/golden/kernel.h"

namespace culpa::golden {

struct Grid {
  /// How many work-groups or blocks there are along each axis, and how many threads in each.
  std::array<size_t, 3> groups = {1, 1, 1};
  std::array<size_t, 3> threads = {1, 1, 1};
  /// For CUDA, the size of each block's `extern __shared__` array.
  size_t shared_bytes = 0;

  /// Enough groups of `threads` to cover `items`. Each has up to three entries.
  static Grid covering(const Shape& items, const Shape& threads = {});
};

using Scalar = std::variant<int32_t, int64_t, float, double>;

/// The kernel's arguments are a pointer to each input, a pointer to each output, and the scalars.
/// The tile of a size "m" is the macro TILE_M.
struct Source {
  std::string text;
  std::string entry;
  /// By default, a thread for each element of the first output.
  std::function<Grid(const Launch&)> grid = {};
  /// By default, the test's sizes in their order, each an int.
  std::function<std::vector<Scalar>(const Launch&)> scalars = {};
  /// For the compiler, as in "-DT=half".
  std::vector<std::string> options = {};
};

Kernel opencl(Source source);
/// The entry is `extern "C"`, or a name that NVRTC can resolve, as in "scale<float>".
Kernel cuda(Source source);

} // namespace culpa::golden
