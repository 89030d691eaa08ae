#pragma once

#include <memory>
#include <vector>

#include "culpa/graph/graph.h"
#include "culpa/graph/values.h"

namespace culpa {

/// Some nodes of a graph, with the values that surround them.
struct Piece {
  NodeSet nodes;
  SharedValues values;
  /// The axes to leave dynamic. If null, every shape is pinned.
  std::shared_ptr<const DynamicAxes> dynamic;
  /// Inner values to expose besides the piece's ends.
  std::vector<ValueId> exposed;
  /// Whether an operand that is computed from shapes is fed at run time, and not built in.
  bool feeds_shapes = false;

  Piece with_nodes(NodeSet others) const {
    return {std::move(others), values, dynamic, {}, feeds_shapes};
  }
};

/// A piece made into a program of its own.
struct Cut : Piece {
  /// Fed at run time.
  std::vector<ValueId> inputs;
  /// Built into the program: weights, and operands that a compiler must know.
  std::vector<ValueId> constants;
  std::vector<ValueId> outputs;
  /// Values to which a further run-time input is added, fed after `inputs`.
  std::vector<ValueId> perturbed;
  /// It stands for the user's model as it is, rather than for a copy of all its nodes.
  bool is_untouched = false;

  /// The tensors for `inputs`.
  std::vector<Tensor> feeds() const { return feeds_from(*values); }
  std::vector<Tensor> feeds_from(const Values& run) const;
};

/// A value is an output if anything outside the piece reads it, so that a compiler has the same
/// freedom to fuse as in the whole graph. Nodes are added where the graph cannot be cut.
Cut cut_out(const Graph& graph, Piece piece);

/// The whole model, with its own inputs and outputs.
Cut untouched(const Graph& graph, SharedValues values);

/// The results of `nodes` that anything reads; for a node that nothing reads, all its results.
std::vector<ValueId> live_results(const Graph& graph, const NodeSet& nodes);

/// Those of a cut's inputs and constants that decide shapes or axes within it.
std::vector<ValueId> static_operands(const Graph& graph, const Cut& cut);

/// About how much memory running the cut takes.
size_t footprint(const Graph& graph, const Cut& cut);

} // namespace culpa
