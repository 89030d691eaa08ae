#pragma once

#include "culpa/numerics/judge.h"

namespace culpa {

/// Axes of this length may have been worked through in tiles of this size.
struct Tiling {
  int64_t length = 0;
  int64_t tile = 0;
};

/// As in "only the last 3 columns, past the last full tile of 16". Empty if the true elements of
/// `wrong` are confined to no simple part of it.
std::string where_errors_lie(const Tensor& wrong, std::span<const Tiling> tilings = {});

} // namespace culpa
