#pragma once

#include "culpa/hunt/evaluator.h"
#include "culpa/numerics/open_results.h"

namespace culpa {

/// The cut's outputs on the reference, if the node `id` had given `answer`.
std::optional<std::vector<Tensor>> outputs_after(const Model& model, Evaluator& reference,
                                                 const Cut& cut, NodeId id,
                                                 const std::vector<Tensor>& answer);

/// The nodes of a cut that may leave something open. It refers to all three arguments.
OpenOps open_ops_in(const Model& model, Evaluator& reference, const Cut& cut);

} // namespace culpa
