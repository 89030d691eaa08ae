// Running a model as a whole, which is what a verdict rests on.
#pragma once

#include "culpa/hunt/evaluator.h"
#include "culpa/hunt/isolate.h"

namespace culpa {

struct WholeRun {
  Cut cut;
  Outcome outcome;
  /// How hard later probes must try in order to see what this run saw.
  RetryPolicy retry;
  /// Set if it fails only in a program that was called on these values before.
  SharedValues earlier;
};

/// Runs `nodes` as one program, with no cache: the user's own model if they are all of its nodes.
/// It passes only if it does so on two calls in each of `attempts` fresh processes. In the second
/// of those, the user's own model is called on other inputs first.
WholeRun run_whole_model(const Prober& prober, const SharedValues& values, const NodeSet& nodes,
                         const FindAxes& dynamic_axes, size_t attempts);

/// Runs the user's own model on one sample after another, all in one compiled program.
class SampleSequence {
public:
  /// `first` is a sample on which the model has passed.
  explicit SampleSequence(SharedValues first) : first_(first), previous_(std::move(first)) {}

  WholeRun run(const Prober& prober, const SharedValues& values, const FindAxes& dynamic_axes);
  /// The target holds one program at a time, so this comes before any other probe.
  void unload() { loaded_.executable = nullptr; }

private:
  SharedValues first_;
  SharedValues previous_;
  Prober::Loaded loaded_;
};

/// Throws an `Error` if the target has the same fault on a model that only copies its input. It is
/// then broken or misconfigured, and every node would be accused.
void require_working_target(const Prober& prober, const Outcome& failure);

/// The axes that follow the model's dynamic inputs, found by running the reference at other sizes.
/// If it cannot be, they are only the inputs' own.
DynamicAxes find_dynamic_axes(const Model& model, Evaluator& reference, const Values& values);

} // namespace culpa
