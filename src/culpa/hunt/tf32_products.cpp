#include "culpa/hunt/tf32_products.h"

#include <algorithm>

#include "culpa/numerics/tf32.h"

namespace culpa {

std::vector<ValueId> tf32_operands(const Node& node, const Values& values) {
  const bool is_certain = node.is_matrix_product || node.has_body;
  if (!is_certain && node.arithmetic != Arithmetic::Sum &&
      node.arithmetic != Arithmetic::Saturating)
    return {};
  std::vector<ValueId> matrices;
  for (const Operand& operand : node.inputs)
    if (const Tensor* tensor = values.find(operand.value); tensor && is_float32_matrix(*tensor))
      matrices.push_back(operand.value);
  // One matrix alone is only reduced or normalised.
  return is_certain || matrices.size() >= 2 ? matrices : std::vector<ValueId>();
}

bool meets_tf32(const Graph& graph, const Cut& cut, ValueId value) {
  const auto operands_of = [&](NodeId node) {
    return holds(cut.nodes, node) ? tf32_operands(graph.node(node), *cut.values)
                                  : std::vector<ValueId>();
  };
  if (!operands_of(graph.value(value).producer).empty())
    return true;
  // Moving a value that anything else reads would excuse that reader's errors too.
  NodeSet readers = graph.value(value).users;
  std::erase_if(readers, [&](NodeId user) { return !holds(cut.nodes, user); });
  const auto rounds_it = [&](NodeId user) {
    return std::ranges::count(operands_of(user), value) > 0;
  };
  return !holds(cut.outputs, value) && !readers.empty() && std::ranges::all_of(readers, rounds_it);
}

} // namespace culpa
