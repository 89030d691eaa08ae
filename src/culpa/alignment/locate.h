#pragma once

#include <functional>

#include "culpa/alignment/stretch.h"

namespace culpa::alignment {

/// The smallest stretches that get right operands and give a wrong result, in the model's order.
/// All places are searched side by side, so a fault in every layer takes as few runs as one.
/// `judged` is told of every stretch on the way, the finer ones last.
std::vector<Stretch> locate_faults(ModelPair& models, const std::vector<Link>& outputs,
                                   const std::function<void(const Stretch&)>& judged);

} // namespace culpa::alignment
