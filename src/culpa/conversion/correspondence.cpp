#include "culpa/conversion/correspondence.h"

#include <algorithm>
#include <unordered_map>

#include "culpa/graph/neighbourhood.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

/// For each value that is linked, the position of its link.
using LinkIndex = std::unordered_map<ValueId, size_t>;

std::optional<ValueId> through(const Graph& graph, ValueId id, std::string_view op) {
  const Value& value = graph.value(id);
  if (value.is_output || value.users.size() != 1 || graph.node(value.users.front()).op != op)
    return std::nullopt;
  const Node& user = graph.node(value.users.front());
  return user.inputs.front().value == id ? std::optional(user.outputs.front()) : std::nullopt;
}

/// A quantiser keeps a value's name on the input of its QuantizeLinear, and may fold a Relu into
/// that node. So the output of the DequantizeLinear after it is what stands for the value.
ValueId as_used(const Graph& graph, ValueId id) {
  if (graph.value(id).producer == kNoNode)
    return id;
  const std::optional<ValueId> rounded = through(graph, id, "QuantizeLinear");
  return rounded ? through(graph, *rounded, "DequantizeLinear").value_or(id) : id;
}

bool correspond(const Tensor* a, const Tensor* b) {
  return a && b && a->shape() == b->shape() &&
         (a->dtype() == b->dtype() || (is_float(a->dtype()) && is_float(b->dtype())));
}

void require_ends(const Graph& graph, const LinkIndex& linked, std::string_view other) {
  std::vector<ValueId> ends = graph.outputs();
  for (const Input& input : graph.inputs())
    ends.push_back(input.value);
  for (const ValueId id : ends)
    if (!linked.contains(id))
      throw Error("the {} has no tensor like '{}'; expected two models with the same inputs and "
                  "outputs",
                  other, graph.value(id).name);
}

} // namespace

Correspondence::Correspondence(std::array<const Graph*, 2> graphs,
                               std::array<const Values*, 2> values) {
  const Graph &converted = *graphs[kConverted], &source = *graphs[kSource];
  std::unordered_map<std::string_view, ValueId> named;
  for (ValueId id = 0; id < converted.values().size(); ++id)
    named.emplace(converted.value(id).name, id);

  std::array<LinkIndex, 2> linked;
  for (ValueId id = 0; id < source.values().size(); ++id) {
    const auto namesake = named.find(source.value(id).name);
    if (namesake == named.end())
      continue;
    const ValueId counterpart = as_used(converted, namesake->second);
    const Tensor *ours = values[kConverted]->find(counterpart), *theirs = values[kSource]->find(id);
    // Each model keeps its own weights, so that their rounding counts for the nodes that use them.
    const bool is_weight = source.value(id).is_constant || converted.value(counterpart).is_constant;
    if (!correspond(ours, theirs) || (is_weight && !source.value(id).is_output) ||
        !linked[kConverted].emplace(counterpart, links.size()).second)
      continue;
    linked[kSource].emplace(id, links.size());
    links.push_back({{counterpart, id}, {ours->dtype(), theirs->dtype()}, ours->rank()});
  }
  require_ends(converted, linked[kConverted], "reference model");
  require_ends(source, linked[kSource], "converted model");

  for (const Node& node : source.nodes()) {
    Step step;
    for (const ValueId output : node.outputs)
      if (const auto link = linked[kSource].find(output); link != linked[kSource].end())
        step.results.push_back(link->second);
    for (const size_t side : {kConverted, kSource}) {
      std::vector<ValueId> results;
      results.reserve(step.results.size());
      for (const size_t link : step.results)
        results.push_back(links[link].values[side]);
      step.nodes[side] = cone(*graphs[side], std::move(results), [&](const Operand& operand) {
        const auto link = linked[side].find(operand.value);
        if (link != linked[side].end())
          step.operands.push_back(link->second);
        return link != linked[side].end();
      });
    }
    if (!step.nodes[kConverted].empty())
      steps.push_back(std::move(step));
  }
}

onnx::Splice Correspondence::splice(const std::vector<size_t>& kept) const {
  onnx::Splice made{links};
  for (const Step& step : steps)
    made.segments.push_back({kConverted, step.nodes[kConverted]});
  for (const size_t step : kept)
    made.segments[step] = {kSource, steps[step].nodes[kSource]};
  return made;
}

} // namespace culpa
