#include "culpa/graph/repeats.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace culpa {
namespace {

bool alike(const Node& a, const Node& b, const Values& values) {
  const auto dtype = [&](const Operand& operand) {
    const Tensor* tensor = values.find(operand.value);
    return tensor ? std::optional(tensor->dtype()) : std::nullopt;
  };
  return a.op == b.op && a.attributes == b.attributes &&
         std::ranges::equal(a.inputs, b.inputs, {}, dtype, dtype);
}

/// Lays the pattern's last node on `anchor` and follows the operands back. Empty if it fails.
NodeSet match_at(const Graph& graph, const Values& values, const NodeSet& pattern, NodeId anchor) {
  std::map<NodeId, NodeId> images = {{pattern.back(), anchor}};
  std::vector<NodeId> match;
  for (const NodeId id : pattern | std::views::reverse) {
    const auto image = images.find(id);
    if (image == images.end() || image->second == kNoNode)
      return {};
    const Node &node = graph.node(id), &match_node = graph.node(image->second);
    if (!alike(node, match_node, values))
      return {};
    match.push_back(image->second);
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      const NodeId producer = graph.value(node.inputs[k].value).producer;
      const NodeId match_producer = graph.value(match_node.inputs[k].value).producer;
      if (holds(pattern, producer) &&
          images.try_emplace(producer, match_producer).first->second != match_producer)
        return {};
    }
  }
  return make_set(std::move(match));
}

} // namespace

std::vector<NodeSet> find_repeats(const Graph& graph, const Values& values, const NodeSet& pattern,
                                  const NodeSet& candidates) {
  std::vector<NodeSet> repeats;
  NodeSet taken = pattern;
  for (const NodeId anchor : candidates) {
    NodeSet match = match_at(graph, values, pattern, anchor);
    if (match.size() != pattern.size() || overlap(match, taken) ||
        !without(match, candidates).empty())
      continue;
    taken = with(taken, match);
    repeats.push_back(std::move(match));
  }
  return repeats;
}

} // namespace culpa
