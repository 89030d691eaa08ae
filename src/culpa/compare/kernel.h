#pragma once

#include <optional>

#include "culpa/compare/summary.h"

namespace culpa {

/// Summarises a block with the best SIMD instructions that the CPU has, or gives nothing if their
/// range or precision falls short. Worst errors come without positions, and serve only to rank
/// blocks. Requires tensors that are aligned and, unless of a 4-bit format, contiguous.
std::optional<Summary> summarize_simd(const Block& block, Tolerance tolerance);

} // namespace culpa
