// Each node's own error, and the error that has built up by the time it runs.
#pragma once

#include <set>
#include <vector>

#include "culpa/hunt/prober.h"

namespace culpa {

/// Nodes run alone, on the reference's values.
struct PerNodeResults {
  /// For each of the nodes. A cut holds further nodes where the graph cannot be cut.
  NodeSet nodes;
  std::vector<Cut> cuts;
  std::vector<Outcome> outcomes;

  /// How many of the nodes were compared.
  size_t judged() const;
  /// Why each of the others was not.
  std::vector<Unchecked> unchecked(const Graph& graph) const;
  /// The nodes that are not `guilty` and yet do not pass. `unconfirmed` are those that failed here,
  /// beside others, and not in a program of their own.
  std::vector<Finding> suspects(const Graph& graph, const NodeSet& guilty,
                                const std::set<NodeSet>& unconfirmed) const;
};

PerNodeResults run_nodes_alone(const Prober& prober, const SharedValues& values, NodeSet nodes);

/// The whole graph with every value exposed, random draws aside.
Cut fully_exposed(const Graph& graph, const SharedValues& values);

/// A row for each node, from its run alone and from the outcome of `fully_exposed`.
std::vector<Row> tabulate(const Graph& graph, const PerNodeResults& local,
                          const Outcome& accumulated);

/// All nodes but those that draw random numbers.
NodeSet deterministic(const Graph& graph, NodeSet nodes);

} // namespace culpa
