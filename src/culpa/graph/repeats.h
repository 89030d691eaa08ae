#pragma once

#include <vector>

#include "culpa/graph/graph.h"
#include "culpa/graph/values.h"

namespace culpa {

/// Other places within `candidates` where the ops of `pattern` are wired in the same way, with the
/// same attributes and dtypes. Finds none unless every node of the pattern leads to its last.
std::vector<NodeSet> find_repeats(const Graph& graph, const Values& values, const NodeSet& pattern,
                                  const NodeSet& candidates);

} // namespace culpa
