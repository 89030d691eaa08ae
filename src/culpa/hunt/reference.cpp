#include "culpa/hunt/reference.h"

#include <algorithm>

#include "culpa/support/cancellation.h"

namespace culpa {

std::unique_ptr<Executable> Reference::compile(const Model& model, std::span<const Cut> cuts) {
  ++compiles_;
  // The first run sets the pace. After it, a piece with new values may loop for ever.
  const Budget budget{.run_seconds = seconds_ > 0 ? 60 + 100 * seconds_ : 0};
  return backend_->compile(model.assemble(cuts, {.stand_alone = backend_->info().is_external}),
                           budget);
}

SharedValues Reference::complete(const Model& model, const NodeSet& nodes, const Values& edge) {
  const auto values = std::make_shared<Values>(edge);
  const Cut cut =
      cut_out(model.graph(),
              {.nodes = nodes, .values = values, .taps = live_results(model.graph(), nodes)});
  if (cut.outputs.empty())
    return values;
  const std::unique_ptr<Executable> executable = compile(model, {&cut, 1});
  const Clock::time_point start = Clock::now();
  const Results results = executable->run(cut.feeds());
  seconds_ = std::max<double>(seconds_, seconds_since(start));
  for (size_t k = 0; k < std::min(results.size(), cut.outputs.size()); ++k)
    if (results[k])
      values->set(cut.outputs[k], *results[k]);
  return values;
}

SharedValues Reference::capture(const Model& model, const Sample& sample) {
  const Graph& graph = model.graph();
  Values edge = model.constants();
  for (const Input& input : graph.inputs())
    edge.set(input.value,
             std::ranges::find(sample, graph.value(input.value).name, &NamedTensor::name)->tensor);
  return complete(model, graph.all_nodes(), edge);
}

std::optional<Cut> Reference::recompute(const Model& model, const Cut& cut) {
  Values edge;
  for (const std::vector<ValueId>* group : {&cut.inputs, &cut.constants})
    for (const ValueId id : *group)
      if (const Tensor* tensor = cut.values->find(id))
        edge.set(id, *tensor);
  try {
    Cut fresh = cut;
    fresh.values = complete(model, cut.nodes, edge);
    const auto is_kept = [&](ValueId id) { return fresh.values->find(id) != nullptr; };
    return std::ranges::all_of(cut.outputs, is_kept) ? std::optional(fresh) : std::nullopt;
  } catch (const Fault&) {
    return std::nullopt;
  }
}

bool Reference::accepts(const Model& model, const Cut& cut) {
  try {
    compile(model, {&cut, 1})->run(cut.feeds());
    return true;
  } catch (const Fault&) {
    return false;
  }
}

std::optional<std::vector<Tensor>> Reference::evaluate(const Model& model, const Sample& sample) {
  try {
    const SharedValues values = capture(model, sample);
    std::vector<Tensor> outputs;
    for (const ValueId id : model.graph().outputs()) {
      if (!values->find(id))
        return std::nullopt;
      outputs.push_back(values->at(id));
    }
    return outputs;
  } catch (const Fault&) {
    return std::nullopt;
  }
}

} // namespace culpa
