#include "culpa/hunt/scout.h"

#include <algorithm>

#include "culpa/graph/neighbourhood.h"

namespace culpa {

Survey probe_single_nodes(const Prober& prober, const SharedValues& values, NodeSet nodes) {
  prober.context->progress.begin("Running each node alone", 1);
  return survey(prober, values, std::move(nodes));
}

std::vector<Failing> probe_windows(const Prober& prober, const SharedValues& values,
                                   const std::vector<NodeSet>& windows) {
  prober.context->progress.begin("Running neighbouring nodes together", 1);
  std::vector<Cut> cuts;
  for (const NodeSet& nodes : windows)
    if (nodes.size() > 1)
      cuts.push_back(prober.cut({nodes, values}));
  const std::vector<Outcome> outcomes = prober.probe_all(cuts);
  std::vector<Failing> failing;
  for (size_t k = 0; k < cuts.size(); ++k)
    if (outcomes[k].has_wrong_results())
      failing.push_back({cuts[k], outcomes[k]});
  return failing;
}

Scouting scout(const Prober& prober, const SharedValues& values, const NodeSet& nodes) {
  const Graph& graph = prober.graph();
  Scouting scouting{probe_single_nodes(prober, values, nodes)};
  if (prober.context->search && std::ranges::none_of(scouting.singles->outcomes, &Outcome::fails))
    scouting.windows = probe_windows(prober, values, windows(graph, deterministic(graph, nodes)));
  return scouting;
}

} // namespace culpa
