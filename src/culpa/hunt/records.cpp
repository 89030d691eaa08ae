#include "culpa/hunt/records.h"

#include <algorithm>
#include <fmt/core.h>

#include "culpa/reproducer/sketch.h"

namespace culpa {

NodeRecord record(const Graph& graph, const Values& values, NodeId id) {
  const Node& node = graph.node(id);
  NodeRecord made{node.name, node.op, node.attributes, node.source, node.position};
  made.module = node.module;
  for (const Operand& operand : node.inputs) {
    const Tensor* tensor = values.find(operand.value);
    made.inputs.push_back(tensor ? describe(*tensor) : "?");
  }
  for (const ValueId output : node.outputs)
    if (const Tensor* tensor = values.find(output))
      made.outputs.push_back(describe(*tensor));
  return made;
}

std::optional<Mismatch> mismatch_of(const Graph& graph, const Cut& cut, const Outcome& outcome) {
  const Evidence* worst = outcome.worst();
  if (!worst || !worst->actual || worst->judgement.grade < Grade::Suspect)
    return std::nullopt;
  return record(graph.value(worst->value).name, *worst->actual, cut.values->at(worst->value),
                worst->judgement);
}

Finding finding_of(const Graph& graph, const Cut& cut, const Outcome& outcome) {
  Finding finding{.kind = kind_of(outcome, cut.nodes.size()),
                  .message = outcome.fault ? outcome.fault->message : "",
                  .mismatch = mismatch_of(graph, cut, outcome),
                  .call = outcome.call,
                  .sketch = sketch_of(graph, cut.nodes)};
  for (const NodeId node : cut.nodes)
    finding.nodes.push_back(record(graph, *cut.values, node));
  return finding;
}

Row::Measure measure(Grade grade, Score score, double relative_error) {
  return {std::string(name_of(grade)), score.rms, score.worst, relative_error};
}

std::optional<std::string> trace_non_finite(const Graph& graph, const Values& values) {
  const auto is_tainted = [&](ValueId id) {
    return values.find(id) && has(values.at(id), NonFinite::Either);
  };
  const auto output = std::ranges::find_if(graph.outputs(), is_tainted);
  if (output == graph.outputs().end())
    return std::nullopt;

  const Value* value = &graph.value(*output);
  while (value->producer != kNoNode) {
    const Node& node = graph.node(value->producer);
    const auto source = std::ranges::find_if(node.inputs, is_tainted, &Operand::value);
    if (source == node.inputs.end())
      return fmt::format("Output '{}' holds NaN or infinity on the reference as well. {} node '{}' "
                         "is the first to make one, so that comes of the model or its inputs.",
                         graph.value(*output).name, node.op, node.name);
    value = &graph.value(source->value);
  }
  return fmt::format("Output '{}' holds NaN or infinity on the reference as well. It comes in with "
                     "the {} '{}'.",
                     graph.value(*output).name, value->is_constant ? "constant" : "input",
                     value->name);
}

std::optional<std::string> first_new_non_finite(const Graph& graph, const Outcome& exposed) {
  for (const Evidence& evidence : exposed.evidence)
    if (evidence.judgement.flaw == Flaw::NonFinite && has(*evidence.actual, NonFinite::Either)) {
      const Node& node = graph.node(graph.value(evidence.value).producer);
      return fmt::format("On the target, {} node '{}' is the first to make a NaN or infinity that "
                         "the reference does not.",
                         node.op, node.name);
    }
  return std::nullopt;
}

} // namespace culpa
