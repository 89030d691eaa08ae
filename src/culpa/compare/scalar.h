#pragma once

#include "culpa/compare/summary.h"

namespace culpa {

/// Summarises any block, one element at a time, and gives exact positions.
Summary summarize_scalar(const Block& block, Tolerance tolerance);

} // namespace culpa
