#include "culpa/hunt/records.h"

#include <array>

#include "culpa/tensor/elements.h"

namespace culpa {

BackendRecord record(const BackendInfo& info) {
  Spec shown = info.spec;
  shown.options.erase("payload"); // A pickled function.
  return {shown.name, info.version, shown.text(),
          std::string(info.precision ? name_of(*info.precision) : "")};
}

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

Mismatch record(std::string name, const Tensor& actual, const Tensor& expected,
                const Judgement& judgement) {
  Mismatch mismatch{std::move(name), describe(expected), describe(actual)};
  if (!same_type(actual, expected))
    return mismatch;
  const Comparison comparison = compare(actual, expected, {});
  mismatch.elements = expected.size();
  mismatch.mismatches = judgement.mismatches;
  mismatch.non_finite_disagreements =
      comparison.nan_disagreements + comparison.infinity_disagreements;
  mismatch.max_absolute_error = comparison.absolute.error;
  mismatch.relative_rms_error = judgement.relative_error;
  mismatch.rms_score = judgement.score.rms;
  mismatch.worst_score = judgement.score.worst;
  mismatch.rms_limit = judgement.limits.failing.rms;
  mismatch.worst_limit = judgement.limits.failing.worst;
  for (const int64_t index : judgement.worst)
    mismatch.worst.push_back({unravel(index, expected.shape()), format_element(expected, index),
                              format_element(actual, index)});
  return mismatch;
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
                  .call = outcome.call};
  for (const NodeId node : cut.nodes)
    finding.nodes.push_back(record(graph, *cut.values, node));
  return finding;
}

Row::Measure measure(Grade grade, Score score, double relative_error) {
  constexpr std::array kNames = {"pass", "unchecked", "suspect", "fail"};
  return {kNames.at(static_cast<size_t>(grade)), score.rms, score.worst, relative_error};
}

} // namespace culpa
