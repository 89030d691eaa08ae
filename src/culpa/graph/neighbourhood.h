// Which nodes lie near each other. Compilers fuse neighbours, so that is where joint bugs are.
#pragma once

#include <functional>
#include <limits>
#include <vector>

#include "culpa/graph/graph.h"

namespace culpa {

/// Overlapping runs of about 32 connected nodes that cover `nodes`.
std::vector<NodeSet> windows(const Graph& graph, const NodeSet& nodes);

/// `candidates`, nearest to `centre` first, counting edges in either direction.
std::vector<NodeId> by_distance(const Graph& graph, const NodeSet& centre,
                                const NodeSet& candidates);

/// The nodes of `within` that `values` depend on by paths inside it. Beyond their producers, only
/// the nearest `limit` are taken.
NodeSet ancestors(const Graph& graph, const std::vector<ValueId>& values, const NodeSet& within,
                  size_t limit = std::numeric_limits<size_t>::max());

/// The nodes that compute `values` from operands that are given.
NodeSet cone(const Graph& graph, std::vector<ValueId> values,
             const std::function<bool(const Operand&)>& is_given);

} // namespace culpa
