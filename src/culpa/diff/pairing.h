#pragma once

#include "culpa/files/names.h"

namespace culpa {

/// If names have matched fewer than half of the expected tensors, matches others by their values
/// and their order, and gives their positions. An actual tensor with other axes is rearranged.
std::vector<size_t> pair_by_value(Sample& actual, const Sample& expected, Matches& matches);

} // namespace culpa
