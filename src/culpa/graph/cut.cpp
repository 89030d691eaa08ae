#include "culpa/graph/cut.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace culpa {
namespace {

using ValueSet = std::unordered_set<ValueId>;

/// Adds companions, and the producers of values that cannot be fed.
NodeSet closure(const Graph& graph, const Piece& piece) {
  std::unordered_set<NodeId> added;
  std::vector<NodeId> nodes = piece.nodes;
  const auto add = [&](NodeId node) {
    if (node != kNoNode && !holds(piece.nodes, node) && added.insert(node).second)
      nodes.push_back(node);
  };
  for (size_t next = 0; next < nodes.size();) {
    const Node& node = graph.node(nodes[next++]);
    std::ranges::for_each(node.companions, add);
    for (const Operand& operand : node.inputs)
      if (!piece.values->find(operand.value))
        add(graph.value(operand.value).producer);
  }
  return make_set(std::move(nodes));
}

/// The values that `nodes` use as static operands, and the shape arithmetic behind those.
ValueSet needed_early(const Graph& graph, const NodeSet& nodes) {
  ValueSet needed;
  for (const NodeId id : nodes | std::views::reverse) {
    const Node& node = graph.node(id);
    const bool feeds_static = std::ranges::any_of(node.outputs, [&](ValueId output) {
      return needed.contains(output) && graph.value(output).known != Known::AtRunTime;
    });
    for (const Operand& operand : node.inputs)
      if (operand.use == Use::Static || (feeds_static && operand.use == Use::Data))
        needed.insert(operand.value);
  }
  return needed;
}

void find_inputs(const Graph& graph, Cut& cut) {
  const ValueSet early = cut.feeds_shapes ? ValueSet() : needed_early(graph, cut.nodes);
  ValueSet seen;
  for (const NodeId id : cut.nodes)
    for (const Operand& operand : graph.node(id).inputs) {
      const Value& value = graph.value(operand.value);
      if (holds(cut.nodes, value.producer) || !seen.insert(operand.value).second)
        continue;
      // A static operand that depends on data is not known early in the whole model either.
      const bool is_fixed = value.known == Known::FromConstants ||
                            (value.known == Known::FromShapes && early.contains(operand.value));
      const Tensor* tensor = cut.values->find(operand.value);
      (is_fixed && !(tensor && tensor->is_nested()) ? cut.constants : cut.inputs)
          .push_back(operand.value);
    }
}

void find_outputs(const Graph& graph, Cut& cut) {
  const ValueSet exposed(cut.exposed.begin(), cut.exposed.end());
  const std::vector<ValueId> live = make_set(live_results(graph, cut.nodes));
  for (const NodeId node : cut.nodes)
    for (const ValueId id : graph.node(node).outputs) {
      const Value& value = graph.value(id);
      const bool is_end =
          value.is_output || (value.users.empty() && std::ranges::binary_search(live, id)) ||
          std::ranges::any_of(value.users, [&](NodeId user) { return !holds(cut.nodes, user); });
      if ((is_end && cut.values->find(id)) || exposed.contains(id))
        cut.outputs.push_back(id);
    }
}

} // namespace

std::vector<Tensor> Cut::feeds_from(const Values& run) const {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.size());
  for (const ValueId input : inputs)
    tensors.push_back(run.at(input));
  return tensors;
}

Cut cut_out(const Graph& graph, Piece piece) {
  piece.nodes = closure(graph, piece);
  Cut cut{std::move(piece)};
  find_inputs(graph, cut);
  find_outputs(graph, cut);
  return cut;
}

Cut untouched(const Graph& graph, SharedValues values) {
  Cut cut{{graph.all_nodes(), std::move(values)}};
  find_inputs(graph, cut);
  cut.inputs.clear();
  for (const Input& input : graph.inputs())
    cut.inputs.push_back(input.value);
  cut.outputs = graph.outputs();
  for (const ValueId output : make_set(cut.outputs))
    if (graph.value(output).is_constant && graph.value(output).users.empty())
      cut.constants.push_back(output);
  cut.is_untouched = true;
  return cut;
}

std::vector<ValueId> live_results(const Graph& graph, const NodeSet& nodes) {
  const auto is_read = [&](ValueId id) {
    return graph.value(id).is_output || !graph.value(id).users.empty();
  };
  std::vector<ValueId> live;
  for (const NodeId id : nodes) {
    const std::vector<ValueId>& outputs = graph.node(id).outputs;
    const bool is_dead = std::ranges::none_of(outputs, is_read);
    std::ranges::copy_if(outputs, std::back_inserter(live),
                         [&](ValueId output) { return is_dead || is_read(output); });
  }
  return live;
}

std::vector<ValueId> static_operands(const Graph& graph, const Cut& cut) {
  const ValueSet early = needed_early(graph, cut.nodes);
  std::vector<ValueId> found;
  for (const std::vector<ValueId>* group : {&cut.inputs, &cut.constants})
    std::ranges::copy_if(*group, std::back_inserter(found),
                         [&](ValueId id) { return early.contains(id); });
  return found;
}

size_t footprint(const Graph& graph, const Cut& cut) {
  size_t bytes = 0;
  for (const auto& group : {cut.inputs, cut.constants, live_results(graph, cut.nodes)})
    for (const ValueId id : group)
      if (const Tensor* tensor = cut.values->find(id))
        bytes += tensor->byte_size();
  return bytes;
}

} // namespace culpa
