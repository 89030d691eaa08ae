#include "culpa/graph/graph.h"

#include <algorithm>
#include <cassert>
#include <numeric>

namespace culpa {

Graph::Graph(std::vector<Node> nodes, std::vector<Value> values, std::vector<Input> inputs,
             std::vector<ValueId> outputs)
    : nodes_(std::move(nodes)), values_(std::move(values)), inputs_(std::move(inputs)),
      outputs_(std::move(outputs)) {
  for (Value& value : values_)
    value.known = value.is_constant ? Known::FromConstants : Known::AtRunTime;
  for (const ValueId output : outputs_)
    values_[output].is_output = true;

  for (NodeId id = 0; id < nodes_.size(); ++id) {
    const Node& node = nodes_[id];
    Known known = node.is_random ? Known::AtRunTime : Known::FromConstants;
    for (const Operand& operand : node.inputs) {
      Value& value = values_[operand.value];
      if (value.users.empty() || value.users.back() != id)
        value.users.push_back(id);
      const Known latest = operand.use == Use::ShapeOnly ? Known::FromShapes : Known::AtRunTime;
      known = std::max(known, std::min(value.known, latest));
    }
    for (const ValueId output : node.outputs) {
      assert(values_[output].users.empty() && "nodes must be in topological order");
      values_[output].producer = id;
      values_[output].known = known;
    }
  }
}

NodeSet Graph::all_nodes() const {
  NodeSet all(nodes_.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

NodeSet Graph::producers(NodeId id) const {
  std::vector<NodeId> found;
  for (const Operand& operand : nodes_[id].inputs)
    if (const NodeId producer = values_[operand.value].producer; producer != kNoNode)
      found.push_back(producer);
  return make_set(std::move(found));
}

NodeSet Graph::consumers(NodeId id) const {
  NodeSet found;
  for (const ValueId output : nodes_[id].outputs)
    found = with(found, values_[output].users);
  return found;
}

bool Graph::has_dynamic_inputs() const {
  return std::ranges::any_of(inputs_, [](const Input& input) {
    return !input.shape ||
           std::ranges::any_of(*input.shape, [](const Dimension& axis) { return axis.size < 0; });
  });
}

NodeSet make_set(std::vector<NodeId> nodes) {
  std::ranges::sort(nodes);
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  return nodes;
}

bool holds(const NodeSet& set, NodeId node) { return std::ranges::binary_search(set, node); }

NodeSet with(const NodeSet& a, const NodeSet& b) {
  NodeSet both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

NodeSet without(const NodeSet& a, const NodeSet& b) {
  NodeSet rest;
  std::ranges::copy_if(a, std::back_inserter(rest), [&](NodeId node) { return !holds(b, node); });
  return rest;
}

bool overlap(const NodeSet& a, const NodeSet& b) {
  return std::ranges::any_of(a, [&](NodeId node) { return holds(b, node); });
}

} // namespace culpa
