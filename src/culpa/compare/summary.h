// What is known about a range of elements, in a form that adds up. Private to this layer.
#pragma once

#include <optional>

#include "culpa/compare/compare.h"

namespace culpa {

/// The most elements that are summarised in one step. More would cost sums their precision.
constexpr int64_t block_size = 4096;

/// The same positions of two tensors.
struct Block {
  const Tensor& actual;
  const Tensor& expected;
  int64_t first;
  int64_t size;
};

struct Summary {
  int64_t beyond_tolerance = 0;
  int64_t nan_disagreements = 0;
  int64_t infinity_disagreements = 0;
  int64_t first_mismatch = -1;
  /// Positions where both sides are finite. The fields below cover only those.
  int64_t finite = 0;

  WorstError absolute;
  WorstError relative;
  WorstError ulps;

  // The squares of doubles need a wider exponent.
  long double error_squares = 0;
  long double actual_squares = 0;
  long double expected_squares = 0;
  long double products = 0;

  int64_t mismatches() const {
    return beyond_tolerance + nan_disagreements + infinity_disagreements;
  }
  /// Adds a range that follows this one, so a tie goes to this one.
  void append(const Summary& next);
  Comparison to_comparison(int64_t elements) const;
};

inline void keep_worse(WorstError& worst, WorstError candidate) {
  if (candidate.error > worst.error)
    worst = candidate;
}

/// Summarises a block with the best SIMD instructions that the CPU has, or gives nothing if their
/// range or precision falls short. Worst errors come without positions, and serve only to rank
/// blocks. Requires tensors that are aligned and, unless of a 4-bit format, contiguous.
std::optional<Summary> summarize_simd(const Block& block, Tolerance tolerance);

/// Summarises a block one element at a time, which is slow but copes with every block.
Summary summarize_scalar(const Block& block, Tolerance tolerance);

/// The counts, the first mismatch and the worst errors, with exact positions but without the sums.
Summary find_errors(const Block& block, Tolerance tolerance);

} // namespace culpa
