#include "culpa/graph/repeats.h"

#include "culpa/hunt/strategies/strategy.h"

namespace culpa {

Found strategies::repeats(const ModelFailure& failure) {
  // Each place takes a compile, so a few that pass in a row end the trying.
  constexpr size_t kMostPassesInARow = 2;

  const Prober& prober = failure.prober;
  const Case* culprit = failure.last_culprit;
  const Signatures signatures(prober.graph());
  if (!culprit || signatures.of(culprit->outcome) != signatures.of(failure.outcome))
    return {};

  prober.context->progress.begin("Trying nodes like the last culprit");
  Isolator isolator(prober, failure.outcome);
  Found found;
  size_t passes_in_a_row = 0;
  const SharedValues& values = failure.cut.values;
  for (NodeSet& nodes : find_repeats(prober.graph(), *values, culprit->cut.nodes, failure.nodes)) {
    const Piece piece{std::move(nodes), values};
    // It is narrowed, since it may hold another, smaller bug that fails in the same way.
    std::optional<Cut> cut =
        isolator.reproduces(piece) ? isolator.isolate(piece, failure.dynamic_axes) : std::nullopt;
    passes_in_a_row = cut ? 0 : passes_in_a_row + 1;
    if (cut)
      found.add(prober, std::move(*cut));
    else if (passes_in_a_row == kMostPassesInARow)
      break;
  }
  found.retry = isolator.retry_policy();
  found.side_failures = isolator.side_failures();
  return found;
}

} // namespace culpa
