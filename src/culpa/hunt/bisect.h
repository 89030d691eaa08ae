#pragma once

#include <functional>
#include <optional>

#include "culpa/graph/graph.h"

namespace culpa {

struct BisectOracle {
  /// Whether these nodes, alone, show the failure.
  std::function<bool(const NodeSet&)> fails;
  /// Runs nodes that failed before once more. True if that showed the failure to be flaky, and
  /// `fails` now tries harder.
  std::function<bool(const NodeSet&)> proves_flaky;
};

/// Narrows nodes that fail down to some from which none can be dropped, one probe at a time. It
/// takes about log2(n) probes for each guilty node that lies far from the others, and a few for a
/// neighbour. Unset if more than `most` nodes are needed.
std::optional<NodeSet> bisect(const Graph& graph, NodeSet failing, const BisectOracle& oracle,
                              size_t most);

/// Parts of `within` that an error message points to, likeliest first: the nodes that it names,
/// their surroundings, and the nodes whose op it names.
std::vector<NodeSet> leads_from(const Graph& graph, const NodeSet& within,
                                std::string_view message);

} // namespace culpa
