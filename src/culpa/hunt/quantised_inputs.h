// A matrix product with quantised weights is faster if its input is quantised too. A model can
// allow that, and some back ends do it unasked.
#pragma once

#include <optional>

#include "culpa/graph/cut.h"
#include "culpa/numerics/judge_results.h"

namespace culpa {

/// If `node` is a matrix product of a float input and quantised weights, it and the nodes that
/// dequantise its operands.
std::optional<NodeSet> with_quantised_weights(const Graph& graph, const Values& values,
                                              NodeId node);

/// How few bits a node of the cut may keep of `value`. Zero if all must take it as it is.
int input_bits(const Graph& graph, const Cut& cut, ValueId value, const ComparePolicy& policy);

/// A perturbation under which it is healthy to keep only `bits` of each row of `value`.
Tensor quantisation_noise(const Tensor& value, ValueId id, int bits, DType precision,
                          const RerunPlan& plan);

/// Whether the cut computes `value` as quantised integers, which a correct kernel may miss by one.
bool may_flip_a_step(const Graph& graph, const Cut& cut, ValueId value);
/// What to add to such a value, in steps. Only the large reruns move it, since they find what a
/// flipped step changes.
Tensor flipped_steps(const Graph& graph, const Tensor& value, ValueId id, const RerunPlan& plan);

} // namespace culpa
