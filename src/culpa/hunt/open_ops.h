#pragma once

#include "culpa/hunt/evaluator.h"
#include "culpa/numerics/open_results.h"

namespace culpa {

/// The nodes of a cut that may leave something open. It refers to all three arguments.
OpenOps open_ops_in(const Model& model, Evaluator& reference, const Cut& cut);

} // namespace culpa
