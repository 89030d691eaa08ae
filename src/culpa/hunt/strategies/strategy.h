// The ways of locating culprits. A strategy is given the failure and returns what it found. It
// changes nothing; the search confirms what it returns, and decides what comes next.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "culpa/hunt/case.h"
#include "culpa/hunt/isolate.h"
#include "culpa/hunt/per_node.h"

namespace culpa {

/// A run of the whole model, without its known culprits, that is to be searched.
struct ModelFailure {
  const Prober& prober;
  const Cut& cut;
  const Outcome& outcome;
  /// The nodes that are still to be searched.
  NodeSet nodes;
  /// The culprit that was confirmed last. It may be null.
  const Case* last_culprit = nullptr;

  // Each of these takes compiles when it is first called, and is then shared by all strategies.
  std::function<const PerNodeResults&()> per_node;
  FindAxes dynamic_axes;

  /// To be told of each smaller subgraph that fails, in case the hunt is stopped.
  OnProgress on_progress;
};

struct Found {
  /// A subgraph that seems guilty, and is yet to be confirmed.
  struct Candidate {
    Cut cut;
    /// How many compiles the hunt had spent on locating when this was found.
    size_t compiles = 0;
    Strings notes;
    /// The outputs at which it is grossly wrong, if the strategy has looked.
    std::vector<ValueId> gross;
  };
  /// The target computes in a narrower format than it declares.
  struct LowerPrecision {
    /// What allows for that.
    ComparePolicy policy;
    Case example;
  };

  void add(const Prober& prober, Cut cut, Strings notes = {}) {
    candidates.push_back({std::move(cut), prober.context->locating_compiles, std::move(notes)});
  }

  std::vector<Candidate> candidates;
  std::optional<LowerPrecision> lower_precision;
  /// The error builds up over many nodes and has no one source, so there is no more to find.
  bool is_gradual = false;
  /// How hard probes had to try, if the failure proved flaky on the way.
  RetryPolicy retry;
  SideFailures side_failures;
};

using Strategy = Found (*)(const ModelFailure&);

/// Runs the windows side by side, and narrows down those with wrong results.
Found search_windows(const ModelFailure& failure, std::vector<NodeSet> windows);

namespace strategies {

/// Tries the places where the ops of the last culprit are wired in the same way.
Found repeats(const ModelFailure& failure);

/// Sees whether matrix products round their operands to TF32.
Found tf32(const ModelFailure& failure);

/// Sees whether many nodes are as far off as a narrower format would make them.
Found lower_precision(const ModelFailure& failure);

/// Sees whether products with quantised weights are as far off as quantised inputs would make them.
Found quantised_inputs(const ModelFailure& failure);

/// Runs each node alone, all in one compile. That shows every faulty kernel at once.
Found single_nodes(const ModelFailure& failure);

/// Runs overlapping windows of neighbouring nodes, and narrows those that fail. That shows faulty
/// fusions, which exposing every value would hide.
Found windows(const ModelFailure& failure);

/// In a model whose outputs are right, looks for a gross error that later nodes dilute.
Found diluted(const ModelFailure& failure);

/// Bisects the intact graph, one compile for each step. It is the way for a fault, which takes a
/// whole batch down, and for wrong results that no small subgraph shows.
Found bisection(const ModelFailure& failure);

} // namespace strategies
} // namespace culpa
