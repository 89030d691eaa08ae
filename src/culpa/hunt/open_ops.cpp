#include "culpa/hunt/open_ops.h"

namespace culpa {
namespace {

/// Unset unless the node has latitude, and all its values are known.
std::optional<OpenOp> open_op(const Node& node, const Values& values) {
  if (!node.latitude)
    return std::nullopt;
  OpenOp op{*node.latitude};
  for (const Operand& operand : node.inputs)
    if (const Tensor* tensor = values.find(operand.value))
      op.operands.push_back(*tensor);
  for (const ValueId id : node.outputs)
    if (const Tensor* tensor = values.find(id))
      op.results.push_back(*tensor);
  const bool is_known =
      op.operands.size() == node.inputs.size() && op.results.size() == node.outputs.size();
  return is_known ? std::optional(std::move(op)) : std::nullopt;
}

/// The nodes of `within` that depend on `source` by paths inside it.
NodeSet downstream_of(const Graph& graph, NodeId source, const NodeSet& within) {
  NodeSet found = {source};
  for (const NodeId id : within)
    if (id > source && overlap(graph.producers(id), found))
      found.push_back(id);
  found.erase(found.begin());
  return found;
}

} // namespace

std::optional<std::vector<Tensor>> outputs_after(const Model& model, Evaluator& reference,
                                                 const Cut& cut, NodeId id,
                                                 const std::vector<Tensor>& answer) {
  const Graph& graph = model.graph();
  const auto values = std::make_shared<Values>(*cut.values);
  for (size_t k = 0; k < answer.size(); ++k)
    values->set(graph.node(id).outputs[k], answer[k]);
  std::optional<Cut> rest = cut_out(graph, {downstream_of(graph, id, cut.nodes), values});
  if (!rest->nodes.empty())
    rest = reference.recompute(model, *rest);
  if (!rest)
    return std::nullopt;
  std::vector<Tensor> outputs;
  for (const ValueId output : cut.outputs) {
    const Tensor* tensor = rest->values->find(output);
    tensor = tensor ? tensor : values->find(output);
    outputs.push_back(tensor ? *tensor : Tensor());
  }
  return outputs;
}

OpenOps open_ops_in(const Model& model, Evaluator& reference, const Cut& cut) {
  OpenOps open;
  NodeSet ids;
  for (const NodeId id : cut.nodes)
    if (std::optional<OpenOp> op = open_op(model.graph().node(id), *cut.values)) {
      open.ops.push_back(std::move(*op));
      ids.push_back(id);
    }
  open.rerun = [&model, &reference, &cut, ids](size_t position, const std::vector<Tensor>& answer) {
    return outputs_after(model, reference, cut, ids[position], answer);
  };
  return open;
}

} // namespace culpa
