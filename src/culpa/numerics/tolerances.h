#pragma once

#include <map>
#include <optional>

#include "culpa/compare/compare.h"

namespace culpa {

/// The user's own limits, which replace the measured noise.
struct Tolerances {
  struct Setting {
    /// For floats. Integers stay exact unless their dtype or position is named.
    std::optional<double> overall;
    std::map<DType, double> by_dtype;
    /// By the position of a call's result.
    std::map<size_t, double> by_result;

    std::optional<double> of(DType dtype, std::optional<size_t> result = {}) const {
      if (result && by_result.contains(*result))
        return by_result.at(*result);
      if (const auto found = by_dtype.find(dtype); found != by_dtype.end())
        return found->second;
      return is_integral(dtype) ? std::nullopt : overall;
    }
  };

  /// Unset if the user gave neither. If only one was given, the other is torch.testing's.
  std::optional<Tolerance> of(DType dtype, std::optional<size_t> result = {}) const {
    const std::optional<double> relative = rtol.of(dtype, result),
                                absolute = atol.of(dtype, result);
    if (!relative && !absolute)
      return std::nullopt;
    const Tolerance usual = default_tolerance(dtype);
    return Tolerance{relative.value_or(usual.rtol), absolute.value_or(usual.atol)};
  }

  Setting rtol;
  Setting atol;
};

} // namespace culpa
