// Models are mostly repeats. Cuts that differ only in their values are compiled once, and that
// program is run on the values of each in turn.
#pragma once

#include <functional>
#include <span>

#include "culpa/backend/backend.h"

namespace culpa {

using CompileCuts = std::function<std::unique_ptr<Executable>(std::span<const Cut>)>;

/// Stands for what `compile` would make of all of `cuts`: it takes the same inputs, and gives the
/// same results. It is for a back end that compiles a weight as it does an input, since weights are
/// fed too.
std::unique_ptr<Executable> compile_repeats_once(const Model& model, std::span<const Cut> cuts,
                                                 const CompileCuts& compile);

} // namespace culpa
