#pragma once

#include <functional>
#include <optional>

#include "culpa/graph/graph.h"

namespace culpa::reduce {

using NodeTest = std::function<bool(const NodeSet&)>;

/// Narrows nodes that fail down to some from which none can be dropped, one test at a time. It
/// takes about log2(n) tests for each guilty node that lies far from the others, and a few for a
/// neighbour. Unset if more than `most` nodes are needed.
///
/// `proves_flaky` runs nodes that failed before once more. It is true if that showed the failure to
/// be flaky and `fails` now tries harder, and then the bisection starts again from those nodes.
std::optional<NodeSet> bisect(const Graph& graph, NodeSet failing, const NodeTest& fails,
                              const NodeTest& proves_flaky, size_t most);

} // namespace culpa::reduce
