#include "culpa/hunt/records.h"

#include "culpa/reproducer/sketch.h"

namespace culpa {

NodeRecord record(const Graph& graph, const Values& values, NodeId id) {
  const Node& node = graph.node(id);
  NodeRecord made{node.name, node.op, node.attributes, node.source, node.position};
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

} // namespace culpa
