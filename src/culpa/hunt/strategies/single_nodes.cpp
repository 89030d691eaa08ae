#include "culpa/hunt/strategies/strategy.h"

namespace culpa {

Found strategies::single_nodes(const ModelFailure& failure) {
  const bool is_fault = failure.outcome.fails() && failure.outcome.fault;
  const PerNodeResults& alone = failure.per_node();
  Found found;
  for (size_t k = 0; k < alone.nodes.size(); ++k) {
    // A node that crashes only when it is alone does not explain a wrong result.
    const Outcome& outcome = alone.outcomes[k];
    if (outcome.fails() && (is_fault || !outcome.fault) && holds(failure.nodes, alone.nodes[k]))
      found.add(failure.prober, alone.cuts[k]);
  }
  return found;
}

} // namespace culpa
