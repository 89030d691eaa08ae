#include "culpa/hunt/whole_model.h"

#include <fmt/core.h>
#include <map>

#include "culpa/finding/wording.h"
#include "culpa/hunt/case.h"
#include "culpa/hunt/per_node.h"
#include "culpa/reproducer/records.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

/// A target that is merely flaky passes one of these, and so gets to have its rate measured.
constexpr size_t kControlAttempts = 8;

/// What is fed into the middle of a model has the reference's shapes. Where the target has rounded
/// a length the other way, it raises an error on that through no fault of its own.
bool may_be_due_to_rounding(const Prober& prober, const Cut& cut, const Fault& fault) {
  return fault.phase == Fault::Phase::Run && fault.cause == Fault::Cause::Exception &&
         !cut.is_untouched &&
         has_unstable_shapes(*prober.model, *prober.reference, prober.policy, cut);
}

WholeRun run_repeatedly(const Prober& prober, Cut cut, size_t attempts) {
  Prober twice = prober;
  twice.cache = nullptr;
  twice.retry.raise_to({.calls = 2});
  Outcome outcome = twice.probe(cut);
  if (outcome.fault && may_be_due_to_rounding(prober, cut, *outcome.fault))
    return {std::move(cut),
            Outcome::unchecked("rounding alone can change a shape that the outputs depend on")};

  // A prober that is set for a flaky failure has made its attempts already.
  size_t made = twice.retry.attempts;
  bool is_late = outcome.call > prober.retry.calls;
  twice.retry.attempts = 1;
  for (; made < attempts && !outcome.fails(); ++made)
    if (Outcome again = twice.fresh().probe(cut); again.fails()) {
      outcome = std::move(again);
      is_late = true;
    }

  RetryPolicy retry;
  if (outcome.fails() && is_late) {
    prober.context->progress.begin("Measuring how often it fails");
    retry = measure_failure_rate(twice, cut).retry_policy();
  }
  return {std::move(cut), std::move(outcome), retry};
}

/// An axis's size in the two runs. Axes that agree in both are taken to be linked.
using Sizes = std::pair<int64_t, int64_t>;

bool is_dynamic(const Input& input, size_t axis) {
  return !input.shape || (*input.shape)[axis].size < 0;
}

/// Shorter by one, or if it has length 1, doubled.
Tensor resized(const Tensor& tensor, size_t axis) {
  const int64_t size = tensor.shape()[axis];
  if (size != 1)
    return tensor.slice(axis, 0, std::max<int64_t>(size - 1, 0)).contiguous();
  const Tensor dense = tensor.contiguous();
  Shape shape = dense.shape();
  Strides strides = dense.strides();
  shape[axis] = 2;
  strides[axis] = 0;
  return Tensor(dense.storage(), dense.bit_offset() / 8, dense.dtype(), shape, strides)
      .contiguous();
}

/// Null if the reference refuses. A model may claim a dynamic batch and yet need a batch of one.
SharedValues run_resized(const Model& model, Evaluator& reference, const Values& values,
                         bool keep_ones) {
  Sample sample;
  for (const Input& input : model.graph().inputs()) {
    Tensor tensor = values.at(input.value);
    for (size_t axis = 0; axis < tensor.rank(); ++axis)
      if (is_dynamic(input, axis) && (!keep_ones || tensor.shape()[axis] != 1))
        tensor = resized(tensor, axis);
    sample.push_back({model.graph().value(input.value).name, std::move(tensor)});
  }
  try {
    return reference.capture(model, sample);
  } catch (const Fault&) {
    return nullptr;
  }
}

} // namespace

WholeRun run_whole_model(const Prober& prober, const SharedValues& values, const NodeSet& nodes,
                         const FindAxes& dynamic_axes, size_t attempts) {
  const Graph& graph = prober.graph();
  const auto cut_of = [&](const NodeSet& kept) {
    return kept.size() == graph.nodes().size() ? untouched(graph, values)
                                               : prober.cut({kept, values, dynamic_axes()});
  };
  Cut cut = cut_of(nodes);
  if (cut.outputs.empty())
    return {std::move(cut), {.is_clearly_right = true}};
  WholeRun run = run_repeatedly(prober, std::move(cut), attempts);

  // The target's own random draws cannot be compared, so it is run again with the reference's.
  const NodeSet steady = deterministic(graph, nodes);
  if (run.outcome.fails() || steady == nodes || steady.empty())
    return run;
  return run_repeatedly(prober, cut_of(steady), attempts);
}

void require_working_target(const Prober& prober, const Outcome& failure) {
  const Body control = prober.model->control();
  Prober trivial = prober.fresh();
  trivial.model = control.model;
  trivial.retry.attempts = 1;
  SharedValues values;
  try {
    values = prober.reference->capture(*control.model, control.samples.front());
  } catch (const Fault&) {
    return;
  }
  const Cut cut = untouched(trivial.graph(), values);
  const Signatures signatures(prober.graph());
  Outcome outcome;
  for (size_t attempt = 0; attempt < (failure.is_hang() ? 1 : kControlAttempts); ++attempt)
    if (outcome = trivial.probe(cut); signatures.of(outcome) != signatures.of(failure))
      return;
  throw Error("{} fails even on a model that only copies its input, so it cannot tell one subgraph "
              "from another: {}",
              label(record(prober.backend->info())), outcome.fault->message);
}

DynamicAxes find_dynamic_axes(const Model& model, Evaluator& reference, const Values& values) {
  SharedValues other = run_resized(model, reference, values, /*keep_ones=*/false);
  if (!other)
    other = run_resized(model, reference, values, /*keep_ones=*/true);
  const auto sizes_of = [&](ValueId id, size_t axis) {
    const Tensor &first = values.at(id), *second = other ? other->find(id) : nullptr;
    const bool is_comparable = second && second->rank() == first.rank();
    return Sizes(first.shape()[axis], (is_comparable ? *second : first).shape()[axis]);
  };

  std::map<Sizes, std::string> symbols;
  DynamicAxes axes;
  const auto mark = [&](ValueId id, size_t axis, const std::string& own_symbol) {
    const std::string made = fmt::format("dynamic_{}", symbols.size());
    const std::string& shared =
        symbols.try_emplace(sizes_of(id, axis), own_symbol.empty() ? made : own_symbol)
            .first->second;
    axes[id].resize(values.at(id).rank());
    axes[id][axis] = own_symbol.empty() ? shared : own_symbol;
  };
  for (const Input& input : model.graph().inputs())
    for (size_t axis = 0; axis < values.at(input.value).rank(); ++axis)
      if (is_dynamic(input, axis))
        mark(input.value, axis, input.shape ? (*input.shape)[axis].symbol : "");
  for (const Node& node : model.graph().nodes())
    for (const ValueId id : node.outputs)
      for (size_t axis = 0; values.find(id) && axis < values.at(id).rank(); ++axis)
        if (const auto [first, second] = sizes_of(id, axis); first != second)
          mark(id, axis, "");
  return axes;
}

} // namespace culpa
