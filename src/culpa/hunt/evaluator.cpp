#include "culpa/hunt/evaluator.h"

#include <algorithm>

#include "culpa/hunt/inputs.h"
#include "culpa/support/append.h"
#include "culpa/support/cancellation.h"

namespace culpa {

Values edge_of(const Model& model, const Sample& sample) {
  const Graph& graph = model.graph();
  Values edge = model.constants();
  for (const Input& input : graph.inputs())
    edge.set(input.value, value_for(graph, input, sample));
  return edge;
}

Evaluator::Evaluator(Runner runner, size_t memory_bytes)
    : runner_(std::move(runner)), memory_bytes_(memory_bytes) {}

Scratch& Evaluator::scratch() {
  std::call_once(has_scratch_, [&] { scratch_.emplace(); });
  return *scratch_;
}

std::unique_ptr<Executable> Evaluator::compile(const Model& model, std::span<const Cut> cuts,
                                               size_t memory_bytes) {
  ++compiles_;
  size_t nodes = 0;
  for (const Cut& cut : cuts)
    nodes += cut.nodes.size();
  return runner_.compile(model.assemble(cuts, {.stand_alone = runner_.info().is_external}),
                         {nodes, seconds_, memory_bytes});
}

void Evaluator::run_exposed(const Model& model, NodeSet nodes,
                            const std::shared_ptr<Values>& values, size_t memory_bytes) {
  std::vector<ValueId> exposed = live_results(model.graph(), nodes);
  // Another valid answer is made from all of an op's results, even one that no node reads.
  for (const NodeId id : nodes)
    if (const Node& node = model.graph().node(id); node.latitude)
      append(exposed, node.outputs);
  const Cut cut = cut_out(
      model.graph(), {.nodes = std::move(nodes), .values = values, .exposed = std::move(exposed)});
  if (cut.outputs.empty())
    return;
  const std::unique_ptr<Executable> executable = compile(model, {&cut, 1}, memory_bytes);
  const Clock::time_point start = Clock::now();
  const Results results = executable->run(cut.feeds());
  // The pace is that of the whole model, of which this may be one stretch.
  const size_t stretches = 1 + (model.graph().nodes().size() - 1) / stretch_;
  seconds_ = std::max<double>(seconds_, seconds_since(start) * static_cast<double>(stretches));
  for (size_t k = 0; k < std::min(results.size(), cut.outputs.size()); ++k)
    // Few compilers take or return a sequence, so none is asked to unless the model does.
    if (results[k] && (!results[k]->is_nested() || model.graph().value(cut.outputs[k]).is_output))
      values->set(cut.outputs[k], *results[k]);
}

SharedValues Evaluator::complete(const Model& model, const NodeSet& nodes, const Values& edge) {
  const auto values = std::make_shared<Values>(edge);
  for (std::span<const NodeId> rest = nodes; !rest.empty();) {
    const size_t count = std::min<size_t>(stretch_, rest.size());
    try {
      // One node cannot be split, so it may take what it needs.
      run_exposed(model, {rest.begin(), rest.begin() + count}, values,
                  count > 1 ? memory_bytes_ : 0);
      rest = rest.subspan(count);
    } catch (const Fault& fault) {
      if (fault.cause != Fault::Cause::Memory || count == 1)
        throw;
      stretch_ = count / 2;
    }
  }
  return values;
}

SharedValues Evaluator::capture(const Model& model, const Sample& sample) {
  return complete(model, model.graph().all_nodes(), edge_of(model, sample));
}

std::optional<Cut> Evaluator::recompute(const Model& model, const Cut& cut) {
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

bool Evaluator::accepts(const Model& model, const Cut& cut) {
  try {
    compile(model, {&cut, 1})->run(cut.feeds());
    return true;
  } catch (const Fault&) {
    return false;
  }
}

std::optional<std::vector<Tensor>> Evaluator::evaluate(const Model& model, const Sample& sample) {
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

void Evaluator::run_batch(const Model& model, std::span<const Cut> cuts,
                          std::span<std::optional<Results>> results) {
  std::vector<Tensor> feeds;
  for (const Cut& cut : cuts)
    append(feeds, cut.feeds());
  try {
    const Results all = compile(model, cuts)->run(feeds);
    for (size_t k = 0, next = 0; k < cuts.size(); ++k)
      for (Results& own = results[k].emplace(); own.size() < cuts[k].outputs.size();)
        own.push_back(all.at(next++));
  } catch (const Fault&) {
    if (const size_t half = cuts.size() / 2; half > 0) {
      run_batch(model, cuts.first(half), results.first(half));
      run_batch(model, cuts.subspan(half), results.subspan(half));
    }
  }
}

std::vector<std::optional<Results>>
Evaluator::run_side_by_side(const Model& model, std::span<const Cut> cuts, size_t batch_bytes) {
  std::vector<std::optional<Results>> results(cuts.size());
  for (size_t first = 0, stop = 0; first < cuts.size(); first = stop) {
    for (size_t bytes = 0; stop < cuts.size() && bytes < batch_bytes;)
      bytes += footprint(model.graph(), cuts[stop++]);
    run_batch(model, cuts.subspan(first, stop - first),
              std::span(results).subspan(first, stop - first));
  }
  return results;
}

} // namespace culpa
