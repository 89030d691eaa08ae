#pragma once

#include <algorithm>

#include "culpa/graph/values.h"
#include "culpa/numerics/layout.h"

namespace culpa {

inline bool is_weight_matrix(const Graph& graph, const Values& values, ValueId id) {
  const Tensor* tensor = values.find(id);
  return graph.value(id).known == Known::FromConstants && tensor &&
         squeezed(tensor->shape()).size() >= 2;
}

/// Whether a node multiplies data by a matrix of weights, as a linear layer or a convolution does.
inline bool applies_weights(const Graph& graph, const Values& values, NodeId id) {
  // Attention takes its mask, which may be a constant too, after three other operands.
  constexpr size_t kLeadingOperands = 3;
  const Node& node = graph.node(id);
  if (node.arithmetic != Arithmetic::Sum || node.outputs.empty() ||
      graph.value(node.outputs.front()).known != Known::AtRunTime)
    return false;
  // A fused embedding only looks rows up.
  if (const Tensor* data = values.find(node.inputs.front().value);
      data && is_integral(data->dtype()) && bit_width(data->dtype()) >= 32)
    return false;
  const size_t count = std::min(node.inputs.size(), kLeadingOperands);
  return std::ranges::any_of(std::span(node.inputs).first(count), [&](const Operand& operand) {
    return is_weight_matrix(graph, values, operand.value);
  });
}

} // namespace culpa
