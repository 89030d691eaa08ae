#include "culpa/hunt/whole_model.h"

#include "culpa/finding/wording.h"
#include "culpa/hunt/flakiness.h"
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

} // namespace culpa
