#pragma once

#include <cstdint>

#include "culpa/tensor/tensor.h"

namespace culpa {

/// An element matches if |actual - expected| <= atol + rtol * |expected|.
struct Tolerance {
  double rtol = 0;
  double atol = 0;
};

/// torch.testing's defaults. Formats that it has none for, integers among them, are exact.
Tolerance default_tolerance(DType dtype);

/// The largest error of one kind, at the first row-major position that has it.
struct WorstError {
  double error = 0;
  /// -1 if no element has any such error.
  int64_t index = -1;
};

/// How two tensors differ. Errors are taken over the positions where both are finite.
struct Comparison {
  int64_t elements = 0;
  /// Elements beyond the tolerance, with the NaN and infinity disagreements.
  int64_t mismatches = 0;
  /// Positions where one side is NaN and the other is not.
  int64_t nan_disagreements = 0;
  /// Other positions where one side is infinite and the other is not the same infinity.
  int64_t infinity_disagreements = 0;
  WorstError absolute;
  /// Relative to |expected|; infinite where that is zero and the error is not.
  WorstError relative;
  /// In units in the last place of the expected value.
  WorstError ulps;
  double rms_error = 0;
  double rms_expected = 0;
  double cosine = 1;

  bool matches() const { return mismatches == 0; }
  double mismatch_share() const {
    return elements ? static_cast<double>(mismatches) / static_cast<double>(elements) : 0;
  }
};

/// Compares in one pass, allocating nothing in proportion to the data.
/// Throws `Error` unless shapes and dtypes are equal.
Comparison compare(const Tensor& actual, const Tensor& expected, Tolerance tolerance);

} // namespace culpa
