#include "culpa/hunt/non_finite.h"

#include <algorithm>

#include <fmt/core.h>

namespace culpa {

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
