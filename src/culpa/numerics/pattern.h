#pragma once

#include <span>

#include "culpa/numerics/error_bound.h"

namespace culpa {

/// A boolean tensor that is true where the error is past the limit. Requires equal types.
Tensor wrong_elements(const Tensor& actual, const Tensor& expected, const ErrorBound& bound);

/// Axes of this length may have been worked through in tiles of this size.
struct Tiling {
  int64_t length = 0;
  int64_t tile = 0;
};

/// As in "only the last 3 columns, past the last full tile of 16". Empty if the true elements of
/// `wrong` are confined to no simple part of it.
std::string where_errors_lie(const Tensor& wrong, std::span<const Tiling> tilings = {});

} // namespace culpa
