#include "culpa/hunt/strategies/strategy.h"

namespace culpa {

Found strategies::single_nodes(const ModelFailure& failure) {
  const Signatures signatures(failure.prober.graph());
  const PerNodeResults& alone = failure.per_node();
  Found found;
  for (size_t k = 0; k < alone.nodes.size(); ++k) {
    if (signatures.may_explain(alone.outcomes[k], failure.outcome) &&
        holds(failure.nodes, alone.nodes[k]))
      found.add(failure.prober, alone.cuts[k]);
  }
  return found;
}

} // namespace culpa
