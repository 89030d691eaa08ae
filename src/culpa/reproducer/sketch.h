#pragma once

#include "culpa/finding/finding.h"
#include "culpa/graph/graph.h"

namespace culpa {

/// The first few dozen of the `guilty` nodes, with some of the nodes, inputs and outputs that
/// touch them. Weights are left out.
Sketch sketch_of(const Graph& graph, const NodeSet& guilty);

} // namespace culpa
