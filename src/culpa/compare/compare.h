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

/// The largest error of one kind, at the first row-major position that has it. In formats of up
/// to 32 bits, errors that agree to float32 precision may count as tied.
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
  /// The row-major position of the first mismatch, or -1.
  int64_t first_mismatch = -1;
  /// Positions where both sides are finite.
  int64_t finite = 0;
  WorstError absolute;
  /// Relative to |expected|; infinite where that is zero and the error is not.
  WorstError relative;
  /// In units in the last place of the expected value. For integers that unit is one.
  WorstError ulps;
  double rms_error = 0;
  double rms_actual = 0;
  double rms_expected = 0;
  /// One if both sides are all zeros, and zero if only one is.
  double cosine = 1;

  bool matches() const { return mismatches == 0; }
  double mismatch_share() const {
    return elements ? static_cast<double>(mismatches) / static_cast<double>(elements) : 0;
  }
};

/// Compares in one pass, allocating nothing in proportion to the data.
/// Large tensors use up to `threads` threads, by default one per core, with the same result.
/// Throws `Error` unless shapes and dtypes are equal and the tolerances are not negative.
Comparison compare(const Tensor& actual, const Tensor& expected, Tolerance tolerance,
                   unsigned threads = 0);

} // namespace culpa
