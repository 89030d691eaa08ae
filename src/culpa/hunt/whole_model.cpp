#include "culpa/hunt/whole_model.h"

#include <fmt/core.h>
#include <future>
#include <map>
#include <ranges>

#include "culpa/finding/wording.h"
#include "culpa/hunt/case.h"
#include "culpa/hunt/per_node.h"
#include "culpa/hunt/reference_run.h"
#include "culpa/reduce/example.h"
#include "culpa/reproducer/records.h"
#include "culpa/support/error.h"
#include "culpa/tensor/elements.h"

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

/// An axis's size in the two runs. Axes that agree in both are taken to be linked.
using Sizes = std::pair<int64_t, int64_t>;

bool is_dynamic(const Input& input, size_t axis) {
  return !input.shape || axis >= input.shape->size() || (*input.shape)[axis].size < 0;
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

/// The model's inputs, with each dynamic axis resized.
Values with_other_sizes(const Graph& graph, const Values& values, bool keep_ones) {
  Values inputs;
  for (const Input& input : graph.inputs()) {
    Tensor tensor = values.at(input.value);
    for (size_t axis = 0; axis < tensor.rank() && !tensor.is_nested(); ++axis)
      if (is_dynamic(input, axis) && (!keep_ones || tensor.shape()[axis] != 1))
        tensor = resized(tensor, axis);
    inputs.set(input.value, std::move(tensor));
  }
  return inputs;
}

/// Null if the reference refuses. A model may claim a dynamic batch and yet need a batch of one.
SharedValues capture_if_valid(const Model& model, Evaluator& reference, const Values& inputs) {
  Sample sample;
  for (const Input& input : model.graph().inputs())
    sample.push_back({model.graph().value(input.value).name, inputs.at(input.value)});
  try {
    return capture_valid(model, reference, sample);
  } catch (const Fault&) {
    return nullptr;
  }
}

/// Other values that are likely to be as valid: floats are halved, and integers change places.
Tensor altered(const Tensor& tensor) {
  if (tensor.size() == 0 || !tensor.is_contiguous() || tensor.is_nested())
    return tensor;
  if (is_float(tensor.dtype()))
    return reduce::mapped(tensor, [](double value, size_t) { return value / 2; });
  if (!is_integral(tensor.dtype()))
    return tensor;
  std::vector<int64_t> integers = to_integers(tensor);
  std::ranges::rotate(integers, integers.begin() + 1);
  Tensor rotated(tensor.dtype(), tensor.shape());
  store(rotated, 0, integers);
  return rotated;
}

/// Inputs for a call before the one that is judged, the least like `whole`'s own first.
std::vector<SharedValues> other_inputs(const Graph& graph, const Cut& whole) {
  const std::vector<ValueId> structure = static_operands(graph, whole);
  Values same_sizes;
  bool has_long_axis = false;
  for (const Input& input : graph.inputs()) {
    const Tensor& tensor = whole.values->at(input.value);
    same_sizes.set(input.value,
                   std::ranges::count(structure, input.value) > 0 ? tensor : altered(tensor));
    for (size_t axis = 0; axis < tensor.rank(); ++axis)
      has_long_axis |= is_dynamic(input, axis) && tensor.shape()[axis] > 1;
  }
  std::vector<SharedValues> choices;
  if (graph.has_dynamic_inputs())
    choices.push_back(std::make_shared<Values>(with_other_sizes(graph, same_sizes, has_long_axis)));
  choices.push_back(std::make_shared<Values>(std::move(same_sizes)));
  return choices;
}

bool gave_no_result(const Outcome& outcome) {
  return outcome.grade == Grade::Unchecked && outcome.evidence.empty();
}

/// One attempt in which the model is called on made-up inputs first. Those may not suit it, so that
/// call is never judged, and a failure after it counts only if the reference takes them.
WholeRun run_after_other_inputs(Prober prober, const Cut& whole) {
  for (const SharedValues& inputs : other_inputs(prober.graph(), whole)) {
    prober.earlier = inputs;
    Outcome outcome = prober.probe(whole);
    if (outcome.fails())
      prober.earlier = capture_if_valid(*prober.model, *prober.reference, *inputs);
    if (prober.earlier && !gave_no_result(outcome))
      return {whole, std::move(outcome), {}, prober.earlier};
  }
  prober.earlier = nullptr;
  return {whole, prober.probe(whole)};
}

/// `run` has failed, though the same cut passed in another process. Either it needs an earlier call
/// on one of `suspected`, or it is flaky.
WholeRun with_cause(Prober prober, WholeRun run, const std::vector<SharedValues>& suspected) {
  prober.context->progress.begin("Measuring how often it fails");
  prober = prober.fresh();
  const auto fails_again = [&](size_t) { return prober.probe(run.cut).fails(); };
  for (const SharedValues& earlier : suspected) {
    run.earlier = prober.earlier = earlier;
    if (earlier && std::ranges::all_of(std::views::iota(size_t{1}, kConfirmations), fails_again))
      return run;
  }
  run.earlier = prober.earlier = nullptr;
  run.retry = measure_failure_rate(prober, run.cut).retry_policy();
  return run;
}

WholeRun run_repeatedly(const Prober& prober, Cut cut, size_t attempts) {
  Prober twice = prober;
  twice.cache = nullptr;
  twice.retry.raise_to({.calls = 2});
  // What is left without the culprits mostly passes, and so needs its second attempt.
  std::future<Outcome> second;
  if (!cut.is_untouched && attempts > 1 && twice.retry.attempts == 1 && prober.jobs_for(cut) > 1)
    second = std::async(std::launch::async, &Prober::probe, twice.fresh(), cut);
  Outcome outcome = twice.probe(cut);
  if (outcome.fault && may_be_due_to_rounding(prober, cut, *outcome.fault))
    return {std::move(cut),
            Outcome::unchecked("rounding alone can change a shape that the outputs depend on")};

  // A prober that is set for a flaky failure has made its attempts already.
  size_t made = std::exchange(twice.retry.attempts, 1);
  WholeRun run{std::move(cut), std::move(outcome)};
  if (run.outcome.fails() && run.outcome.call > prober.retry.calls) {
    prober.context->progress.begin("Measuring how often it fails");
    run.retry = measure_failure_rate(twice, run.cut).retry_policy();
  }
  for (; made < attempts && !run.outcome.fails(); ++made) {
    const bool varies_inputs = made == 1 && run.cut.is_untouched && prober.compares();
    const WholeRun again = varies_inputs    ? run_after_other_inputs(twice.fresh(), run.cut)
                           : second.valid() ? WholeRun{run.cut, second.get()}
                                            : WholeRun{run.cut, twice.fresh().probe(run.cut)};
    if (again.outcome.fails())
      return with_cause(twice, again, {again.earlier});
  }
  return run;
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

WholeRun SampleSequence::run(const Prober& prober, const SharedValues& values,
                             const FindAxes& dynamic_axes) {
  Prober next = prober;
  next.earlier = std::exchange(previous_, values);
  WholeRun run{untouched(prober.graph(), values)};
  run.outcome = next.probe_with(loaded_, run.cut);
  if (run.outcome.passes())
    return run;

  unload();
  WholeRun afresh = run_whole_model(prober, values, run.cut.nodes, dynamic_axes, /*attempts=*/1);
  // The program that stayed loaded shared its device with the reference.
  if (afresh.outcome.fails() || !run.outcome.fails() || run.outcome.is_out_of_memory())
    return afresh;
  return with_cause(prober, std::move(run), {next.earlier, first_});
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
  SharedValues other;
  for (const bool keep_ones : {false, true})
    if (!other)
      other =
          capture_if_valid(model, reference, with_other_sizes(model.graph(), values, keep_ones));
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
      if (is_dynamic(input, axis) && !values.at(input.value).is_nested())
        mark(input.value, axis, input.shape ? (*input.shape)[axis].symbol : "");
  for (const Node& node : model.graph().nodes())
    for (const ValueId id : node.outputs)
      for (size_t axis = 0; values.find(id) && axis < values.at(id).rank(); ++axis)
        if (const auto [first, second] = sizes_of(id, axis); first != second)
          mark(id, axis, "");
  return axes;
}

} // namespace culpa
