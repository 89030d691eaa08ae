// The comparison one element at a time, which is slow but copes with every block.
#pragma once

#include "culpa/compare/summary.h"

namespace culpa {

/// The counts, the first mismatch and the worst errors, with exact positions but without the sums.
Summary find_errors(const Block& block, Tolerance tolerance);

Summary summarize_scalar(const Block& block, Tolerance tolerance);

} // namespace culpa
